from pathlib import Path
from typing import Annotated, Any

from typer import Option

import minimtvc
from minimtvc.cli.shared import Beam, Device, Runs, SamplingSeed, Temperature, Weights, exit_if_any
from minimtvc.errors import InputError


def caption(
    runs: Runs,
    features: Annotated[
        Path | None, Option(help="An HDF5 or .npy file, a dataset folder, or a folder of .npy.")
    ] = None,
    video: Annotated[Path | None, Option(help="A video file, or a folder of them.")] = None,
    attention: Annotated[
        Path | None, Option(metavar="FILE.png", help="With --video: draw where each word looked.")
    ] = None,
    weights: Weights = None,
    split: Annotated[
        str | None, Option(help="Only the clips of this split of a dataset folder.")
    ] = None,
    beam: Beam = None,
    temperature: Temperature = None,
    seed: SamplingSeed = 0,
    device: Device = "auto",
) -> None:
    """Caption clips. Prints: id TAB caption.

    Example: minimtvc caption runs/first --video holiday.mp4 --attention holiday.png
    """
    from minimtvc.data import Dataset

    decoding: dict[str, Any] = {"beam": beam, "temperature": temperature, "seed": seed}
    failed = {}
    if video is not None and not (features or split):
        found = minimtvc.caption_videos(
            runs, video, attention=attention, weights=weights, device=device, **decoding
        )
        captions, failed = dict(found), found.failed
    elif features is not None and not (video or attention or weights):
        folder = features if features.is_dir() else features.parent
        clips = None if split is None else Dataset.open(folder).table(split)
        captions = minimtvc.caption(runs, features, clips=clips, device=device, **decoding)
    else:
        raise InputError(
            "Give either --features, perhaps with --split, or --video, perhaps with --attention."
        )
    for clip, sentence in captions.items():
        print(f"{clip}\t{sentence}")
    exit_if_any(failed)
