"""The linear layer, and the embedding: a linear layer whose input is a one-hot vector."""

from typing import NamedTuple

from minimtvc.backend import Array, Indices, array_module, as_array
from minimtvc.errors import InputError
from minimtvc.layers.parameter import Init, Layer
from minimtvc.layers.shares import Outer, Shares


class LinearCache(NamedTuple):
    x: Array


class Linear(Layer):
    """y = W x + b, for every row of x."""

    def __init__(self, input_size: int, output_size: int, init: Init, *, bias: bool = True) -> None:
        self.W = init(output_size, input_size)
        self.b = init(output_size) if bias else None

    def forward(self, x: Array) -> tuple[Array, LinearCache]:
        """x: (N, in). Returns y: (N, out)."""
        x = as_array(x)
        y = x @ self.W.value.T
        if self.b is not None:
            y += self.b.value
        return y, LinearCache(x)

    def backward(self, d_y: Array, cache: LinearCache) -> Array:
        """d_y: (N, out). Returns d_x: (N, in)."""
        d_y = as_array(d_y)
        self.add_weight_gradients(d_y, cache)
        return d_y @ self.W.value

    def add_weight_gradients(self, d_y: Array, cache: LinearCache) -> None:
        # All N rows used the same W and b, so both gradients are sums over the rows.
        self.W.grad += d_y.T @ cache.x
        if self.b is not None:
            self.b.grad += d_y.sum(axis=0)

    def step_backward(self, d_y: Array, cache: LinearCache) -> tuple[Array, Shares]:
        """`backward` for use inside a time loop: the weights' gradients are returned, not added."""
        shares = Shares((self.W, Outer(d_y, cache.x)))
        if self.b is not None:
            shares += Shares((self.b, d_y.sum(axis=0)))
        return d_y @ self.W.value, shares


class EmbeddingCache(NamedTuple):
    ids: Indices


def check_ids(ids: Indices, vocabulary_size: int) -> None:
    """Refuse a bad id, which as an index could wrap round to another word in silence."""
    outside = ids[(ids < 0) | (ids >= vocabulary_size)]
    if outside.size:
        raise InputError(
            f"Token id {outside[0]} is out of range: the vocabulary has ids 0 to "
            f"{vocabulary_size - 1}."
        )


class Embedding(Layer):
    """A table with one learned row for each word."""

    def __init__(self, vocabulary_size: int, embedding_size: int, init: Init) -> None:
        self.W = init(vocabulary_size, embedding_size)

    def forward(self, ids: Indices) -> tuple[Array, EmbeddingCache]:
        """ids: any shape. Returns their rows: (*ids.shape, E)."""
        ids = as_array(ids)
        check_ids(ids, len(self.W.value))
        return self.W.value[ids], EmbeddingCache(ids)

    def backward(self, d_rows: Array, cache: EmbeddingCache) -> None:
        """d_rows: (*ids.shape, E). Ids are integers, so they have no gradient."""
        # A word that occurs twice shares its row. `grad[ids] += d_rows` would keep one
        # of the two gradients; `add.at` adds both.
        array_module(d_rows).add.at(self.W.grad, cache.ids, d_rows)
