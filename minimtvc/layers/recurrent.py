"""A recurrent layer: an input projection, then any cell in the time loop."""

from typing import NamedTuple

from minimtvc.backend import Array, array_module
from minimtvc.layers.cell import CellType, State, take
from minimtvc.layers.linear import Linear, LinearCache
from minimtvc.layers.packing import Packing
from minimtvc.layers.parameter import Init, Layer
from minimtvc.layers.shares import add_shares
from minimtvc.layers.through_time import (
    GradientsThroughTime,
    Unrolled,
    backprop_through_time,
    only_through,
    unroll,
)


class RecurrentCache(NamedTuple):
    input: LinearCache
    unrolled: Unrolled


class Recurrent(Layer):
    def __init__(self, input_size: int, hidden_size: int, init: Init, cell: CellType) -> None:
        self.hidden_size = hidden_size
        self.cell = cell(hidden_size, init)
        self.input = Linear(input_size, self.cell.blocks * hidden_size, init)

    def forward(
        self, x: Array, packing: Packing, initial: State | None = None
    ) -> tuple[tuple[Array, State], RecurrentCache]:
        """x: (N, D), packed. initial: (B, H) a part, zeros by default.

        Returns h: (N, H), and each sequence's final state: (B, H) a part.
        """
        z_x, input_cache = self.input.forward(x)  # W_x x_t + b, for every t in one product
        if initial is None:
            zeros = array_module(z_x).zeros((len(packing.lengths), self.hidden_size), z_x.dtype)
            initial = (zeros,) * len(self.cell.state_names)
        unrolled = unroll(self.cell, z_x, packing, initial)
        h, final = unrolled.states[0], take(unrolled.states, packing.last)
        return (h, final), RecurrentCache(input_cache, unrolled)

    def gradients_through_time(
        self, d_output: tuple[Array, State | None], cache: RecurrentCache
    ) -> GradientsThroughTime:
        """Every step's gradients, with nothing added to the weights yet."""
        d_h, d_final = d_output
        d_states = only_through(0, d_h.copy(), cache.unrolled.states)
        if d_final is not None:
            for d_part, d_final_part in zip(d_states, d_final, strict=True):
                d_part[cache.unrolled.packing.last] += d_final_part
        return backprop_through_time(d_states, cache.unrolled)

    def backward(
        self, d_output: tuple[Array, State | None], cache: RecurrentCache
    ) -> tuple[Array, State]:
        """d_output: (d_h, d_final), with None for an unused final state.

        Returns d_x: (N, D) and d_initial: (B, H) a part.
        """
        gradients = self.gradients_through_time(d_output, cache)
        add_shares([step.shares for step in gradients.steps])
        return self.input.backward(gradients.d_inputs, cache.input), gradients.d_initial
