from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import minimtvc
from minimtvc.cli.shared import Device, Weights, exit_if_any, resumable


def extract(
    videos: Annotated[list[Path], Argument(metavar="FILE_OR_DIR...", help="Videos.")],
    out: Annotated[Path, Option(metavar="FILE.h5", help="Added to, if it exists.")],
    backbone: Annotated[
        str, Option(help="clip, inception_v4, vgg16, googlenet (a stand-in), or a timm model.")
    ] = "inception_v4",
    weights: Weights = None,
    only: Annotated[Path | None, Option(metavar="FILE", help="A list of the clips wanted.")] = None,
    fps: Annotated[float | None, Option(help="Frames per second: 3, or 1 for clip.")] = None,
    max_frames: Annotated[int, Option(help="The most frames to take from a video.")] = 50,
    frame_sampling: Annotated[
        Literal["even", "start"], Option(help="Spread them over a longer video, or take its first.")
    ] = "even",
    device: Device = "auto",
) -> None:
    """Turn videos into frame features. Run it again to go on where it stopped.

    Example: minimtvc extract my-videos --out data/mine/features.h5
    """
    with resumable():
        result = minimtvc.extract(
            videos,
            out,
            backbone=backbone,
            weights=weights,
            only=only,
            fps=fps,
            max_frames=max_frames,
            frame_sampling=frame_sampling,
            device=device,
        )
    print(f"{out} has {result.clips:,} clips.")
    exit_if_any(result.failed)
