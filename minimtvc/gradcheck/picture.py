"""Where in a tensor the error lies, drawn as SVG so that the checker needs only NumPy."""

import numpy as np

from minimtvc.backend import Array

CELL, GAP = 10, 14  # pixels


def error_map(errors: Array) -> str:
    """One square an entry: grey where it is not wrong, and redder the more wrong it is."""
    grids = np.atleast_2d(errors)
    grids = grids.reshape(-1, *grids.shape[-2:])
    layout = "rows and columns as in the array"
    if errors.ndim > 2:
        layout = "one grid for each index of the first axis"
    elif grids.shape[1] > 2 * grids.shape[2]:
        grids, layout = grids.swapaxes(1, 2), "transposed: the first axis runs across"
    pitch = grids.shape[2] * CELL + GAP
    squares = []
    for (grid, row, column), error in np.ndenumerate(grids):
        fill = f"rgba(207,34,46,{0.35 + 0.65 * min(error, 1):.2f})" if error else "#8884"
        squares.append(
            f'<rect x="{grid * pitch + column * CELL}" y="{row * CELL}" width="{CELL - 1}" '
            f'height="{CELL - 1}" fill="{fill}"/>'
        )
    width, height = len(grids) * pitch, grids.shape[1] * CELL
    return (
        f'<div style="margin-top:4px"><svg role="img" aria-label="The wrong entries, in red" '
        f'width="{width}" viewBox="0 0 {width} {height}" style="max-width:100%">'
        f"{''.join(squares)}</svg><br><small>Shape {errors.shape}, wrong entries in red; "
        f"{layout}.</small></div>"
    )
