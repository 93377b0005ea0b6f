from pathlib import Path
from typing import Annotated

from typer import Option

import minimtvc
from minimtvc.cli.shared import Device


def demo(
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Default: runs/demo, then runs/demo-2, ...")
    ] = None,
    steps: Annotated[int | None, Option(help="Updates of captioning.")] = None,
    device: Device = "auto",
) -> None:
    """Train all three tasks on generated videos of shapes, in about a minute.

    Example: minimtvc demo --out runs/shapes
    """
    print(minimtvc.demo(out, steps=steps, device=device))
