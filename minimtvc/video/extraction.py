"""`extract`: the features of many videos, into one HDF5 file, resuming where it stopped."""

import hashlib
import json
import logging
import math
import shutil
import time
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from minimtvc.backend import Array
from minimtvc.data.captions import read_list
from minimtvc.data.clip_ids import clip_id, look_up
from minimtvc.data.columns import ColumnOptions, Named
from minimtvc.data.features import (
    FRAME_LIMIT,
    MAX_FRAMES,
    Features,
    Provenance,
    Sampling,
    full_backbone_name,
)
from minimtvc.data.tables import FilePath
from minimtvc.errors import InputError, a_few
from minimtvc.files import locked, write_text
from minimtvc.interrupts import deferred_interrupts
from minimtvc.video import backbones
from minimtvc.video.frames import find_videos, pictures_at, sample_times

logger = logging.getLogger(__name__)

PAPER_FPS, CLIP_FPS = 3.0, 1.0


@dataclass(frozen=True)
class Extracted:
    clips: int  # in the file now
    failed: dict[str, str]  # by clip: why


class Source(NamedTuple):
    """What a clip's features were made from. Earlier files record only the first."""

    frames: int
    video: str | None = None  # a digest of the file
    reading: str | None = None  # the options that chose its frames


def features_of(
    videos: dict[str, Path],
    backbone: backbones.Backbone,
    times_of: Callable[[Path], list[float]],
    failed: dict[str, str],
) -> Iterator[tuple[str, Array]]:
    """Yield each video's features. A broken one is named, put in `failed`, and passed over."""
    # PyAV can swallow a Ctrl-C that arrives while it reads, so one waits for the next picture.
    with deferred_interrupts() as stop:
        for clip, path in _until(stop, tqdm(videos.items(), unit="video", disable=None)):
            try:
                yield clip, backbone.features(_until(stop, pictures_at(path, times_of(path))))
            except InputError as error:
                failed[clip] = str(error)
                logger.warning("%s", error)


def _until(stop: Event, items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        if stop.is_set():
            break
        yield item
    if stop.is_set():
        raise KeyboardInterrupt


def _say_estimate(seconds_a_frame: float, videos: int, max_frames: int) -> None:
    most = seconds_a_frame * max_frames * videos / 60
    logger.warning(
        "%d videos: about %d min, and at most %d.", videos, *map(math.ceil, (most / 2, most))
    )


def extract(
    videos: FilePath | Iterable[FilePath],
    out: FilePath,
    *,
    backbone: str = "inception_v4",
    weights: FilePath | None = None,
    only: FilePath | None = None,
    fps: float | None = None,
    max_frames: int = MAX_FRAMES,
    frame_sampling: Sampling = "even",
    columns: ColumnOptions = (),
    device: str = "auto",
) -> Extracted:
    """Add these videos' features to `out`. only: a file that lists the clips wanted."""
    fps = (CLIP_FPS if backbone == "clip" else PAPER_FPS) if fps is None else fps
    if frame_sampling not in ("even", "start"):
        raise InputError(f"Unknown frame sampling {frame_sampling!r}. Choose even or start.")
    if not 0 < fps < math.inf or not 1 <= max_frames <= FRAME_LIMIT:
        raise InputError(
            f"--fps and --max-frames must be above 0, and --max-frames at most {FRAME_LIMIT:,}."
        )
    out, failed = Path(out), dict[str, str]()
    if out.suffix not in (".h5", ".hdf5"):
        raise InputError(f"--out {out}: name an .h5 file, such as {out / 'features.h5'}.")
    found = find_videos(videos)
    if only is not None:
        found = _listed(found, Path(only), failed, Named(columns))
    times_of = partial(sample_times, fps=fps, limit=max_frames, sampling=frame_sampling)

    # Each clip is kept in a file of its own until the end, since a killed process can leave an
    # HDF5 file that is being written unreadable.
    parts = out.with_name(f"{out.name}.parts")
    with locked(out.with_name(f".{out.name}.lock"), f"Another extraction is writing to {out}."):
        wanted = Provenance(0, full_backbone_name(backbone), float(fps))
        done, before = _done_before(out, parts, wanted)
        reading = f"--max-frames {max_frames} --frame-sampling {frame_sampling}"
        for clip in sorted(done.keys() & found.keys()):
            _require_same_source(found[clip], done[clip], reading, times_of, out)
        if todo := {clip: path for clip, path in found.items() if clip not in done}:
            network = backbones.open_backbone(backbone, weights, device)
            wanted = wanted._replace(weights=network.weights)
            (before := before or wanted).require_same(wanted, str(out), "this command")
            write_text(parts / "made-by.json", json.dumps(before[1:]))
            started = time.monotonic()
            for count, (clip, frames) in enumerate(features_of(todo, network, times_of, failed)):
                if count == 0 and len(todo) > 1:
                    _say_estimate((time.monotonic() - started) / len(frames), len(todo), max_frames)
                done[clip] = Source(len(frames), _content(todo[clip]), reading)
                write_text(parts / f"{clip}.source", json.dumps(done[clip]))
                np.save(parts / ".partial.npy", frames)
                (parts / ".partial.npy").replace(parts / f"{clip}.npy")
        if parts.exists():
            _gather(out, parts, before or wanted, done)
    return Extracted(len(done), {clip: why for clip, why in failed.items() if clip not in done})


def _listed(
    found: dict[str, Path], listing: Path, failed: dict[str, str], named: Named
) -> dict[str, Path]:
    clips = dict.fromkeys(map(clip_id, read_list(listing, found, named)))
    named.require_all_used()
    paths = look_up(clips, found)
    if absent := [clip for clip in clips if clip not in paths]:
        logger.warning("%s lists clips with no video here: %s.", listing, a_few(absent))
        failed |= dict.fromkeys(absent, "there is no such video")
    return paths


def _content(video: Path) -> str:
    with video.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:12]


def _require_same_source(
    video: Path, source: Source, reading: str, times_of: Callable[[Path], list[float]], out: Path
) -> None:
    """A clip that is done is not made again, so it must be what this command would have made."""
    if source.video not in (None, _content(video)):
        raise InputError(
            f"{out} has a clip of the name of {video}, made from another video. Rename this one, "
            "or choose another --out."
        )
    if source.reading != reading:
        # Other options do no harm to a video that is so short that both take all its frames.
        count, spare = len(times_of(video)), source.reading is None  # a last frame may not decode
        is_cut = source.reading is not None and f"--max-frames {count} " in reading
        if is_cut or not 0 <= count - source.frames <= spare:
            made = (
                f"with {source.reading}" if source.reading else "otherwise, or from another video"
            )
            raise InputError(
                f"{out} has {source.frames} frames of {video}, which were taken {made}. Give the "
                "same options, or choose another --out."
            )


def _done_before(
    out: Path, parts: Path, wanted: Provenance
) -> tuple[dict[str, Source], Provenance | None]:
    """The clips that are done, and what made them."""
    done, before = {}, None
    for file in parts.glob("[!.]*.npy"):
        record = file.with_suffix(".source")
        known = json.loads(record.read_bytes()) if record.exists() else [len(np.load(file))]
        done[file.stem] = Source(*known)
    if done:
        before = Provenance(0, *json.loads((parts / "made-by.json").read_bytes()))
        before.require_same(wanted, str(parts), "this command")
    if out.exists():
        stored = Features.open(out)
        before = Provenance(
            0, stored.backbone or "not recorded", stored.fps or wanted.fps, stored.weights
        )
        before.require_same(wanted, str(out), "this command")
        for clip, array in stored.arrays.items():
            done.setdefault(clip, Source(len(array), *map(array.attrs.get, Source._fields[1:])))
    return done, before


def _gather(out: Path, parts: Path, made_by: Provenance, sources: dict[str, Source]) -> None:
    if any(parts.glob("[!.]*.npy")):
        layers: list[Any] = [
            Features.open(place).arrays for place in (parts, out) if place.exists()
        ]
        whole = parts / ".whole.h5"
        whole.unlink(missing_ok=True)
        _, backbone, fps, weights = made_by
        notes = {c: {"video": s.video, "reading": s.reading} for c, s in sources.items() if s.video}
        Features(ChainMap(*layers), backbone=backbone, fps=fps, weights=weights).save(whole, notes)
        for earlier in layers[1:]:
            earlier.close()
        whole.replace(out)
    for clip in parts.glob("*.npy"):  # first, so that none is ever left without made-by.json
        clip.unlink()
    shutil.rmtree(parts)
