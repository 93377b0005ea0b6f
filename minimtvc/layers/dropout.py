"""Dropout zeroes entries at random in training, so that no unit can rely on any other.

The survivors are scaled up, which keeps the mean. So in decoding it is simply left out.
"""

from typing import Any, NamedTuple

from minimtvc.backend import Array, array_module, as_array
from minimtvc.errors import InputError
from minimtvc.layers.parameter import Layer


class DropoutCache(NamedTuple):
    mask: Array  # 0 where dropped, 1 / (1 - rate) where kept


class Dropout(Layer):
    """A stream of masks: each `forward` draws the next. The same seed replays the stream."""

    def __init__(self, rate: float, seed: int = 0) -> None:
        if not 0 <= rate < 1:
            raise InputError(f"The dropout rate must be at least 0 and below 1, not {rate}.")
        self.rate = rate
        self.seed = seed
        self.generator: Any = None

    def forward(self, x: Array) -> tuple[Array, DropoutCache]:
        """x: any shape. Returns an array of that shape, equal to x on average."""
        if self.rate == 0:
            return x, DropoutCache(mask=1)
        x = as_array(x)
        self.generator = self.generator or array_module(x).random.default_rng(self.seed)
        kept = self.generator.random(x.shape) >= self.rate
        mask = kept.astype(x.dtype) / (1 - self.rate)
        return x * mask, DropoutCache(mask)

    @staticmethod
    def backward(d_y: Array, cache: DropoutCache) -> Array:
        """The gradient passes through the same mask, never a fresh one."""
        return d_y * cache.mask


NO_DROPOUT = Dropout(0)
