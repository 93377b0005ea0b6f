"""One position of the stepper: positions 1 to T go forward, and T + 1 to 2T come back."""

import textwrap

import numpy as np
from numpy.linalg import norm

from minimtvc.backend import Array
from minimtvc.course.stepper import svg
from minimtvc.course.stepper.svg import BACKWARD, FAINT, FORWARD
from minimtvc.course.stepper.trace import Trace

LEFT, CELL, PITCH, ROW = 104, 62, 106, 16  # margin, a cell's width, cell to cell, a strip
TOP = 150  # of the cells
LEGEND = "Numbers are norms. Red is below 0, white is 0, and blue is above."


def _bright(values: Array) -> float:
    """What gets the darkest colour. The very largest entry would leave all the others pale."""
    return float(np.quantile(np.abs(values), 0.95))


class Drawing:
    def __init__(self, trace: Trace, position: int, window: int | None = None) -> None:
        self.trace, self.steps = trace, len(trace.shares)
        self.is_backward = position > self.steps
        self.current = 2 * self.steps - position if self.is_backward else position - 1
        window = min(window or self.steps, self.steps)
        first = min(max(self.current - window // 2, 0), self.steps - window)
        self.shown = range(first, first + window)
        self.bottom = TOP + ROW * max(len(trace.activations), 3) + 6  # of the cells
        self.gradient_top = self.bottom + 58
        self.share_top = self.gradient_top + ROW * len(trace.arriving) + 14
        self.sum_top = self.share_top + CELL + 30
        self.sums = np.cumsum(trace.shares[::-1], axis=0)[::-1]  # of steps t to T
        # One scale for the shares and their sum, so that a faint share is a small one.
        self.share_limit = max(map(_bright, [*trace.shares, self.sums[0]]))
        self.description = ". ".join(self._narration())

    def svg(self) -> str:
        heading, detail = self._narration()
        width = LEFT + PITCH * max(len(self.shown), 3)
        lines = textwrap.wrap(detail, width // 8)
        shapes = [
            svg.text(8, 22, heading, BACKWARD if self.is_backward else FORWARD, "start", 17),
            *(
                svg.text(8, 42 + 17 * k, line, anchor="start", size=14)
                for k, line in enumerate(lines)
            ),
            *self._row_labels(),
            *(shape for t in self.shown for shape in self._forward(t) + self._backward(t)),
            *(shape for t in self.shown for shape in self._running_sum(t)),
        ]
        return svg.picture(width, self.sum_top + CELL + 50, self.description, shapes)

    def _left(self, t: int) -> int:
        return LEFT + PITCH * (t - self.shown.start)

    def _narration(self) -> tuple[str, str]:
        trace, t = self.trace, self.current
        heading = f"{'Backward' if self.is_backward else 'Forward'}, step {t + 1} of {self.steps}"
        if not self.is_backward:
            state = f"the state of step {t}" if t else "the first state"
            return (
                heading,
                f"The cell reads \u201c{trace.inputs[t]}\u201d and {state}, and keeps a cache.",
            )
        later = f" and {norm(trace.from_next[t]):.2g} from step {t + 2}" * (t + 1 < self.steps)
        return heading, (
            f"Gradient arrives: {norm(trace.from_loss[t]):.2g} from the loss{later}. "
            f"A share of {norm(trace.shares[t]):.2g} is added to {trace.weight}.grad."
        )

    def _row_labels(self) -> list[str]:
        labels = [
            (TOP + 15 + ROW * k, name, FORWARD) for k, name in enumerate(self.trace.activations)
        ]
        for k, name in enumerate(self.trace.arriving):
            labels.append((self.gradient_top + 11 + ROW * k, f"d_{name}", BACKWARD))
        labels += [
            (self.share_top + 35, "share", BACKWARD),
            (self.sum_top + 27, "running sum", BACKWARD),
            (self.sum_top + 44, f"{self.trace.weight.rpartition('.')[2]}.grad", svg.INK),
        ]
        shapes = [svg.text(LEFT - 10, y, name, colour, "end") for y, name, colour in labels]
        return [*shapes, svg.text(8, self.sum_top + CELL + 41, LEGEND, FORWARD, "start", 12)]

    def _forward(self, t: int) -> list[str]:
        trace, x = self.trace, self._left(t)
        middle, is_done = x + CELL / 2, self.is_backward or t <= self.current
        colour = FORWARD if is_done else FAINT
        outline = (
            (BACKWARD if self.is_backward else FORWARD, 3) if t == self.current else (colour, 1)
        )
        shapes = [
            svg.box(x, TOP, CELL, self.bottom - TOP, *outline),
            svg.text(middle, self.bottom + 42, trace.inputs[t], colour, size=15),
            svg.arrow(middle, self.bottom + 26, middle, self.bottom + 3, colour),
        ]
        if t > self.shown.start:
            shapes.append(svg.arrow(x - PITCH + CELL + 2, TOP + 10, x - 2, TOP + 10, colour))
        if trace.from_loss[t].any():
            shapes.append(svg.text(middle, TOP - 52, trace.outputs[t], colour, size=15))
            shapes.append(svg.arrow(middle - 12, TOP - 3, middle - 12, TOP - 44, colour))
        if is_done:
            for k, values in enumerate(trace.activations.values()):
                limit = max(1, np.abs(values).max())
                shapes.append(
                    svg.heat(x + 4, TOP + 4 + ROW * k, CELL - 8, ROW - 2, values[t], limit)
                )
        return shapes

    def _backward(self, t: int) -> list[str]:
        trace, x = self.trace, self._left(t)
        middle, right = x + CELL / 2, x + CELL
        shapes = [svg.box(x, self.share_top, CELL, CELL, FAINT)]
        if not self.is_backward or t < self.current:
            return shapes
        largest = max(norm(trace.from_loss, axis=1).max(), norm(trace.from_next, axis=1).max())
        if size := norm(trace.from_loss[t]):
            stroke = 1 + 5 * size / largest
            shapes.append(svg.arrow(middle + 4, TOP - 44, middle + 4, TOP - 3, BACKWARD, stroke))
            shapes.append(svg.text(middle + 13, TOP - 22, f"{size:.2g}", BACKWARD, "start", 12))
        if t + 1 < self.steps:
            size, y = norm(trace.from_next[t]), self.bottom - 22
            stroke = 1 + 5 * size / (largest or 1)
            shapes.append(svg.arrow(x + PITCH - 2, y, right + 2, y, BACKWARD, stroke))
            shapes.append(
                svg.text((right + x + PITCH) / 2, y + 18, f"{size:.2g}", BACKWARD, size=11)
            )
        for k, values in enumerate(trace.arriving.values()):
            top = self.gradient_top + ROW * k
            shapes.append(
                svg.heat(x + 4, top, CELL - 8, ROW - 2, values[t], max(map(_bright, values)))
            )
        shapes.append(svg.heat(x, self.share_top, CELL, CELL, trace.shares[t], self.share_limit))
        size = norm(trace.shares[t])
        return [
            *shapes,
            svg.text(middle, self.share_top + CELL + 17, f"{size:.2g}", BACKWARD, size=12),
        ]

    def _running_sum(self, t: int) -> list[str]:
        """What the weight's gradient holds once this step has added its share."""
        x, y = self._left(t), self.sum_top
        if not self.is_backward or t < self.current:
            return [svg.box(x, y, CELL, CELL, FAINT)]
        shapes = [
            svg.heat(x, y, CELL, CELL, self.sums[t], self.share_limit),
            svg.box(x, y, CELL, CELL, *((BACKWARD, 3) if t == self.current else (FAINT, 1))),
            svg.arrow(x + 6, y - 27, x + 6, y - 3, BACKWARD),
            svg.text(x + CELL / 2, y + CELL + 17, f"{norm(self.sums[t]):.2g}", BACKWARD, size=12),
        ]
        if t + 1 < self.steps:
            shapes.append(svg.arrow(x + PITCH - 2, y + 36, x + CELL + 3, y + 36, BACKWARD))
            shapes.append(svg.text(x + (CELL + PITCH) / 2, y + 27, "+", BACKWARD, size=18))
        return shapes
