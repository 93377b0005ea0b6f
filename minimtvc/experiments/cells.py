"""The cell that a row names: `rnn`, `lstm`, or a class in a file, as `my_cell.py:MyCell`."""

import runpy
from pathlib import Path

from minimtvc.data.tables import read_text
from minimtvc.errors import InputError
from minimtvc.layers import Cell, RNNCell
from minimtvc.layers.cell import CellType

BUILT_IN_CELLS: dict[str, CellType | None] = {"lstm": None, "rnn": RNNCell}


def anchored_cell(name: str, folder: Path) -> str:
    """A file's path counts from the experiment's folder."""
    if name in BUILT_IN_CELLS:
        return name
    file, _, kind = name.rpartition(":")
    if not (folder / file).is_file():
        raise InputError(
            f"The cell {name!r} is not lstm, rnn, or FILE.py:CLASS with a file in {folder}."
        )
    return f"{(folder / file).resolve()}:{kind}"


def load_cell(name: str) -> CellType | None:
    """Runs the file. None stands for the model's own LSTM."""
    if name in BUILT_IN_CELLS:
        return BUILT_IN_CELLS[name]
    file, _, kind = name.rpartition(":")
    try:
        found = runpy.run_path(file).get(kind)
    except Exception as error:
        raise InputError(f"{file} cannot be run: {type(error).__name__}: {error}") from None
    if not (isinstance(found, type) and issubclass(found, Cell)):
        raise InputError(f"{file} has no subclass of Cell that is named {kind!r}.")
    return found


def cell_identity(name: str) -> list[str]:
    """Changes when the cell's file is edited, and not when it is moved."""
    file, _, kind = name.rpartition(":")
    return [kind, read_text(file)] if file else [kind]
