"""Adam makes a dozen passes over its arrays. A CPU does them in its cache, and a GPU in one."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from minimtvc.backend import Array
from minimtvc.kernels.cpu import thread_count
from minimtvc.kernels.fusing import Elementwise
from minimtvc.layers import Parameter
from minimtvc.training import Adam


class BlockedAdam(Adam):
    """The plain update, on blocks that stay in the cache. Threads share a weight's blocks."""

    def __init__(
        self, parameters: Mapping[str, Parameter], learning_rate: float = 1e-3, block: int = 2**16
    ) -> None:
        super().__init__(parameters, learning_rate)
        self.block = block
        self.threads = ThreadPoolExecutor(thread_count())

    def update(self, value: Array, grad: Array, /, *buffers: Array) -> None:
        plain, arrays = super().update, [np.asarray(array) for array in (value, grad, *buffers)]
        if value.size <= self.block:
            return plain(*arrays)
        rows = max(1, self.block * len(value) // value.size)
        blocks = [[a[first : first + rows] for a in arrays] for first in range(0, len(value), rows)]
        list(self.threads.map(lambda block: plain(*block), blocks))


UPDATE = Elementwise(
    "adam_update",
    "T grad, T mean_rate, T square_rate, T step_size, T floor_of_spread",
    "T value, T mean, T square",
    """
    mean += mean_rate * (grad - mean);
    square += square_rate * (grad * grad - square);
    value -= step_size * mean / (sqrt(square) + floor_of_spread);
    """,
)


class FusedAdam(Adam):
    def update(self, value: Array, grad: Array, /, *buffers: Array) -> None:
        beta1, beta2, epsilon = 0.9, 0.999, 1e-8
        root = (1 - beta2**self.updates) ** 0.5
        step_size = self.learning_rate * root / (1 - beta1**self.updates)
        scalars = (1 - beta1, 1 - beta2, step_size, epsilon * root)
        UPDATE(grad, *map(value.dtype.type, scalars), value, *buffers)
