"""Alternating training: each task in turn gets a block of mini-batches.

Section and equation numbers, here and in the models, are those of Pasunuru and Bansal,
"Multi-Task Video Captioning with Video and Entailment Generation" (2017). This is its 3.5.

A task is a graph and its examples. For captioning the graph is `Seq2Seq` (models/seq2seq.py), and
an example is a clip with one of its captions. `Descriptions` makes a batch of them: a `Pairs` of
padded frames (S, B, F) and padded word ids (T, B). A graph's `forward` returns the loss and a
cache: the values that its `backward` will need.

All that the trainer does follows from the seed and from how many updates each task has had,
which is why a run can resume exactly.
"""

import functools
import math
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from minimtvc.backend import Array, Indices
from minimtvc.divergence import diverged
from minimtvc.errors import InputError
from minimtvc.layers import Dropout, Parameter
from minimtvc.models.multitask import Graph
from minimtvc.seeds import derive_seed
from minimtvc.training.adam import Adam, OptimizerType, clip_gradients, global_norm
from minimtvc.training.averaging import WeightAverage
from minimtvc.training.schedule import Schedule


class Examples(Protocol):
    """Numbered examples, from which any batch can be made."""

    def __len__(self) -> int: ...
    def batch(self, indices: Indices, /) -> Any: ...


@dataclass(frozen=True)
class Task:
    """A graph, its examples, and its share of the updates."""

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
        """The batch of this task's update number `update`, counted from 0.

        An epoch is one pass over all the examples, and each has its own random order.
        """
        epoch, place = divmod(update, self.batches_per_epoch(batch_size))
        order = _shuffled(len(self.examples), derive_seed(seed, self.name, "epoch", epoch))
        return self.examples.batch(order[place * batch_size : (place + 1) * batch_size])


@functools.lru_cache(maxsize=8)
def _shuffled(count: int, seed: int) -> Indices:
    return np.random.default_rng(seed).permutation(count)


def backpropagate(
    graph: Graph, batch: Any, dropout: Dropout, parameters: Collection[Parameter]
) -> tuple[Array, Array, Any]:
    """Give every weight its gradient. Returns the loss, the gradients' norm and the cache."""
    graph.zero_grad()
    loss, cache = graph.forward(batch, dropout)
    graph.backward(1.0, cache)  # dLoss/dLoss = 1
    return loss, global_norm(parameters), cache


class Update(NamedTuple):
    task: str
    step: int  # how many updates this task has had, this one included
    loss: float
    grad_norm: float  # before clipping
    seconds: float


class Trainer:
    """The first task is the primary one. Its block comes last in each cycle."""

    def __init__(
        self,
        tasks: Sequence[Task],
        *,
        learning_rate: float = 1e-3,
        batch_size: int = 32,
        dropout: float = 0.0,
        clip_norm: float = 10.0,
        seed: int = 0,
        optimizer: OptimizerType = Adam,
        schedule: Schedule | None = None,
        average_decay: float = 0.0,
    ) -> None:
        if not tasks or len({task.name for task in tasks}) < len(tasks):
            raise InputError("A trainer needs at least one task, and no two of the same name.")
        self.primary, *self.auxiliary = self.tasks = list(tasks)
        self.batch_size = batch_size
        self.dropout = dropout
        self.clip_norm = clip_norm
        self.seed = seed
        self.learning_rate = learning_rate
        self.schedule = schedule
        # Each task has its own Adam. A shared one would let the task with the largest gradients set
        # everyone's step size; this way only the mixing ratio weights the tasks.
        self.optimizers = {
            task.name: optimizer(task.graph.parameters(), learning_rate) for task in tasks
        }
        weights = (weight for task in tasks for weight in task.graph.parameters().values())
        self.average = WeightAverage(weights if average_decay else (), average_decay)

    @property
    def steps(self) -> int:
        """How many updates the primary task has had."""
        return self.optimizers[self.primary.name].updates

    def next_task(self) -> Task:
        cycle = self.steps // self.primary.block + 1
        for task in self.auxiliary:
            if self.optimizers[task.name].updates < cycle * task.block:
                return task
        return self.primary

    def update(self, task: Task | None = None) -> Update:
        """Train on one mini-batch, of the task whose turn it is unless one is given."""
        started = time.perf_counter()
        task = task or self.next_task()
        optimizer = self.optimizers[task.name]
        parameters = optimizer.parameters.values()
        batch = task.batch(optimizer.updates, self.batch_size, self.seed)
        dropout = Dropout(
            self.dropout, derive_seed(self.seed, task.name, "dropout", optimizer.updates)
        )

        # Forward, backward, and then the optimiser's step. The rest is bookkeeping.
        with np.errstate(over="ignore", invalid="ignore"):  # reported below, by name
            loss, norm, cache = backpropagate(task.graph, batch, dropout, parameters)
        loss, norm = float(loss), float(norm)
        if not math.isfinite(loss + norm):
            raise diverged(task.name, optimizer.updates + 1, optimizer.parameters, cache, loss)
        clip_gradients(parameters, norm, self.clip_norm)
        if self.schedule is not None:
            optimizer.learning_rate = self.learning_rate * self.schedule(self.steps)
        optimizer.step()
        if task is self.primary:
            self.average.update(self.steps)
        return Update(task.name, optimizer.updates, loss, norm, time.perf_counter() - started)

    def run(self, steps: int) -> list[Update]:
        """Go on until the primary task has had `steps` more updates."""
        goal, updates = self.steps + steps, []
        while self.steps < goal:
            updates.append(self.update())
        return updates
