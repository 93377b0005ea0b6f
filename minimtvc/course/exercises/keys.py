"""The library's layers holding given arrays as their weights, to serve as answer keys."""

from typing import Any

import numpy as np

from minimtvc import layers
from minimtvc.backend import Array, Indices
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
