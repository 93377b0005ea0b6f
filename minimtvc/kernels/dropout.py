"""Dropout's random numbers on a GPU. CuPy's generator sets up thousands of states when made."""

from typing import Any

import numpy as np

from minimtvc.backend import Array, array_module
from minimtvc.kernels.fusing import Elementwise
from minimtvc.layers import Dropout, Layer, Parameter

# SplitMix64 (Steele et al., 2014): entry i is a hash of the seed, the draw and i, with no state.
UNIFORM = Elementwise(
    "uniform",
    "uint64 seed, uint64 draw",
    "float32 u",
    """
    auto mixed = [](unsigned long long z, unsigned long long count) {
        z += count * 0x9E3779B97F4A7C15ULL;
        z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL;
        z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL;
        return z ^ (z >> 31);
    };
    u = (mixed(mixed(seed, draw), i + 1) >> 40) / 16777216.0f;
    """,
)


class HashedDropout(Dropout):
    """It is its own generator. A recording's seed is an array, which is read at each replay."""

    def __init__(self, rate: float, seed: Any, xp: Any) -> None:
        super().__init__(rate, seed)
        self.generator, self.xp, self.draws = self, xp, 0

    def random(self, shape: tuple[int, ...]) -> Array:
        self.draws += 1
        return UNIFORM(self.seed, np.uint64(self.draws), self.xp.empty(shape, np.float32))


class HashedMasks(Layer):
    """A task graph, whose masks follow from the seed of the `Dropout` that it is given."""

    def __init__(self, graph: Any) -> None:
        self.graph = graph
        self.xp = array_module(next(iter(graph.parameters().values())).value)

    def forward(self, batch: Any, dropout: Dropout) -> Any:
        hashed = HashedDropout(dropout.rate, np.uint64(dropout.seed), self.xp)
        return self.graph.forward(batch, hashed)

    def backward(self, d_loss: Array, cache: Any) -> None:
        self.graph.backward(d_loss, cache)

    def parameters(self) -> dict[str, Parameter]:
        return dict(self.graph.parameters())
