"""The linear layer, y = W x + b, applied to every row of x."""

from typing import NamedTuple

from minimtvc.backend import Array
from minimtvc.layers.parameter import Init, Layer
from minimtvc.layers.products import times
from minimtvc.layers.shares import Outer, Shares


class LinearCache(NamedTuple):
    x: Array


class Linear(Layer):
    """W is (out, in), as in the equations. Examples are rows, so `times(W, x)` is x @ W.T."""

    def __init__(self, input_size: int, output_size: int, init: Init, *, bias: bool = True) -> None:
        self.W = init(output_size, input_size)
        self.b = init(output_size) if bias else None

    def forward(self, x: Array) -> tuple[Array, LinearCache]:
        """x: (N, in). Returns y: (N, out)."""
        y = times(self.W.value, x)
        if self.b is not None:
            y += self.b.value
        return y, LinearCache(x)

    def backward(self, d_y: Array, cache: LinearCache) -> Array:
        """d_y: (N, out). Returns d_x: (N, in)."""
        self.add_weight_gradients(d_y, cache)
        return d_y @ self.W.value

    def add_weight_gradients(self, d_y: Array, cache: LinearCache) -> None:
        # All N rows used the same W and b, so both gradients are sums over the rows.
        self.W.grad += d_y.T @ cache.x
        if self.b is not None:
            self.b.grad += d_y.sum(axis=0)

    def step_backward(self, d_y: Array, cache: LinearCache) -> tuple[Array, Shares]:
        """`backward` for use inside a time loop: the weights' gradients are returned, not added."""
        shares: Shares = {self.W: Outer(d_y, cache.x)}
        if self.b is not None:
            shares[self.b] = d_y.sum(axis=0)
        return d_y @ self.W.value, shares
