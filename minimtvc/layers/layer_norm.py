"""Layer normalisation (Ba et al., 2016): give each row a mean of 0 and a spread of 1.

normal = (x - mean(x)) / spread,   spread = sqrt(variance(x) + epsilon)
y      = gain * normal + bias
"""

from typing import NamedTuple

from minimtvc.backend import Array, array_module
from minimtvc.layers.parameter import Init, Layer

EPSILON = 1e-5


class LayerNormCache(NamedTuple):
    normal: Array  # (N, D)
    spread: Array  # (N, 1)


class LayerNorm(Layer):
    def __init__(self, width: int, init: Init) -> None:
        self.gain, self.bias = init(width), init(width)
        self.gain.value += 1

    def forward(self, x: Array) -> tuple[Array, LayerNormCache]:
        """x: (N, D). Returns y: (N, D)."""
        centred = x - x.mean(axis=1, keepdims=True)
        spread = array_module(x).sqrt((centred * centred).mean(axis=1, keepdims=True) + EPSILON)
        normal = centred / spread
        return self.gain.value * normal + self.bias.value, LayerNormCache(normal, spread)

    def backward(self, d_y: Array, cache: LayerNormCache) -> Array:
        """d_y: (N, D). Returns d_x: (N, D)."""
        normal, spread = cache
        self.gain.grad += (d_y * normal).sum(axis=0)
        self.bias.grad += d_y.sum(axis=0)
        d_normal = d_y * self.gain.value
        # An entry of x reaches `normal` in three ways: directly, by the mean, and by the spread.
        by_the_mean = d_normal.mean(axis=1, keepdims=True)
        by_the_spread = normal * (d_normal * normal).mean(axis=1, keepdims=True)
        return (d_normal - by_the_mean - by_the_spread) / spread
