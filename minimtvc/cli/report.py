from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import minimtvc
from minimtvc.cli.shared import Device, Folder


def report(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Run folders, side by side.")],
    out: Annotated[Path, Option(metavar="FILE.html", help="The page to write.")],
    captioning: Folder = None,
    prediction: Folder = None,
    entailment: Folder = None,
    split: Annotated[str, Option(help="train, val or test.")] = "test",
    device: Device = "auto",
) -> None:
    """Write a page of curves, attention maps and captions. Give data only if it has moved.

    Example: minimtvc report runs/m2m runs/first --out report.html
    """
    page = minimtvc.report(
        runs,
        out,
        captioning=captioning,
        prediction=prediction,
        entailment=entailment,
        split=split,
        device=device,
    )
    print(page)
