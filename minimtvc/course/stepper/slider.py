"""The stepper in a notebook. It holds all its pictures, so it needs no kernel to work."""

import base64
from html import escape
from typing import Self

from minimtvc.backend import Array
from minimtvc.course.stepper.drawing import Drawing
from minimtvc.course.stepper.trace import Trace, trace_decoder, trace_layer
from minimtvc.data import Pairs, Vocabulary
from minimtvc.errors import InputError
from minimtvc.layers import RNN, BiLSTM, Recurrent
from minimtvc.models.seq2seq import Seq2Seq

WIDE, NARROW = 7, 3  # how many steps a picture shows in a notebook
# JupyterLab takes the arrow keys for its own shortcuts, unless an element says not to.
SLIDER = """<div class="stepper"><div style="display:flex;gap:.6em;max-width:40em;margin:.3em 0">
<button onclick="{slider}.stepDown(); {slider}.oninput()">Previous</button>
<button onclick="{slider}.stepUp(); {slider}.oninput()">Next</button>
<input type="range" aria-label="Position" min="1" max="{last}" value="{first}"
 data-lm-suppress-shortcuts="true"
 style="flex:1;min-width:0" oninput="this.closest('.stepper').querySelectorAll('.position')
 .forEach((picture, k) => picture.hidden = k + 1 != this.value)"></div>{pictures}</div>"""


class Still:
    """Some positions of a stepper, as plain HTML."""

    def __init__(self, html: str) -> None:
        self.html = html

    def _repr_html_(self) -> str:
        return self.html


class Stepper:
    def __init__(self, trace: Trace, position: int | None = None) -> None:
        self.trace = trace
        self.position = position
        self.positions = range(1, 2 * len(trace.shares) + 1)

    @classmethod
    def of_layer(
        cls,
        layer: RNN | Recurrent | BiLSTM,
        x: Array,
        d_h: Array,
        *,
        direction: str = "rightward",
        weight: str | None = None,
    ) -> Self:
        """Run x: (T, D) from a state of zeros, and send d_h: (T, H) back from the loss.

        A BiLSTM takes d_h: (T, 2H), and shows one direction, in the order in which it reads.
        """
        return cls(trace_layer(layer, x, d_h, direction, weight))

    @classmethod
    def of_decoder(
        cls, graph: Seq2Seq, pair: Pairs, vocabulary: Vocabulary, *, weight: str | None = None
    ) -> Self:
        """The word decoder of a task graph, under its real loss, on a batch of one pair."""
        return cls(trace_decoder(graph, pair, vocabulary, weight))

    def at(self, position: int) -> Self:
        """The same run, opening at this position."""
        return type(self)(self.trace, position)

    def svg(self, position: int, steps: int | None = None) -> str:
        """The picture at one position: 1 to T go forward, and T + 1 to 2T come back.

        It shows every step, or as many as `steps` around the current one.
        """
        return self._drawing(position, steps).svg()

    def still(self, *positions: int) -> Still:
        """These positions or, by default, one on the way back, with all the others folded away."""
        if positions:
            return Still("".join(f"<div>{self._picture(position)}</div>" for position in positions))
        steps = len(self.trace.shares)
        every = self.still(*self.positions).html
        folded = f"<details><summary>All {2 * steps} positions</summary>{every}</details>"
        return Still(self.still(self.position or 2 * steps - steps // 3).html + folded)

    def _repr_html_(self) -> str:
        first = self.position or 1
        pictures = "".join(
            f'<div class="position"{" hidden" * (place != first)}>{self._picture(place)}</div>'
            for place in self.positions
        )
        slider = "this.parentNode.lastChild"
        return SLIDER.format(slider=slider, first=first, last=self.positions[-1], pictures=pictures)

    def _drawing(self, position: int, steps: int | None) -> Drawing:
        if position not in self.positions:
            raise InputError(f"The positions go from 1 to {len(self.positions)}, not {position}.")
        return Drawing(self.trace, position, steps)

    def _picture(self, position: int) -> str:
        """As an image, since Jupyter strips inline SVG from a notebook that it does not trust."""
        wide, narrow = (self._drawing(position, steps) for steps in (WIDE, NARROW))
        return (
            '<div style="overflow-x:auto">'
            f'<picture><source media="(max-width:1200px)" srcset="{_address(narrow)}">'
            f'<img src="{_address(wide)}" alt="{escape(wide.description)}"'
            ' style="max-width:100%;min-width:390px"></picture></div>'
        )


def _address(drawing: Drawing) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(drawing.svg().encode()).decode()}"
