"""The two ways in which a decoder learns what its encoder has read.

A link takes the decoder's cell and returns the cell to unroll and its first state.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from minimtvc.backend import Array, Indices, array_module
from minimtvc.layers import AdditiveAttention, Cell, Init, Layer, Linear
from minimtvc.layers.attention import MemoryCache
from minimtvc.layers.attentive_cell import AttentiveCell
from minimtvc.layers.cell import State
from minimtvc.layers.linear import LinearCache
from minimtvc.models.encoder import Encoding


class FinalStateLink(Layer):
    """Section 3.1: the encoder's final state starts the decoder, and that is all it gets."""

    def forward(
        self, cell: Cell, encoding: Encoding, place: Indices
    ) -> tuple[tuple[Cell, State], Any]:
        return (cell, encoding.final), encoding

    def backward(self, d_initial: State, steps: Sequence[Any], cache: Any) -> tuple[Array, State]:
        """Returns the encoder's (d_outputs, d_final)."""
        return array_module(cache.outputs).zeros_like(cache.outputs), d_initial


class Bridge(Layer):
    """Maps the BiLSTM's final h and c, (B, 2H) each, to the decoder's first, (B, H) each."""

    def __init__(self, state_names: Sequence[str], hidden_size: int, init: Init) -> None:
        self.to_part = {name: Linear(2 * hidden_size, hidden_size, init) for name in state_names}

    def forward(self, final: State) -> tuple[State, tuple[LinearCache, ...]]:
        pairs = zip(self.to_part.values(), final, strict=True)
        initial, caches = zip(*(linear.forward(part) for linear, part in pairs), strict=True)
        return initial, caches

    def backward(self, d_initial: State, caches: tuple[LinearCache, ...]) -> State:
        triples = zip(self.to_part.values(), d_initial, caches, strict=True)
        return tuple(linear.backward(d_part, cache) for linear, d_part, cache in triples)


class AttentionLinkCache(NamedTuple):
    bridge: tuple[LinearCache, ...]
    memory: MemoryCache


class AttentionLink(Layer):
    """Section 3.2: a bridge starts the decoder, which then attends at every step."""

    def __init__(self, bridge: Bridge, attention: AdditiveAttention, context: Linear) -> None:
        self.bridge = bridge
        self.attention = attention
        self.context = context  # W_c, the decoder LSTM's weights for the context vector

    def forward(
        self, cell: Cell, encoding: Encoding, place: Indices
    ) -> tuple[tuple[Cell, State], Any]:
        """place: where each sequence stands in the decoder's batch, which sorts differently."""
        initial, bridge_cache = self.bridge.forward(encoding.final)
        memory, memory_cache = self.attention.remember(encoding.outputs, encoding.packing, place)
        attentive = AttentiveCell(cell, self.attention, self.context, memory)
        return (attentive, initial), AttentionLinkCache(bridge_cache, memory_cache)

    def backward(self, d_initial: State, steps: Sequence[Any], cache: Any) -> tuple[Array, State]:
        """steps: each decoder step's gradients. Returns the encoder's (d_outputs, d_final)."""
        attended = [step.attention for step in steps]
        d_outputs = self.attention.remember_backward(attended, cache.memory)
        return d_outputs, self.bridge.backward(d_initial, cache.bridge)


Link: TypeAlias = FinalStateLink | AttentionLink
