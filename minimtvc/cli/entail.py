from pathlib import Path
from typing import Annotated

from typer import Option

import minimtvc
from minimtvc.cli.shared import Beam, Device, Runs, SamplingSeed, Temperature
from minimtvc.errors import InputError


def entail(
    runs: Runs,
    premise: Annotated[str | None, Option(metavar="TEXT", help="One premise.")] = None,
    premises: Annotated[
        Path | None, Option(metavar="FILE", help="A premise a line, or a table's first column.")
    ] = None,
    beam: Beam = None,
    temperature: Temperature = None,
    seed: SamplingSeed = 0,
    device: Device = "auto",
) -> None:
    """Say what follows from a premise. Prints: premise TAB hypothesis.

    Example: minimtvc entail runs/m2m --premise "A man in a red shirt rides a bike."
    """
    from minimtvc.data.tables import read_first_column

    if (premise is None) == (premises is None):
        raise InputError("Give either --premise TEXT or --premises FILE.")
    texts = read_first_column(premises) if premises else [" ".join(str(premise).split())]
    found = minimtvc.entail(
        runs, texts, beam=beam, temperature=temperature, seed=seed, device=device
    )
    for text in texts:
        print(f"{text}\t{found[text]}")
