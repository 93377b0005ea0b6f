"""One position of the stepper: positions 1 to T go forward, and T + 1 to 2T come back."""

import numpy as np
from numpy.linalg import norm

from minimtvc.backend import Array
from minimtvc.course.stepper import svg
from minimtvc.course.stepper.svg import BACKWARD, FAINT, FORWARD
from minimtvc.course.stepper.trace import Trace

LEFT, CELL, PITCH, ROW = 104, 62, 106, 16  # margin, a cell's width, cell to cell, a strip
TOP = 132  # of the cells


def _bright(values: Array) -> float:
    """What gets the darkest colour. The very largest entry would leave all the others pale."""
    return float(np.quantile(np.abs(values), 0.95))


class Drawing:
    def __init__(self, trace: Trace, position: int) -> None:
        self.trace, self.steps = trace, len(trace.shares)
        self.is_backward = position > self.steps
        self.current = 2 * self.steps - position if self.is_backward else position - 1
        self.bottom = TOP + ROW * max(len(trace.activations), 3) + 6  # of the cells
        self.gradient_top = self.bottom + 58
        self.share_top = self.gradient_top + ROW * len(trace.arriving) + 14
        self.pile = trace.shares[self.current :].sum(axis=0) * self.is_backward
        # One scale for the shares and their sum, so that a faint share is a small one.
        self.share_limit = max(map(_bright, [*trace.shares, trace.shares.sum(axis=0)]))

    def svg(self) -> str:
        heading, detail = self._narration()
        width = max(LEFT + PITCH * self.steps + 90, 720)
        shapes = [
            svg.text(8, 22, heading, BACKWARD if self.is_backward else FORWARD, "start", 17),
            svg.text(8, 43, detail, anchor="start", size=14),
            *self._row_labels(),
            *(shape for t in range(self.steps) for shape in self._forward(t) + self._backward(t)),
            *self._pile(),
        ]
        return svg.picture(width, self.share_top + CELL + 52, f"{heading}. {detail}", shapes)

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
        labels.append((self.share_top + CELL // 2 + 4, "share", BACKWARD))
        legend = "Numbers are norms. Colours: red below 0, white at 0, blue above."
        shapes = [svg.text(LEFT - 10, y, name, colour, "end") for y, name, colour in labels]
        return [*shapes, svg.text(8, self.share_top + CELL + 43, legend, FORWARD, "start", 12)]

    def _forward(self, t: int) -> list[str]:
        trace, x = self.trace, LEFT + PITCH * t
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
        if t:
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
        trace, x = self.trace, LEFT + PITCH * t
        middle, right = x + CELL / 2, x + CELL
        shapes = [svg.box(x, self.share_top, CELL, CELL, FAINT)]
        plus = "+" if t + 1 < self.steps else "="
        shapes.append(
            svg.text((right + x + PITCH) / 2, self.share_top + 37, plus, FORWARD, size=20)
        )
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

    def _pile(self) -> list[str]:
        x = LEFT + PITCH * self.steps
        middle, count = x + CELL / 2, (self.steps - self.current) * self.is_backward
        return [
            svg.heat(x, self.share_top, CELL, CELL, self.pile, self.share_limit),
            svg.box(x, self.share_top, CELL, CELL, BACKWARD, 2),
            svg.text(middle, self.share_top - 24, f"{self.trace.weight}.grad"),
            svg.text(
                middle, self.share_top - 8, f"{count} of {self.steps} shares", FORWARD, size=12
            ),
            svg.text(
                middle, self.share_top + CELL + 17, f"{norm(self.pile):.2g}", BACKWARD, size=12
            ),
        ]
