"""A task, as the trainer sees it: a graph, its examples and its share of the updates."""

import functools
import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from minimtvc.backend import Indices
from minimtvc.errors import InputError
from minimtvc.models.multitask import Graph
from minimtvc.seeds import derive_seed


class Examples(Protocol):
    """Numbered examples, from which any batch can be made."""

    def __len__(self) -> int: ...
    def batch(self, indices: Indices, /) -> Any: ...


@dataclass(frozen=True)
class Task:
    name: str
    graph: Graph
    examples: Examples
    block: int = 1  # the mixing ratio: how many mini-batches in a row are this task's

    def __post_init__(self) -> None:
        if self.block < 1 or len(self.examples) < 1:
            raise InputError(f"Task {self.name!r} needs examples, and a block of at least 1.")

    def batches_per_epoch(self, batch_size: int) -> int:
        return math.ceil(len(self.examples) / batch_size)

    def batch(self, update: int, batch_size: int, seed: int) -> Any:
        """The batch of this task's update number `update`, counted from 0."""
        epoch, place = divmod(update, self.batches_per_epoch(batch_size))
        order = _shuffled(len(self.examples), derive_seed(seed, self.name, "epoch", epoch))
        return self.examples.batch(order[place * batch_size : (place + 1) * batch_size])


@functools.lru_cache(maxsize=8)
def _shuffled(count: int, seed: int) -> Indices:
    return np.random.default_rng(seed).permutation(count)
