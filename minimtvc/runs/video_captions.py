"""Captioning video files, through the backbone that a run was trained on."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from minimtvc.backend import Array
from minimtvc.data import Dataset, Descriptions, Features
from minimtvc.data.tables import FilePath
from minimtvc.errors import InputError
from minimtvc.models.seq2seq import Seq2Seq
from minimtvc.runs.inference import Runs, caption, open_ensemble
from minimtvc.runs.run import Run
from minimtvc.video import backbones
from minimtvc.video.extraction import features_of
from minimtvc.video.frames import find_videos, pictures_at, sample_times


class Captions(dict[str, str]):
    """Captions by clip id. `failed` says why each of the other videos has none."""

    failed: dict[str, str]


def caption_videos(
    runs: Runs,
    videos: FilePath | Iterable[FilePath],
    *,
    attention: FilePath | None = None,
    weights: FilePath | None = None,
    device: str = "auto",
    **decoding: Any,
) -> Captions:
    """attention: a picture to write. decoding: `beam`, `temperature`, `seed`, as in `caption`."""
    members = open_ensemble(runs)
    name, fps = _backbone_of(members)
    if attention is not None:
        _check_drawable(members, Path(attention))
    found = find_videos(videos)
    backbone, data = backbones.open_backbone(name, weights, device), members[0].config.data
    for run in members:
        if made_by := run.provenance:
            given = made_by._replace(weights=backbone.weights)
            made_by.require_same(given, f"run {run}", str(weights or name))
    times_of = partial(sample_times, fps=fps, limit=data.max_frames, sampling=data.frame_sampling)

    captions = Captions()
    captions.failed = {}
    if arrays := dict(features_of(found, backbone, times_of, captions.failed)):
        features = Features(arrays, "the videos", backbone=name, fps=fps)
        captions.update(caption(members, features, device=device, **decoding))
        if attention is not None:
            graphs = [run.model("captioning", device=device).tasks["captioning"] for run in members]
            picture = Path(attention)
            for clip, text in captions.items():
                path = picture if len(found) == 1 else picture.with_stem(f"{picture.stem}-{clip}")
                looks = _mean_attention(members[0], graphs, features, clip, text)
                _draw(text, looks, found[clip], times_of(found[clip])).savefig(path)
    return captions


def _backbone_of(members: list[Run]) -> tuple[str, float]:
    made_by = members[0].provenance
    if made_by is None or made_by.backbone is None or made_by.fps is None:
        raise InputError(
            f"{members[0]} does not record the backbone and frame rate of its features, so a "
            "video's cannot be made to match. Train on features from minimtvc extract, or import "
            "them with prepare's --backbone and --fps."
        )
    return made_by.backbone, made_by.fps


def _check_drawable(members: list[Run], path: Path) -> None:
    if path.suffix.lower() not in (".png", ".pdf", ".svg") or not path.parent.is_dir():
        raise InputError(f"--attention {path}: name a .png file, in a folder that exists.")
    if not all(run.config.model.attention for run in members):
        raise InputError("--attention needs runs that were trained with attention.")


def _mean_attention(
    first: Run, graphs: list[Seq2Seq], features: Features, clip: str, text: str
) -> Array:
    said = Dataset("the captions", {"test": {clip: [text]}}, features)
    limits = {"max_frames": first.config.data.max_frames, "max_words": len(text.split()) + 1}
    pair = Descriptions(said, "test", first.vocabulary, **limits).batch([0])
    return np.mean([graph.attention_weights(pair)[:-1, 0] for graph in graphs], axis=0)


def _draw(text: str, weights: Array, video: Path, times: list[float]) -> Any:
    from minimtvc.video.word_frames import word_frames

    frames = pictures_at(video, times)
    thumbnails = [
        frame.resize((240, max(1, 240 * frame.height // frame.width))) for frame in frames
    ]
    return word_frames(text.split(), weights, thumbnails, times)
