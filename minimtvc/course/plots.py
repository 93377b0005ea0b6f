"""The pictures that several lessons draw."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from minimtvc.backend import Array
from minimtvc.data.shapes import film_strip


def panels(count: int = 1, *, width: float = 5.5, height: float = 3.0, **options: Any) -> Any:
    """One set of axes, or a row of several."""
    figure, axes = plt.subplots(1, count, figsize=(width * count, height), **options)
    figure.set_layout_engine("constrained")
    for each in figure.axes:
        each.spines[["top", "right"]].set_visible(False)
    return axes


def lines(
    series: Mapping[str, ArrayLike], x: Any = None, axes: Axes | None = None, **settings: Any
) -> None:
    """A line for each name. `settings` go to `Axes.set`: xlabel, ylabel, yscale, title."""
    is_alone = axes is None
    axes = axes or panels(width=7.5 if len(series) > 1 else 5.5)
    for name, values in series.items():
        y = np.asarray(values)
        axes.plot(range(len(y)) if x is None else x, y, "o-" if len(y) < 15 else "-", label=name)
    if x is not None and len(x) < 15:
        axes.set(xscale=settings.pop("xscale", "linear"))
        axes.set_xticks(x, [f"{tick:g}" for tick in x])
        axes.xaxis.minorticks_off()
    axes.set(**settings)
    if len(series) > 1:
        beside: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if is_alone else {}
        axes.legend(frameon=False, **beside)


def smoothed(values: Sequence[float], window: int = 20) -> Array:
    """The mean of the last `window` values, at every point."""
    return np.array([np.mean(values[max(0, k + 1 - window) : k + 1]) for k in range(len(values))])


def bars(values: Mapping[str, float], axes: Axes | None = None, **settings: Any) -> None:
    axes = axes or panels(height=0.9 + 0.35 * len(values))
    axes.bar_label(axes.barh(list(values), list(values.values())), fmt="%.3g", padding=3)
    axes.invert_yaxis()
    axes.margins(x=0.15)
    axes.set(**settings)


def grid(
    values: ArrayLike,
    rows: Sequence[Any] | None = None,
    columns: Sequence[Any] | None = None,
    axes: Axes | None = None,
    *,
    numbers: str | None = None,
    top: float | None = None,
    **settings: Any,
) -> None:
    """A matrix, from white at 0 to blue at `top`. `numbers` is a format, such as ".2f"."""
    values = np.asarray(values, float)
    axes = axes or panels(height=min(4.5, 1.3 + 0.32 * len(values)))
    top = top or float(np.nanmax(values))
    image = axes.imshow(
        values, cmap="Blues", vmin=0, vmax=top, aspect="auto", interpolation="nearest"
    )
    for axis, labels in ((axes.yaxis, rows), (axes.xaxis, columns)):
        if labels is None:
            axis.set_major_locator(MaxNLocator(integer=True))
        else:
            axis.set_ticks(range(len(labels)), list(map(str, labels)))
    if numbers is None:
        axes.figure.colorbar(image, ax=axes)
    else:
        for row, column in np.argwhere(np.isfinite(values)):
            value = values[row, column]
            colour = "white" if value > 0.6 * top else "black"
            axes.text(column, row, format(value, numbers), ha="center", va="center", color=colour)
    axes.set(**settings)


def films(clips: Mapping[str, Array]) -> None:
    """A titled strip for each clip of the shapes world."""
    longest = max(map(len, clips.values()))
    size = (max(6, 0.7 * longest), 1.05 * len(clips))
    figure, _ = plt.subplots(len(clips), figsize=size, layout="constrained")
    for each, (title, frames) in zip(figure.axes, clips.items(), strict=True):
        each.imshow(film_strip(frames), extent=(0, len(frames), 1, 0), interpolation="nearest")
        each.set(xlim=(0, longest), anchor="W")
        each.set_title(title, loc="left", fontsize=10)
        each.set_axis_off()
