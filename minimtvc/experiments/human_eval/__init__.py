"""`human-eval export`: a blind comparison of two systems (5.4), as a page that works offline."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel
from tqdm import tqdm

from minimtvc.data.clip_ids import are_sentences, look_up
from minimtvc.data.columns import ColumnOptions, Named
from minimtvc.data.tables import FilePath
from minimtvc.errors import InputError, a_few
from minimtvc.evaluation.metrics import read_predictions
from minimtvc.experiments.sheets import page
from minimtvc.files import building, write_text
from minimtvc.seeds import digest
from minimtvc.video.frames import find_videos
from minimtvc.video.playable import playable_copy

KEY, PAGE = "key.json", "for-raters/index.html"


class Key(BaseModel):
    """What the raters must not see."""

    format_version: Literal[1] = 1
    study: str
    task: Literal["captioning", "entailment"]
    systems: tuple[str, str]
    inputs: list[str]  # each item's clip or premise
    first: list[Literal[0, 1]]  # the system that each item shows first


def export_ratings(
    a: FilePath,
    b: FilePath,
    out: FilePath,
    *,
    videos: FilePath | None = None,
    items: int = 300,
    seed: int = 0,
    columns: ColumnOptions = (),
) -> Path:
    """Write `out/key.json` and the folder `out/for-raters`. Returns the page."""
    for_a, for_b = (named := Named(columns)).for_systems()
    out, theirs = Path(out), read_predictions(a, (), for_a)
    systems = (theirs, read_predictions(b, theirs, for_b))
    named.require_all_used()
    if items < 1 or seed < 0:
        raise InputError("--items must be at least 1, and --seed at least 0.")
    if (odd := sorted(systems[0].keys() ^ systems[1].keys())) or not systems[0]:
        raise InputError(
            f"{a} and {b} must have rows, and the same ones. They differ in: {a_few(odd)}"
        )
    keys, generator = sorted(systems[0]), np.random.default_rng(seed)
    if videos is None and not are_sentences(keys):
        raise InputError(
            f"{a} describes clips, such as {keys[0]!r}. Give their folder: --videos DIR."
        )
    if len(keys) < items:
        logging.getLogger(__name__).warning("There are only %d items, so all are used.", len(keys))
    chosen = [keys[place] for place in generator.permutation(len(keys))[:items]]
    first = generator.permutation(np.arange(len(chosen)) % 2).tolist()  # each leads half the time
    files = _video_files(chosen, videos) if videos else []

    outputs = [[systems[k][key], systems[1 - k][key]] for key, k in zip(chosen, first, strict=True)]
    names = (Path(a).stem, Path(b).stem) if Path(a).stem != Path(b).stem else (str(a), str(b))
    task: Literal["captioning", "entailment"] = "captioning" if videos else "entailment"
    key = Key(study=digest(chosen, outputs), task=task, systems=names, inputs=chosen, first=first)
    with building(out) as staged:
        write_text(staged / KEY, key.model_dump_json(indent=1))
        sources = _playable(files, (staged / PAGE).parent) if videos else chosen
        shown = list(zip(sources, outputs, strict=True))
        write_text(staged / PAGE, page("rating.html", study=key.study, task=task, items=shown))
    return out / PAGE


def _video_files(clips: Sequence[str], folder: FilePath) -> list[Path]:
    found = look_up(clips, find_videos(folder))
    if missing := [clip for clip in clips if clip not in found]:
        raise InputError(f"{folder} has no video for {a_few(missing)}.")
    return [found[clip] for clip in clips]


def _playable(videos: Sequence[Path], folder: Path) -> list[str]:
    """Numbered, since a file's name may give its content away."""
    (folder / "videos").mkdir(parents=True)
    numbered = enumerate(tqdm(videos, unit="video", disable=None), start=1)
    return [
        f"videos/{playable_copy(video, folder / 'videos' / str(n)).name}" for n, video in numbered
    ]
