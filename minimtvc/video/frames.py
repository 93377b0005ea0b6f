"""Sampling a video: the frame that is on screen at 0, 1 / fps, 2 / fps, ... seconds."""

import heapq
import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import IO, Any

from minimtvc.data.clip_ids import clip_id, is_video, visible_files
from minimtvc.data.tables import FilePath
from minimtvc.errors import InputError
from minimtvc.video.extra import need

REORDERING = 8  # how many places a timestamp may be from its frame
SLACK = 1e-6  # seconds, for timestamps that were rounded


def find_videos(places: FilePath | Iterable[FilePath]) -> dict[str, Path]:
    """The given files, and the videos anywhere in the given folders, by clip id."""
    videos: dict[str, Path] = {}
    for place in map(Path, [places] if isinstance(places, str | PathLike) else places):
        if not place.exists():
            raise InputError(f"{place} does not exist.")
        paths = [path for path in visible_files(place) if is_video(path.name)]
        if place.is_dir() and not paths:
            raise InputError(f"There are no videos in {place}.")
        for path in paths if place.is_dir() else [place]:
            if not videos.setdefault(clip_id(path.name), path).samefile(path):
                first = videos[clip_id(path.name)]
                raise InputError(f"{first} and {path} would be the same clip. Rename one.")
    return videos


def open_container(file: IO[bytes]) -> Any:
    """Old videos have titles that are not UTF-8. PyAV 18 must be told to allow that."""
    try:
        return need("av").open(file, metadata_errors="replace")
    except TypeError:  # later releases always allow it, and have dropped the option
        return need("av").open(file)


def sample_frames(path: Path, fps: float) -> Iterator[Any]:
    """Yield upright RGB pictures (PIL images). It decodes only as far as it is asked to."""
    av = need("av")
    try:
        # Given an open file, FFmpeg cannot take a colon in the name for a protocol.
        with path.open("rb") as file, open_container(file) as container:
            if not container.streams.video:
                raise InputError(f"{path} has no video stream.")
            stream = container.streams.video[0]
            period = 1 / float(stream.average_rate or stream.guessed_rate or 25)
            taken = 0
            for frame, until in _on_screen_until(_timed(container.decode(stream), period), period):
                while taken / fps < until - SLACK or taken == 0:
                    yield _upright(frame, stream.sample_aspect_ratio)
                    taken += 1
    except (av.FFmpegError, OSError) as error:
        raise InputError(f"{path} cannot be read as a video: {error.strerror}.") from None
    if not taken:
        raise InputError(f"{path} has no frames.")


def _timed(frames: Iterable[Any], period: float) -> Iterator[tuple[Any, float]]:
    """Frames come in the order of display, but an AVI's timestamps may not: sort those."""
    waiting: deque[Any] = deque()
    times: list[float] = []
    for index, frame in enumerate(frames):
        waiting.append(frame)
        heapq.heappush(times, index * period if frame.time is None else frame.time)
        if len(waiting) > REORDERING:
            yield waiting.popleft(), heapq.heappop(times)
    yield from zip(waiting, sorted(times), strict=True)


def _on_screen_until(
    timed: Iterator[tuple[Any, float]], period: float
) -> Iterator[tuple[Any, float]]:
    """Each frame, with the time at which the next replaces it, counted from the first."""
    start = None
    for (frame, time), following in itertools.pairwise(itertools.chain(timed, [None])):  # type: ignore[misc]
        start = time if start is None else start
        yield frame, (time + period if following is None else following[1]) - start


def _upright(frame: Any, pixel_shape: Any) -> Any:
    picture = frame.to_image(width=round(frame.width * (pixel_shape or 1)))
    return picture.rotate(frame.rotation, expand=True) if frame.rotation else picture
