"""A task graph whose passes are recorded once for each shape of batch, and then replayed."""

import copy
import math
from typing import Any, NamedTuple

import numpy as np

from minimtvc.backend import Array, Indices
from minimtvc.kernels.dropout import HashedDropout, HashedMasks
from minimtvc.kernels.grid import GridSequences
from minimtvc.kernels.recorder import Recorder
from minimtvc.layers import Dropout, Embedding, Parameter
from minimtvc.layers.linear import EmbeddingCache, check_ids
from minimtvc.layers.packing import Pairs, Sequences

ROUNDING = 2  # lengths go up to a multiple of this, which leaves a quarter as many shapes
MOST_SHAPES = 256  # each recording holds memory, so further shapes run call by call


class Recording(NamedTuple):
    forward: Any
    backward: Any


class _Lookup(Embedding):
    """The plain layer would read its ids back to check them. `Replayed` checks them first."""

    def __init__(self, W: Parameter) -> None:
        self.W = W

    def forward(self, ids: Indices) -> tuple[Array, EmbeddingCache]:
        return self.W.value[ids], EmbeddingCache(ids)


class Replayed(HashedMasks):
    """Recordings share their memory, so each `backward` must directly follow its `forward`."""

    def __init__(self, graph: Any, recorder: Recorder) -> None:
        super().__init__(graph)
        self.recorder, self.shapes = recorder, 0
        self.weights = list(graph.parameters().values())
        self.seed, self.loss = self.xp.empty((), np.uint64), self.xp.empty((), float)
        self.d_loss = self.xp.empty((), self.weights[0].value.dtype)

    def forward(self, batch: Pairs, dropout: Dropout) -> Any:
        if not self.recorder.has_given_up:
            _check_ids(batch, self.graph)
            recording, failure = None, None
            try:
                recording = self._recording(batch, dropout)
            except Exception as error:  # such as too little memory, which must not stop a run
                failure = str(error).partition("\n")[0].rstrip(".")
            if failure is not None:  # only now has the exception let go of the arrays
                self.recorder.give_up(failure)
            elif recording and not self.recorder.has_given_up:
                recording.forward.launch()
                if math.isfinite(loss := float(self.loss)):  # if not, a cache will show why
                    return loss, recording
        return super().forward(batch, dropout)

    def backward(self, d_loss: Array, cache: Any) -> None:
        if not isinstance(cache, Recording):
            return super().backward(d_loss, cache)
        self.d_loss.fill(d_loss)
        cache.backward.launch()

    def _recording(self, batch: Pairs, dropout: Dropout) -> Recording | None:
        """Upload the batch, and return the recording that reads it."""
        self.seed.fill(dropout.seed)
        inputs: list[Array] = []
        staged, held = self._stage(batch, inputs), self.recorder.held
        key = (self, dropout.rate, *map(id, inputs))
        if key not in held and self.shapes < MOST_SHAPES:
            self.shapes += 1
            held[key] = self._record(batch, staged, inputs, dropout.rate)
        return held.get(key)

    def _record(self, batch: Pairs, staged: Pairs, inputs: list[Array], rate: float) -> Recording:
        graph, recorder = self._recordable_graph(), self.recorder

        def forward() -> Any:
            self.loss[...], cache = graph.forward(
                staged, HashedDropout(rate, self.seed, recorder.xp)
            )
            return cache

        def figures(*passes: Any) -> Array:
            self.zero_grad()
            for run in passes:
                run()
            lengths = [(weight.grad**2).sum() ** 0.5 for weight in self.weights]
            return np.array([float(figure) for figure in (self.loss, *lengths)])

        self.d_loss.fill(1)
        gradients = [weight.grad.get() for weight in self.weights]
        try:
            with recorder.workplace():  # call by call at first, since that compiles the kernels
                expected = figures(lambda: graph.backward(self.d_loss, forward()))
            for array in inputs:  # a frozen input would look right on the batch that was recorded
                array.fill(1)
            forward_pass, cache = recorder.record(forward)
            backward_pass, _ = recorder.record(lambda: graph.backward(self.d_loss, cache))
            self._stage(batch, [])
            with recorder.workplace():
                found = figures(forward_pass.launch, backward_pass.launch)
        finally:
            for weight, gradient in zip(self.weights, gradients, strict=True):
                weight.grad.set(gradient)
        # Rounding may differ, since the embedding's gradient is added atomically.
        if not np.allclose(found, expected, 1e-3, 1e-6 * expected[1:].max(), equal_nan=True):
            raise ValueError("a replay gave other gradients")
        return Recording(forward_pass, backward_pass)

    def _recordable_graph(self) -> Any:
        """A copy of the graph that holds the same memory, as arrays that can be recorded."""
        copies: dict[int, Any] = {}
        for weight in self.weights:
            copies[id(weight.value)] = self.recorder.xp.asarray(weight.value)
            copies[id(weight.grad)] = weight.grad
        if statistics := getattr(self.graph.encoder.embedding, "statistics", None):
            copies[id(statistics)] = statistics
        graph = copy.deepcopy(self.graph, copies)
        for reader in _readers(graph):
            if isinstance(reader.embedding, Embedding):
                reader.embedding = _Lookup(reader.embedding.W)
        return graph

    def _stage(self, part: Any, inputs: list[Array]) -> Any:
        """Copy a batch into the arrays that are kept for its shape, and list them in `inputs`."""
        if isinstance(part, Sequences):
            longest = int(part.lengths.max())
            values = self._upload(part.values[:longest], longest + -longest % ROUNDING, inputs)
            return GridSequences(values, self._stage(part.lengths, inputs))
        if isinstance(part, tuple):
            return type(part)(*(self._stage(inner, inputs) for inner in part))
        return self._upload(part, len(part), inputs)

    def _upload(self, array: Array, rows: int, inputs: list[Array]) -> Array:
        held, key = self.recorder.held, (len(inputs), (rows, *array.shape[1:]), array.dtype)
        if key not in held:
            held[key] = self.recorder.xp.zeros(*key[1:])
        held[key][: len(array)].set(array)
        inputs.append(held[key])
        return held[key]


def _readers(graph: Any) -> tuple[Any, Any]:
    """The parts that embed a batch's source and its target."""
    return graph.encoder, getattr(graph, "decoder", graph)


def _check_ids(batch: Pairs, graph: Any) -> None:
    for part, reader in zip(batch, _readers(graph), strict=True):
        if isinstance(reader.embedding, Embedding):
            is_real = np.arange(len(part.values))[:, None] < part.lengths
            check_ids(part.values[is_real], len(reader.embedding.W.value))
