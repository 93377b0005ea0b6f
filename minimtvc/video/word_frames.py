"""A picture of each word of a caption over the frames that it looked at most."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from minimtvc.backend import Array


def word_frames(
    words: Sequence[str], weights: Array, pictures: Sequence[Any], times: Sequence[float]
) -> Figure:
    """weights: (words, frames). A column a word: its three heaviest frames, and all its weights."""
    shown, aspect = min(3, len(pictures)), pictures[0].height / pictures[0].width
    size = (max(1.7 * len(words), 4), shown * (1.6 * aspect + 0.3) + 1.6)
    figure = Figure(figsize=size, layout="constrained")
    ratios = [*[1.6 * aspect] * shown, 0.9]
    grid = figure.subplots(shown + 1, len(words), squeeze=False, height_ratios=ratios)
    for word, looks, (*tiles, curve) in zip(words, weights, grid.T, strict=True):
        tiles[0].set_title(word, fontsize=15)
        for tile, frame in zip(tiles, np.argsort(-looks), strict=False):
            tile.imshow(pictures[frame])
            tile.set(xticks=[], yticks=[], xlabel=f"{times[frame]:.1f} s: {looks[frame]:.0%}")
        curve.bar(times[: len(looks)], looks, width=0.9 * min(np.diff(times), default=1))
        curve.set(ylim=(0, weights.max() * 1.05), xlabel="seconds")
        curve.tick_params(labelleft=curve is grid[-1, 0])
    grid[-1, 0].set_ylabel("attention")
    return figure
