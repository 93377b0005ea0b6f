"""A copy of a video that every browser plays."""

import itertools
import shutil
from pathlib import Path

import av

from minimtvc.video.frames import open_container, sample_frames

FPS, LONGEST_SIDE = 25, 640
PLAYABLE = {(".mp4", "h264"), (".webm", "vp8"), (".webm", "vp9")}


def playable_copy(video: Path, stem: Path) -> Path:
    """Copy it as it is if that will do, and otherwise convert it to H.264, without sound."""
    pictures = sample_frames(video, FPS)
    first = next(pictures)  # refuses a broken file by name
    suffix = video.suffix.lower()
    with video.open("rb") as file, open_container(file) as container:
        codec = container.streams.video[0].codec_context
        if (suffix, codec.name) in PLAYABLE and codec.pix_fmt == "yuv420p":
            return Path(shutil.copyfile(video, stem.with_suffix(suffix)))

    copy, shrink = stem.with_suffix(".mp4"), min(1, LONGEST_SIDE / max(first.size))
    with copy.open("wb") as out, av.open(out, "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=FPS, options={"preset": "veryfast"})
        # H.264 stores colour for squares of four pixels, so both sides must be even.
        codec = stream.codec_context
        codec.width, codec.height = (2 * max(1, round(side * shrink / 2)) for side in first.size)
        codec.pix_fmt = "yuv420p"
        for picture in itertools.chain([first], pictures):
            container.mux(
                stream.encode(
                    av.VideoFrame.from_image(  # type: ignore[no-untyped-call]
                        picture
                    )
                )
            )
        container.mux(stream.encode())
    return copy
