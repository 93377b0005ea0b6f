"""Captioning video files, through the backbone that a run was trained on."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from minimtvc.data import Dataset, Descriptions, Features
from minimtvc.data.tables import FilePath
from minimtvc.errors import InputError
from minimtvc.models.describer import Describer
from minimtvc.training.inference import Runs, caption, open_ensemble
from minimtvc.training.run import Run
from minimtvc.video import backbones
from minimtvc.video.extraction import features_of
from minimtvc.video.frames import find_videos, sample_frames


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
    backbone, limit = backbones.Backbone(name, weights, device), members[0].config.data.max_frames

    captions = Captions()
    captions.failed = {}
    if arrays := dict(features_of(found, backbone, fps, limit, captions.failed)):
        features = Features(arrays, "the videos", backbone=name, fps=fps)
        captions.update(caption(members, features, device=device, **decoding))
        if attention is not None:
            graphs = [run.model("captioning", device=device).tasks["captioning"] for run in members]
            picture = Path(attention)
            for clip, text in captions.items():
                path = picture if len(found) == 1 else picture.with_stem(f"{picture.stem}-{clip}")
                _draw(members[0], graphs, features, clip, text, found[clip]).savefig(path)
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


def _draw(
    first: Run, graphs: list[Describer], features: Features, clip: str, text: str, video: Path
) -> Any:
    from minimtvc.video.word_frames import word_frames

    words, fps = text.split(), features.fps or 0
    said = Dataset("the captions", {"test": {clip: [text]}}, features)
    limits = {"max_frames": first.config.data.max_frames, "max_words": len(words) + 1}
    pair = Descriptions(said, "test", first.vocabulary, **limits).batch([0])
    weights = np.mean([graph.attention_weights(pair)[:-1, 0] for graph in graphs], axis=0)
    frames = islice(sample_frames(video, fps), weights.shape[1])
    thumbnails = [
        frame.resize((240, max(1, 240 * frame.height // frame.width))) for frame in frames
    ]
    return word_frames(words, weights, thumbnails, fps)
