from pathlib import Path
from typing import Annotated, Any

from typer import Option

import minimtvc
from minimtvc.cli.shared import Device
from minimtvc.errors import InputError


def demo(
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Default: runs/demo, then runs/demo-2, ...")
    ] = None,
    steps: Annotated[int | None, Option(help="Updates of captioning.")] = None,
    cell: Annotated[
        str | None, Option(metavar="EXERCISE", help="Use your answer, such as lstm-step or gru.")
    ] = None,
    attention: Annotated[
        str | None, Option(metavar="EXERCISE", help="Use your answer, such as attention.")
    ] = None,
    device: Device = "auto",
) -> None:
    """Train all three tasks on generated videos of shapes, in about a minute.

    Example: minimtvc demo --out runs/shapes
    """
    own = {"cell": _part(cell, "cell"), "attention": _part(attention, "attention")}
    print(minimtvc.demo(out, steps=steps, device=device, **own))


def _part(name: str | None, role: str) -> Any:
    from minimtvc.course.exercises import as_part
    from minimtvc.course.exercises.catalogue import find_for_answer
    from minimtvc.layers import Cell

    if name is None:
        return None
    part = as_part(*find_for_answer(name))
    if issubclass(part, Cell) != (role == "cell"):
        raise InputError(f"--{role} {name}: that exercise is no {role}.")
    return part
