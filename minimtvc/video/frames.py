"""Sampling a video: the frame that is on screen at 0, 1 / fps, 2 / fps, ... seconds."""

import heapq
import itertools
import logging
import math
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import IO, Any

import av

from minimtvc.data.clip_ids import clip_id, is_video, visible_files
from minimtvc.data.features import Sampling, chosen_frames
from minimtvc.data.tables import FilePath
from minimtvc.errors import InputError, a_few
from minimtvc.video.pictures import as_seen

REORDERING = 8  # how many places a timestamp may be from its frame
SLACK = 1e-6  # seconds, for timestamps that were rounded
LEAST_PRESENT = 0.9  # of the length that a file declares, and of its frames
SEEK_GAP = 15  # seconds: to a picture that is further on, seeking is quicker than decoding


def find_videos(places: FilePath | Iterable[FilePath]) -> dict[str, Path]:
    """The given files, and the videos anywhere in the given folders, by clip id."""
    videos: dict[str, Path] = {}
    for place in map(Path, [places] if isinstance(places, str | PathLike) else places):
        if not place.exists():
            raise InputError(f"{place} does not exist.")
        paths = [path for path in visible_files(place) if is_video(path.name)]
        if others := [path.name for path in visible_files(place) if not is_video(path.name)]:
            message = "%s: passed over %s, not being named as videos. Give a video by its own path."
            logging.getLogger(__name__).warning(
                message, place, a_few({Path(n).suffix: n for n in others}.values(), 9)
            )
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
        return av.open(file, metadata_errors="replace")
    except TypeError:  # later releases always allow it, and have dropped the option
        return av.open(file)


def sample_times(path: Path, fps: float, limit: int, sampling: Sampling) -> list[float]:
    """The seconds at which to look: each 1 / fps, or `limit` of those in a longer video."""
    with _video_stream(path) as stream:
        # Packets carry the timestamps, so the length is known without decoding a picture.
        stamps, end = [], 0.0
        for packet in (read for read in stream.container.demux() if read.size):
            stamp = packet.dts if packet.pts is None else packet.pts
            end = max(end, float(((stamp or 0) + (packet.duration or 0)) * packet.time_base))
            if packet.stream is stream and not packet.is_discard:
                stamps.append(stamp)
        timed = stamps and None not in stamps
        span = (max(stamps) - min(stamps)) * stream.time_base if timed else None
        seconds = len(stamps) * _period(stream) if span is None else span + _period(stream)
        _require_whole(path, stream, max(end, seconds))
    count = max(1, math.ceil((seconds - SLACK) * fps))
    return [index / fps for index in chosen_frames(count, limit, sampling).tolist()]


def _require_whole(path: Path, stream: Any, found: float) -> None:
    """found: the seconds of its longest stream, since the sound may outlast the pictures."""
    declared = (stream.container.duration or 0) / 1e6
    if stream.container.format.name == "avi":  # there FFmpeg scales the length to the file's size
        declared = float(stream.frames * stream.time_base)
    if found < LEAST_PRESENT * declared - 0.25:
        raise InputError(
            f"{path} is cut short: it has {found:.1f} of its {declared:.1f} seconds. Copy it again."
        )


def pictures_at(path: Path, times: Iterable[float]) -> Iterator[Any]:
    """Yield the upright RGB picture (a PIL image) on screen at each time, until the video ends."""
    with _video_stream(path) as stream:
        showing = _on_screen(stream)
        frame, start, until = next(showing, (None, 0, 0))
        if frame is None:
            raise InputError(f"{path} has no frames.")
        for time in (start + time for time in times):
            if time > until + SEEK_GAP and frame.time is not None:
                showing = _from_before(stream, time, start)
            while time >= until - SLACK:
                if (following := next(showing, None)) is None:
                    return
                frame, _, until = following
            yield as_seen(frame, stream)


def sample_frames(path: Path, fps: float) -> Iterator[Any]:
    """The pictures at 0, 1 / fps, 2 / fps, ... seconds. It decodes only as far as it is asked."""
    return pictures_at(path, (index / fps for index in itertools.count()))


@contextmanager
def _video_stream(path: Path) -> Iterator[Any]:
    try:
        # Given an open file, FFmpeg cannot take a colon in the name for a protocol.
        with path.open("rb") as file, open_container(file) as container:
            cover_art = av.stream.Disposition.attached_pic
            films = [
                track for track in container.streams.video if not track.disposition & cover_art
            ]
            if not films:
                raise InputError(f"{path} has no video stream.")
            yield films[0]
    except (av.FFmpegError, OSError) as error:
        raise InputError(f"{path} cannot be read as a video: {error.strerror}.") from None


def _period(stream: Any) -> float:
    return 1 / float(stream.average_rate or stream.guessed_rate or 25)


def _decoded(stream: Any) -> Iterator[Any]:
    """The frames from here on. A few damaged packets are passed over, as a player does."""
    damaged, name = 0, stream.container.name
    for count, packet in enumerate(stream.container.demux(stream), start=1):
        try:
            yield from packet.decode()
        except av.FFmpegError:
            damaged += 1
            if damaged == 1:
                logging.getLogger(__name__).warning(
                    "%s has damaged frames, which are left out.", name
                )
            if damaged > 5 + (1 - LEAST_PRESENT) * max(count, stream.frames):
                raise InputError(f"{name} is damaged in too many frames. Copy it again.") from None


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


def _on_screen(stream: Any) -> Iterator[tuple[Any, float, float]]:
    """Each frame from here on, with the time at which it appears and that at which it goes."""
    period = _period(stream)
    timed = itertools.chain(_timed(_decoded(stream), period), [None])
    for (frame, time), following in itertools.pairwise(timed):  # type: ignore[misc]
        yield frame, time, time + period if following is None else following[1]


def _from_before(stream: Any, time: float, start: float) -> Iterator[tuple[Any, float, float]]:
    """Seek. Some formats land after the key frame that is needed, so go further back until not."""
    margin = 2
    while True:
        stream.container.seek(int(max(time - margin, start) / stream.time_base), stream=stream)
        showing = _on_screen(stream)
        first = list(itertools.islice(showing, 1))
        if (first and first[0][1] <= time) or time - margin <= start:
            return itertools.chain(first, showing)
        margin *= 2
