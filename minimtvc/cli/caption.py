from pathlib import Path
from typing import Annotated

from typer import Option

import minimtvc
from minimtvc.cli.shared import Beam, Device, Runs, SamplingSeed, Temperature


def caption(
    runs: Runs,
    features: Annotated[
        Path, Option(help="An HDF5 or .npy file, a dataset folder, or a folder of .npy files.")
    ],
    split: Annotated[
        str | None, Option(help="Only the clips of this split of a dataset folder.")
    ] = None,
    beam: Beam = None,
    temperature: Temperature = None,
    seed: SamplingSeed = 0,
    device: Device = "auto",
) -> None:
    """Caption clips. Prints: id TAB caption.

    Example: minimtvc caption runs/first --features data/msvd --split test
    """
    from minimtvc.data import Dataset

    folder = features if features.is_dir() else features.parent
    clips = None if split is None else Dataset.open(folder).table(split)
    captions = minimtvc.caption(
        runs, features, clips=clips, beam=beam, temperature=temperature, seed=seed, device=device
    )
    for clip, sentence in captions.items():
        print(f"{clip}\t{sentence}")
