"""The Transformer block, as CLIP has it. Twelve of them make each of CLIP's two towers.

middle = x + attention(norm(x))                 the steps exchange what they know
y      = middle + feed_forward(norm(middle))    each step works on that by itself
"""

from typing import NamedTuple

from minimtvc.backend import Array
from minimtvc.layers.layer_norm import LayerNorm, LayerNormCache
from minimtvc.layers.linear import Linear, LinearCache
from minimtvc.layers.lstm import sigmoid
from minimtvc.layers.parameter import Init, Layer
from minimtvc.layers.self_attention import SelfAttention, SelfAttentionCache

STEEPNESS = 1.702  # with this, z * sigmoid(STEEPNESS * z) is close to the function called GELU


class FeedForwardCache(NamedTuple):
    widen: LinearCache
    z: Array  # (N, 4D)
    gate: Array  # (N, 4D)
    narrow: LinearCache


class FeedForward(Layer):
    """Two linear layers, with a smooth gate between them that shuts on negative numbers."""

    def __init__(self, width: int, init: Init) -> None:
        self.widen, self.narrow = Linear(width, 4 * width, init), Linear(4 * width, width, init)

    def forward(self, x: Array) -> tuple[Array, FeedForwardCache]:
        z, widen_cache = self.widen.forward(x)
        gate = sigmoid(STEEPNESS * z)
        y, narrow_cache = self.narrow.forward(z * gate)
        return y, FeedForwardCache(widen_cache, z, gate, narrow_cache)

    def backward(self, d_y: Array, cache: FeedForwardCache) -> Array:
        widen_cache, z, gate, narrow_cache = cache
        d_gated = self.narrow.backward(d_y, narrow_cache)
        # z is used twice: it passes through the gate, and it also opens the gate.
        d_z = d_gated * gate + d_gated * z * STEEPNESS * gate * (1 - gate)
        return self.widen.backward(d_z, widen_cache)


class TransformerCache(NamedTuple):
    first_norm: LayerNormCache
    attention: SelfAttentionCache
    second_norm: LayerNormCache
    feed_forward: FeedForwardCache


class TransformerBlock(Layer):
    def __init__(self, width: int, heads: int, init: Init) -> None:
        self.first_norm, self.attention = LayerNorm(width, init), SelfAttention(width, heads, init)
        self.second_norm, self.feed_forward = LayerNorm(width, init), FeedForward(width, init)

    def forward(self, x: Array, may_see: Array) -> tuple[Array, TransformerCache]:
        """The arguments are those of `SelfAttention`. Returns y: (B * T, D)."""
        normal, first_cache = self.first_norm.forward(x)
        attended, attention_cache = self.attention.forward(normal, may_see)
        middle = x + attended
        normal, second_cache = self.second_norm.forward(middle)
        fed, fed_cache = self.feed_forward.forward(normal)
        return middle + fed, TransformerCache(first_cache, attention_cache, second_cache, fed_cache)

    def backward(self, d_y: Array, cache: TransformerCache) -> Array:
        """Each sum hands its gradient back whole, as the LSTM's memory does with an open gate."""
        d_normal = self.feed_forward.backward(d_y, cache.feed_forward)
        d_middle = d_y + self.second_norm.backward(d_normal, cache.second_norm)
        d_normal = self.attention.backward(d_middle, cache.attention)
        return d_middle + self.first_norm.backward(d_normal, cache.first_norm)
