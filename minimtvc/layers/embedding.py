"""The embedding layer: a table with one learned row a token."""

from typing import NamedTuple

import numpy as np

from minimtvc.backend import Array, Indices, array_module
from minimtvc.errors import InputError
from minimtvc.layers.parameter import Init, Layer


class EmbeddingCache(NamedTuple):
    ids: Indices


def check_ids(ids: Indices, vocabulary_size: int) -> None:
    """Refuse a bad id. NumPy would wrap a negative one round in silence, and CuPy any."""
    outside = ids[(ids < 0) | (ids >= vocabulary_size)]
    if outside.size:
        raise InputError(
            f"Token id {outside[0]} is out of range: the vocabulary has ids 0 to "
            f"{vocabulary_size - 1}."
        )


class Embedding(Layer):
    def __init__(self, vocabulary_size: int, embedding_size: int, init: Init) -> None:
        self.W = init(vocabulary_size, embedding_size)

    def forward(self, ids: Indices) -> tuple[Array, EmbeddingCache]:
        """ids: any shape, on the host. Returns their rows: (*ids.shape, E)."""
        ids = np.asarray(ids)
        check_ids(ids, len(self.W.value))
        return self.W.value[ids], EmbeddingCache(ids)

    def backward(self, d_rows: Array, cache: EmbeddingCache) -> None:
        """d_rows: (*ids.shape, E). Ids are integers, so they have no gradient."""
        # A word that occurs twice shares its row. `grad[ids] += d_rows` would keep one
        # of the two gradients; `add.at` adds both.
        array_module(d_rows).add.at(self.W.grad, cache.ids, d_rows)
