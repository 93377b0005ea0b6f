"""The bidirectional encoder: one layer reads first to last, another last to first."""

from typing import NamedTuple

from minimtvc.backend import Array, array_module
from minimtvc.layers.cell import CellType, State
from minimtvc.layers.lstm import LSTMCell
from minimtvc.layers.packing import Packing
from minimtvc.layers.parameter import Init, Layer
from minimtvc.layers.recurrent import Recurrent, RecurrentCache


class BiLSTMCache(NamedTuple):
    rightward: RecurrentCache
    leftward: RecurrentCache


class BiLSTM(Layer):
    def __init__(
        self, input_size: int, hidden_size: int, init: Init, cell: CellType = LSTMCell
    ) -> None:
        self.rightward = Recurrent(input_size, hidden_size, init, cell)
        self.leftward = Recurrent(input_size, hidden_size, init, cell)

    def forward(self, x: Array, packing: Packing) -> tuple[tuple[Array, State], BiLSTMCache]:
        """x: (N, D), packed. Returns h: (N, 2H), and both final states: (B, 2H) a part."""
        (h_right, final_right), right_cache = self.rightward.forward(x, packing)
        # Each sequence is reversed within its own length. Flipping the padded array
        # instead would make the short ones start by reading padding.
        (h_left, final_left), left_cache = self.leftward.forward(x[packing.reverse], packing)
        xp = array_module(x)
        h = xp.concatenate([h_right, h_left[packing.reverse]], axis=1)
        final = tuple(
            xp.concatenate(pair, axis=1) for pair in zip(final_right, final_left, strict=True)
        )
        return (h, final), BiLSTMCache(right_cache, left_cache)

    def backward(self, d_output: tuple[Array, State | None], cache: BiLSTMCache) -> Array:
        """d_output: (d_h, d_final), with None for an unused final state. Returns d_x: (N, D)."""
        d_right, d_left = self.split_gradient(d_output, cache)
        d_x_right, _ = self.rightward.backward(d_right, cache.rightward)
        d_x_left, _ = self.leftward.backward(d_left, cache.leftward)
        # Both directions read x, so their gradients add.
        return d_x_right + d_x_left[cache.leftward.unrolled.packing.reverse]

    def split_gradient(
        self, d_output: tuple[Array, State | None], cache: BiLSTMCache
    ) -> tuple[tuple[Array, State | None], tuple[Array, State | None]]:
        """Undo the concatenation and the reversal: give each direction its own `d_output`."""
        d_h, d_final = d_output
        H = self.rightward.hidden_size
        reverse = cache.leftward.unrolled.packing.reverse
        d_final_right = d_final and tuple(part[:, :H] for part in d_final)
        d_final_left = d_final and tuple(part[:, H:] for part in d_final)
        return (d_h[:, :H], d_final_right), (d_h[:, H:][reverse], d_final_left)
