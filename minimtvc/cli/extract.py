from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import minimtvc
from minimtvc.cli.shared import Device, Weights, exit_if_any, resumable


def extract(
    videos: Annotated[list[Path], Argument(metavar="FILE_OR_DIR...", help="Videos.")],
    out: Annotated[Path, Option(metavar="FILE.h5", help="Added to, if it exists.")],
    backbone: Annotated[
        str, Option(help="inception_v4, vgg16 (fc7), googlenet (a stand-in), or a timm model.")
    ] = "inception_v4",
    weights: Weights = None,
    only: Annotated[Path | None, Option(metavar="FILE", help="A list of the clips wanted.")] = None,
    fps: Annotated[float, Option(help="Frames a second.")] = 3.0,
    max_frames: Annotated[int, Option(help="Frames to take from a video's start.")] = 50,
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
            device=device,
        )
    print(f"{out} has {result.clips:,} clips.")
    exit_if_any(result.failed)
