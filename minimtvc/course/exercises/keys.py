"""Random inputs for the exercises, and the library's layers as their answer keys."""

from typing import Any

import numpy as np

from minimtvc import layers
from minimtvc.backend import Array, Indices
from minimtvc.gradcheck.catalogue import INIT_RANGE
from minimtvc.layers.attention import Memory


def holding(kind: Any, **weights: Array) -> Any:
    """A layer with these weights and no others."""
    layer = kind.__new__(kind)
    vars(layer).update({name: layers.Parameter(value) for name, value in weights.items()})
    return layer


def linear(W: Array, b: Array | None = None) -> Any:
    return holding(layers.Linear, W=W, b=np.zeros(len(W)) if b is None else b)


def lstm(W_x: Array, W_h: Array, b: Array) -> Any:
    layer = layers.LSTM(1, W_h.shape[1], layers.Init())
    layer.input, layer.cell = linear(W_x, b), holding(layers.LSTMCell, W_h=W_h)
    return layer


def memory(keys: Array, values: Array, lengths: Indices) -> Memory:
    return Memory(values, keys, np.arange(keys.shape[1]) < lengths[:, None])


def sizes(generator: np.random.Generator, count: int) -> list[int]:
    """Small sizes, all different, so that an axis mistaken for another cannot pass."""
    return [int(size) for size in 2 + generator.permutation(max(count, 4))[:count]]


def arrays(generator: np.random.Generator, **shapes: Any) -> dict[str, Array]:
    return {
        name: generator.uniform(-INIT_RANGE, INIT_RANGE, shape) for name, shape in shapes.items()
    }


def ragged(generator: np.random.Generator, steps: int, count: int) -> Indices:
    """Lengths in no order, with one that fills the steps and one that does not."""
    others = generator.integers(1, steps + 1, count - 2)
    return generator.permutation([steps, int(generator.integers(1, steps)), *others])
