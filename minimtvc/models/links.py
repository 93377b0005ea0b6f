"""What joins an encoder to a decoder, and so how the decoder's gradient gets back to the encoder.

A link takes the decoder's cell, and returns the cell to unroll and that cell's first state.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from minimtvc.backend import Array, Indices, array_module
from minimtvc.layers import AdditiveAttention, Cell, Init, Layer, Linear, Packing
from minimtvc.layers.attention import MemoryCache
from minimtvc.layers.attentive_cell import AttentiveCell
from minimtvc.layers.linear import LinearCache
from minimtvc.layers.through_time import State
from minimtvc.models.encoder import Encoding


class FinalStateLink(Layer):
    """Section 3.1: the encoder's final state starts the decoder, and that is all it gets."""

    def forward(
        self, cell: Cell, encoding: Encoding, packing: Packing
    ) -> tuple[tuple[Cell, State], Any]:
        return (cell, encoding.final), encoding

    def backward(self, d_initial: State, steps: Sequence[Any], cache: Any) -> tuple[Array, State]:
        """Returns the encoder's (d_outputs, d_final)."""
        return array_module(cache.outputs).zeros_like(cache.outputs), d_initial

    def select(self, cell: Cell, rows: Indices) -> Cell:
        """In a search: the cell for these rows of the batch."""
        return cell


class Bridge(Layer):
    """Maps the BiLSTM's final h and c, (B, 2H) each, to the decoder's first, (B, H) each."""

    def __init__(self, state_names: Sequence[str], hidden_size: int, init: Init) -> None:
        self.to_part = {name: Linear(2 * hidden_size, hidden_size, init) for name in state_names}

    def forward(self, final: State) -> tuple[State, tuple[LinearCache, ...]]:
        pairs = zip(self.to_part.values(), final, strict=True)
        results = [linear.forward(part) for linear, part in pairs]
        return tuple(part for part, _ in results), tuple(cache for _, cache in results)

    def backward(self, d_initial: State, caches: tuple[LinearCache, ...]) -> State:
        triples = zip(self.to_part.values(), d_initial, caches, strict=True)
        return tuple(linear.backward(d_part, cache) for linear, d_part, cache in triples)


class AttentionLinkCache(NamedTuple):
    bridge: tuple[LinearCache, ...]
    memory: MemoryCache
    packing: Packing


class AttentionLink(Layer):
    """Section 3.2: a bridge starts the decoder, which then attends at every step."""

    def __init__(self, bridge: Bridge, attention: AdditiveAttention, context: Linear) -> None:
        self.bridge = bridge
        self.attention = attention
        self.context = context  # W_c, the decoder LSTM's weights for the context vector

    def forward(
        self, cell: Cell, encoding: Encoding, packing: Packing
    ) -> tuple[tuple[Cell, State], Any]:
        """packing: the decoder's."""
        initial, bridge_cache = self.bridge.forward(encoding.final)
        memory, memory_cache = self.attention.remember(encoding.outputs, encoding.packing)
        memory = memory.take(packing.order)  # the time loop has the longest sentence first
        attentive = AttentiveCell(cell, self.attention, self.context, memory)
        return (attentive, initial), AttentionLinkCache(bridge_cache, memory_cache, packing)

    def backward(self, d_initial: State, steps: Sequence[Any], cache: Any) -> tuple[Array, State]:
        """`forward`, last line first. Returns the encoder's (d_outputs, d_final).

        steps: what each step of the `AttentiveCell` sent back.
        """
        d_values, d_keys = self.attention.add_up([step.attention for step in steps])
        d_values, d_keys = d_values[cache.packing.place], d_keys[cache.packing.place]
        d_outputs = self.attention.remember_backward(d_values, d_keys, cache.memory)
        return d_outputs, self.bridge.backward(d_initial, cache.bridge)

    def select(self, cell: Any, rows: Indices) -> Cell:
        return AttentiveCell(cell.cell, self.attention, self.context, cell.memory.take(rows))


Link: TypeAlias = FinalStateLink | AttentionLink
