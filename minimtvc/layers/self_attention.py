"""Self-attention (Vaswani et al., 2017): every step of a sequence attends to all its steps.

Each step makes a query, a key and a value. They are cut into heads, each K wide, and every head
attends by itself:

weights = softmax(q k^T / sqrt(K))     (T, T): row t says where step t looks
mixed   = weights v

No step waits for another, so there is no time loop, and the batch comes first.
"""

from typing import NamedTuple

import numpy as np

from minimtvc.backend import Array, array_module
from minimtvc.errors import InputError
from minimtvc.layers.linear import Linear, LinearCache
from minimtvc.layers.parameter import Init, Layer
from minimtvc.layers.softmax import softmax, softmax_backward


class SelfAttentionCache(NamedTuple):
    input: LinearCache
    q: Array  # (B, heads, T, K), as are k and v
    k: Array
    v: Array
    weights: Array  # (B, heads, T, T)
    output: LinearCache


class SelfAttention(Layer):
    def __init__(self, width: int, heads: int, init: Init) -> None:
        if width % heads:
            raise InputError(f"A width of {width} cannot be cut into {heads} equal heads.")
        self.heads = heads
        self.scale = (width // heads) ** -0.5  # a sum of K products grows as sqrt(K)
        self.input = Linear(width, 3 * width, init)  # the queries, keys and values, side by side
        self.output = Linear(width, width, init)

    def forward(self, x: Array, may_see: Array) -> tuple[Array, SelfAttentionCache]:
        """x: (B * T, D), one sequence after another. Returns y: (B * T, D).

        may_see: (T, T) or (B, T, T), True where the row's step may look at the column's.
        """
        xp, T, D = array_module(x), may_see.shape[-1], x.shape[1]
        qkv, input_cache = self.input.forward(x)
        q, k, v = (self._by_head(qkv[:, part * D : (part + 1) * D], T) for part in range(3))
        scores = self.scale * (q @ k.swapaxes(2, 3))
        weights = softmax(xp.where(xp.asarray(may_see)[..., None, :, :], scores, -np.inf))
        y, output_cache = self.output.forward(self._by_row(weights @ v))
        return y, SelfAttentionCache(input_cache, q, k, v, weights, output_cache)

    def backward(self, d_y: Array, cache: SelfAttentionCache) -> Array:
        """d_y: (B * T, D). Returns d_x: (B * T, D)."""
        input_cache, q, k, v, weights, output_cache = cache
        d_mixed = self._by_head(self.output.backward(d_y, output_cache), weights.shape[-1])
        # Both products follow one rule: if C = A B, then d_A = d_C B^T and d_B = A^T d_C.
        d_weights, d_v = d_mixed @ v.swapaxes(2, 3), weights.swapaxes(2, 3) @ d_mixed
        d_products = self.scale * softmax_backward(d_weights, weights)  # 0 where the weight is 0
        d_q, d_k = d_products @ k, d_products.swapaxes(2, 3) @ q
        d_qkv = array_module(d_y).concatenate([self._by_row(d) for d in (d_q, d_k, d_v)], axis=1)
        return self.input.backward(d_qkv, input_cache)

    # Each of these two only moves entries, so each is the other's backward pass.

    def _by_head(self, rows: Array, T: int) -> Array:
        """(B * T, D) to (B, heads, T, K)."""
        return rows.reshape(len(rows) // T, T, self.heads, -1).swapaxes(1, 2)

    def _by_row(self, heads: Array) -> Array:
        """(B, heads, T, K) to (B * T, D)."""
        B, _, T, _ = heads.shape
        return heads.swapaxes(1, 2).reshape(B * T, -1)
