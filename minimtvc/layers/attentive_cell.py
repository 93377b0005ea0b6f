"""The decoder's step (Eq. 2): attend, and then step the cell with the word and the context.

It is a cell itself, so the one time loop runs it and carries its gradients back.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

from minimtvc.backend import Array, array_module
from minimtvc.layers.attention import AdditiveAttention, AttentionGradients, Memory
from minimtvc.layers.linear import Linear, LinearCache
from minimtvc.layers.through_time import Cell, State, StepGradients


class AttentiveStepCache(NamedTuple):
    attention: Any
    context: LinearCache
    cell: Any


@dataclass(frozen=True)
class AttentiveStepGradients(StepGradients):
    attention: AttentionGradients  # for the encoder: `AttentionLink.backward` takes it from here


class AttentiveCell(Cell):
    """A cell tied to one batch's memory, and so made afresh for each batch."""

    def __init__(
        self, cell: Cell, attention: AdditiveAttention, context: Linear, memory: Memory
    ) -> None:
        self.cell = cell
        self.attention = attention
        self.context = context  # the linear layer W_c, which the context goes through
        self.memory = memory
        self.blocks, self.state_names = cell.blocks, cell.state_names

    def step(self, z_x: Array, previous: State) -> tuple[State, AttentiveStepCache]:
        """z_x: (B, G*H), the projected word. Returns the next state."""
        live_memory = self.memory.take(slice(len(z_x)))  # of the sentences that have not ended
        context, attention_cache = self.attention.step(previous[0], live_memory)
        # The cell reads the word and the context: W [word; context] = W_x word + W_c context.
        z_context, context_cache = self.context.forward(context)
        state, cell_cache = self.cell.step(z_x + z_context, previous)
        return state, AttentiveStepCache(attention_cache, context_cache, cell_cache)

    def step_backward(self, d_state: State, cache: AttentiveStepCache) -> AttentiveStepGradients:
        from_cell = self.cell.step_backward(d_state, cache.cell)
        d_context, context_shares = self.context.step_backward(from_cell.d_input, cache.context)
        from_attention = self.attention.step_backward(d_context, cache.attention)
        # h_{t-1} was used twice: by the cell, and as attention's query.
        d_h_previous, *d_rest = from_cell.d_previous
        return AttentiveStepGradients(
            d_input=from_cell.d_input,
            d_previous=(d_h_previous + from_attention.d_query, *d_rest),
            shares=from_cell.shares + context_shares + from_attention.shares,
            attention=from_attention,
        )

    def attention_weights(self, cache: AttentiveStepCache) -> Array:
        """Where one step looked: (B, S).

        Since d_v_i = alpha_i d_context, a gradient of ones brings out the weights of any
        attention, whatever it keeps in its cache.
        """
        ones = array_module(cache.context.x).ones_like(cache.context.x)
        d_values, _ = self.attention.add_up([self.attention.step_backward(ones, cache.attention)])
        return d_values.mean(axis=2)
