"""The stepper in a notebook: a slider where there are widgets, and still pictures elsewhere."""

from importlib.util import find_spec
from typing import Any, Self

from minimtvc.backend import Array
from minimtvc.course.stepper.drawing import Drawing
from minimtvc.course.stepper.trace import Trace, trace_decoder, trace_layer
from minimtvc.data import Pairs, Vocabulary
from minimtvc.errors import InputError
from minimtvc.layers import RNN, BiLSTM, Recurrent
from minimtvc.models.seq2seq import Seq2Seq

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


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

    def svg(self, position: int) -> str:
        """The picture at one position: 1 to T go forward, and T + 1 to 2T come back."""
        if position not in self.positions:
            raise InputError(f"The positions go from 1 to {len(self.positions)}, not {position}.")
        return Drawing(self.trace, position).svg()

    def still(self, *positions: int) -> Still:
        """These positions or, by default, one on the way back, with all the others folded away."""
        if positions:
            return Still("".join(f"<div>{self.svg(position)}</div>" for position in positions))
        steps = len(self.trace.shares)
        every = self.still(*self.positions).html
        folded = f"<details><summary>All {2 * steps} positions</summary>{every}</details>"
        return Still(self.still(self.position or 2 * steps - steps // 3).html + folded)

    def widget(self) -> Any:
        import ipywidgets

        first = self.position or 1
        slider = ipywidgets.IntSlider(first, min=1, max=len(self.positions), description="Position")
        slider.layout.width = "28em"
        picture = ipywidgets.HTML(self.svg(first))
        slider.observe(lambda change: picture.set_trait("value", self.svg(change.new)), "value")
        back, on = ipywidgets.Button(description="Previous"), ipywidgets.Button(description="Next")
        back.on_click(lambda _: slider.set_trait("value", slider.value - 1))
        on.on_click(lambda _: slider.set_trait("value", slider.value + 1))
        return ipywidgets.VBox([ipywidgets.HBox([back, on, slider]), picture])

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        """Both forms. The front end shows the one that it can."""
        bundle: dict[str, Any] = {"text/html": self.still().html}
        if find_spec("ipywidgets"):
            view = {"version_major": 2, "version_minor": 0, "model_id": self.widget().model_id}
            bundle[WIDGET_VIEW] = view
        return bundle
