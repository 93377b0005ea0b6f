"""A report's attention maps. They are tables, so that their words stay readable at any width."""

import base64
import io
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from minimtvc.data import Descriptions
from minimtvc.data.features import Features
from minimtvc.data.shapes import film_strip
from minimtvc.video.frames import pictures_at, sample_times

THUMBNAIL = (96, 96)  # pixels, at most


class AttentionMap(NamedTuple):
    title: str
    rows: list[tuple[str, list[float]]]  # a word, and its weight on each column
    columns: list[str]  # a frame's number, or a premise's word
    pictures: list[str]  # of the frames, if they are at hand


def attention_map(
    graph: Any, examples: Descriptions, key: str, sentence: str, video: Path | None
) -> AttentionMap:
    weights = graph.attention_weights(examples.pairs([(key, sentence)]))[:, 0]
    words, count = [*sentence.split()[: len(weights) - 1], "<end>"], weights.shape[1]
    rows, features = list(zip(words, weights.tolist(), strict=False)), examples.sources.features
    if features is None:
        return AttentionMap(key, rows, examples.vocabulary.tokenize(key)[:count], [])
    pictures = list(map(_address, _frames(features, key, count, video)))
    return AttentionMap(key, rows, [str(k + 1) for k in range(count)], pictures)


def _frames(features: Features, clip: str, count: int, video: Path | None) -> list[Image.Image]:
    if video is not None and features.fps:
        times = sample_times(video, fps=features.fps, limit=count, sampling=features.sampling)
        return list(pictures_at(video, times))[:count]
    if features.backbone != "pixels":  # only in the shapes world are the features a picture
        return []
    strips = (film_strip(frame[None]) for frame in features.frames(clip, count))
    return [Image.fromarray(np.uint8(255 * np.clip(strip, 0, 1))) for strip in strips]


def _address(picture: Image.Image) -> str:
    picture.thumbnail(THUMBNAIL)
    picture.save(png := io.BytesIO(), "png")
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
