"""Additive attention: before each word, take a weighted mean of the encoder's outputs.

Those outputs are the values v_i. The decoder's state h_{t-1} is the query, which decides how much
weight each one gets:

e_i     = w . tanh(W_e v_i + b + W_d h_{t-1})      (Eq. 5)
alpha   = softmax(e), over the real steps i        (Eq. 4)
context = sum_i alpha_i v_i                        (Eq. 3)

The keys W_e v_i + b are the same for every word. So a decoder calls `remember` once, and then
`step` for each word. On the way back it calls `step_backward` for each word, then `add_up`, and
then `remember_backward`. The values are M wide and the keys A wide, and there are S of each.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from minimtvc.backend import Array, Indices, array_module
from minimtvc.layers.linear import Linear, LinearCache
from minimtvc.layers.packing import Packing
from minimtvc.layers.parameter import Init, Layer
from minimtvc.layers.shares import Outer, Shares, add_shares
from minimtvc.layers.softmax import softmax, softmax_backward


class Memory(NamedTuple):
    """What the decoder looks back at. Batch first, so that each row's steps lie together."""

    values: Array  # (B, S, M): the encoder's outputs
    keys: Array  # (B, S, A)
    is_real: Array  # (B, S): False on padding

    def take(self, rows: Indices | slice) -> "Memory":
        return Memory(*(part[rows] for part in self))


class MemoryCache(NamedTuple):
    key: LinearCache
    packing: Packing


class AttentionCache(NamedTuple):
    query: Array  # (B, H)
    values: Array  # (B, S, M)
    hidden: Array  # (B, S, A): the tanh of Eq. 5
    weights: Array  # (B, S): alpha


class AttentionGradients(NamedTuple):
    """What one step's attention sends back."""

    d_query: Array  # (B, H)
    d_keys: Array  # (B, S, A)
    value_factors: Any  # (alpha, d_context): `add_up` multiplies them into d_values
    shares: Shares  # of W_d and w. The decoder adds them up after its loop


def attention_hidden(keys: Array, projected: Array) -> Array:
    """hidden_i = tanh(key_i + W_d h_{t-1}). keys: (B, S, A). projected: (B, A)."""
    return array_module(keys).tanh(keys + projected[:, None])


def attention_scores(hidden: Array, w: Array) -> Array:
    """e_i = w . hidden_i: (B, S)."""
    return hidden @ w


def attention_hidden_backward(d_scores: Array, hidden: Array, w: Array) -> Array:
    """Back through both: d_hidden_i = d_e_i w, and the tanh's slope is 1 - hidden_i^2."""
    return (1 - hidden**2) * w * d_scores[:, :, None]


class AdditiveAttention(Layer):
    def __init__(self, memory_size: int, hidden_size: int, init: Init) -> None:
        self.key = Linear(memory_size, hidden_size, init)  # W_e and b
        self.W_d = init(hidden_size, hidden_size)
        self.w = init(hidden_size)

    def remember(self, encoded: Array, packing: Packing) -> tuple[Memory, MemoryCache]:
        """encoded: (N, M), packed. Returns it and its keys, padded and with the batch first."""
        keys, key_cache = self.key.forward(encoded)
        packed = (encoded, keys, array_module(encoded).asarray(packing.is_real))
        memory = Memory(*(packing.unpack(rows).swapaxes(0, 1) for rows in packed))
        return memory, MemoryCache(key_cache, packing)

    def step(self, query: Array, memory: Memory) -> tuple[Array, Any]:
        """query: (B, H). Returns the context: (B, M)."""
        xp = array_module(query)
        hidden = attention_hidden(memory.keys, query @ self.W_d.value.T)
        scores = attention_scores(hidden, self.w.value)  # Eq. 5
        weights = softmax(xp.where(memory.is_real, scores, -np.inf))  # Eq. 4; exp(-inf) = 0
        context = (weights[:, None] @ memory.values)[:, 0]  # Eq. 3
        return context, AttentionCache(query, memory.values, hidden, weights)

    def step_backward(self, d_context: Array, cache: Any) -> AttentionGradients:
        """d_context: (B, M). The three equations again, last first."""
        query, values, hidden, weights = cache
        d_weights = (values @ d_context[:, :, None])[:, :, 0]  # Eq. 3: d_alpha_i = v_i . d_context
        d_scores = softmax_backward(d_weights, weights)  # Eq. 4; 0 on padding, where alpha is 0
        # Eq. 5: e_i = w . hidden_i, so d_w = sum_i d_e_i hidden_i.
        d_w = d_scores.reshape(-1) @ hidden.reshape(d_scores.size, -1)
        d_keys = attention_hidden_backward(d_scores, hidden, self.w.value)
        d_projected = d_keys.sum(axis=1)  # the one W_d h_{t-1} was added to all S keys
        return AttentionGradients(
            d_query=d_projected @ self.W_d.value,
            d_keys=d_keys,
            value_factors=(weights, d_context),  # Eq. 3: d_v_i = alpha_i d_context
            shares=Shares((self.W_d, Outer(d_projected, query)), (self.w, d_w)),
        )

    def add_up(self, steps: Sequence[AttentionGradients]) -> tuple[Array, Array]:
        """Every step read the same memory, so their gradients add. Returns d_values and d_keys."""
        # d_values[b, i] = sum_t alpha[t, b, i] d_context[t, b], in one product for each sequence.
        weights, d_contexts = zip(*(step.value_factors for step in steps), strict=True)
        d_values = _stack_steps(weights).swapaxes(1, 2) @ _stack_steps(d_contexts)
        return d_values, sum_over_steps([step.d_keys for step in steps])

    def remember_backward(self, d_values: Array, d_keys: Array, cache: MemoryCache) -> Array:
        """d_values: (B, S, M). d_keys: (B, S, A). Returns d_encoded: (N, M)."""
        d_values, d_keys = (cache.packing.pack(d.swapaxes(0, 1)) for d in (d_values, d_keys))
        # An encoder output is used as a value, and also to make a key.
        return d_values + self.key.backward(d_keys, cache.key)

    def forward(
        self, query: Array, encoded: Array, packing: Packing
    ) -> tuple[Array, tuple[MemoryCache, Any]]:
        """Attend just once, outside a decoder.

        query: (B, H). encoded: (N, M), packed. Returns the context: (B, M).
        """
        memory, memory_cache = self.remember(encoded, packing)
        context, step_cache = self.step(query, memory)
        return context, (memory_cache, step_cache)

    def backward(self, d_context: Array, cache: tuple[MemoryCache, Any]) -> tuple[Array, Array]:
        """Returns d_query: (B, H) and d_encoded: (N, M)."""
        memory_cache, step_cache = cache
        step = self.step_backward(d_context, step_cache)
        add_shares([step.shares])
        return step.d_query, self.remember_backward(*self.add_up([step]), memory_cache)


# An attention class: called with (memory_size, hidden_size, init).
AttentionType: TypeAlias = Callable[[int, int, Init], AdditiveAttention]


def sum_over_steps(steps: Sequence[Array]) -> Array:
    """Add arrays of which later ones lack the rows of the sequences that have ended."""
    total = steps[0].copy()
    for step in steps[1:]:
        total[: len(step)] += step
    return total


def _stack_steps(steps: Sequence[Array]) -> Array:
    """T arrays (B or fewer, width) to (B, T, width), with zeros where a sequence has ended."""
    first = steps[0]
    stacked = array_module(first).zeros((len(first), len(steps), first.shape[1]), first.dtype)
    for t, step in enumerate(steps):
        stacked[: len(step), t] = step
    return stacked
