"""A report's pictures, as PNG within the page."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from minimtvc.backend import Array

Log = Sequence[Mapping[str, Any]]
POINTS = 150  # a long curve is drawn as this many means


class Picture(NamedTuple):
    description: str
    source: str


def update_curves(logs: Mapping[str, Log], field: str, label: str) -> Picture:
    """A panel a task, and a line a run."""
    tasks = sorted({line["task"] for log in logs.values() for line in log if "task" in line})
    figure, panels = _panels(len(tasks))
    for task, axes in zip(tasks, panels, strict=False):
        for number, (run, log) in enumerate(logs.items()):
            if points := [(line["step"], line[field]) for line in log if line.get("task") == task]:
                pieces: list[Array] = np.array_split(np.array(points), min(POINTS, len(points)))
                means = np.array([piece.mean(axis=0) for piece in pieces])
                axes.plot(*means.T, color=f"C{number}", label=run, marker="." * (len(means) < 20))
        axes.set(title=task, xlabel="this task's updates", ylabel=label)
    return _picture(_with_legend(figure), f"{label}, by task")


def validation_curves(logs: Mapping[str, Log], best_steps: Mapping[str, int]) -> Picture:
    checks = {run: [line for line in log if "validation" in line] for run, log in logs.items()}
    names = list(
        {name: 0 for lines in checks.values() for line in lines for name in line["validation"]}
    )
    figure, panels = _panels(len(names))
    for name, axes in zip(names, panels, strict=False):
        for number, (run, lines) in enumerate(checks.items()):
            curve = {x["step"]: x["validation"][name] for x in lines if name in x["validation"]}
            axes.plot(list(curve), list(curve.values()), ".-", color=f"C{number}", label=run)
            if (best := best_steps[run]) in curve:
                axes.plot(best, curve[best], "o", color=f"C{number}", markersize=10, mfc="none")
        axes.set(title=name, xlabel="primary task's updates")
    return _picture(_with_legend(figure), "validation scores")


def cosine_dots(cosines: Mapping[str, Sequence[float]]) -> Picture:
    figure = Figure(figsize=(9, 1 + 0.4 * len(cosines)), layout="constrained")
    axes = figure.subplots()
    axes.axvline(0, color="grey", linewidth=0.8)
    for row, values in enumerate(cosines.values()):
        axes.plot(values, [row] * len(values), "o", color="#33506e", alpha=0.5)
    axes.set_yticks(range(len(cosines)), list(cosines), parse_math=False)
    reach = max(0.1, 1.1 * max(abs(value) for values in cosines.values() for value in values))
    axes.set(xlim=(-reach, reach), ylim=(len(cosines) - 0.5, -0.5), xlabel="cosine")
    return _picture(figure, "cosines between the tasks' gradients")


def _panels(count: int) -> tuple[Figure, Any]:
    count = max(count, 1)
    figure = Figure(figsize=(min(12, 5 * count), 3.3), layout="constrained")
    panels = figure.subplots(1, count, squeeze=False)[0]
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return figure, panels


def _with_legend(figure: Figure) -> Figure:
    drawn = [line for axes in figure.axes for line in axes.lines]
    lines = {str(line.get_label()): line for line in drawn if "_child" not in str(line.get_label())}
    if len(lines) > 1:
        legend = figure.legend(lines.values(), lines, loc="outside lower center", ncols=3)
        for text in legend.get_texts():
            text.set_parse_math(False)
    return figure


def _picture(figure: Figure, description: str) -> Picture:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=100)
    return Picture(
        description, "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
    )
