"""`backpropagate` on a GPU: recorded once for each shape of batch, and from then on replayed."""

import functools
import logging
import math
import os
from collections import Counter
from collections.abc import Collection
from contextvars import ContextVar, copy_context
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from minimtvc.backend import Array, array_module, to_host
from minimtvc.kernels import recordable
from minimtvc.kernels.directions import in_two_lanes
from minimtvc.kernels.grid import GridSequences
from minimtvc.kernels.recorder import Recorder
from minimtvc.kernels.twin import may_fuse
from minimtvc.layers import Dropout, Embedding, Parameter
from minimtvc.layers.linear import check_ids
from minimtvc.layers.packing import Pairs, Sequences
from minimtvc.models.predictor import Predictor
from minimtvc.models.seq2seq import Seq2Seq
from minimtvc.seeds import derive_seed
from minimtvc.speed.standin import Function
from minimtvc.training import adam

SWITCH = "MINIMTVC_REPLAY"
ROUNDING = 2  # lengths go up to a multiple of this, which leaves a quarter as many shapes
MOST_SHAPES = 256  # each recording holds memory, so further shapes run call by call
# The first batch of a shape compiles its kernels, which cannot be recorded. The second is recorded.
# The third runs both ways, since a frozen input would look right on the batch that was recorded.
RECORDED_AT, TRIED_AT = 2, 3


class Replays:
    """One graph's recordings, and the arrays on the device through which a batch enters them."""

    def __init__(self, cupy: Any, fixed: list[Any]) -> None:
        self.cupy = cupy
        self.fixed = fixed  # holding the weights' arrays keeps their addresses valid
        self.room = MOST_SHAPES
        self.meetings = Counter[tuple[Any, ...]]()
        self.recorder: Recorder | None = None
        self.recordings: dict[tuple[Any, ...], Any] = {}
        self.inputs: dict[tuple[Any, ...], Array] = {}
        self.seed = cupy.empty((), np.uint64)
        self.loss_and_norm = cupy.empty(2, float)

    def run(
        self, backpropagate: Function, graph: Any, batch: Pairs, dropout: Dropout, parameters: Any
    ) -> Any:
        def step(graph: Any) -> Any:
            return backpropagate(graph, staged, Dropout(dropout.rate, self.seed), parameters)

        layout: list[Any] = []
        staged, shape = self._stage(batch, layout), tuple(layout)
        _USES[dropout] = _USES.get(dropout, 0) + 1  # used again, it must give other masks
        self.seed.fill(derive_seed(dropout.seed, _USES[dropout]))

        self.meetings[shape] += 1
        if shape in self.recordings:
            self.recordings[shape].launch()
            loss, norm = to_host(self.loss_and_norm)
            if self.meetings[shape] == TRIED_AT:
                replayed = _figures(loss, parameters)
                result = step(graph)
                self._try(replayed, _figures(result[0], parameters))
                return result
            if math.isfinite(loss + norm):  # if not, only a cache can show where the NaN arose
                return loss, norm, None
        elif self.meetings[shape] == RECORDED_AT and len(self.recordings) < self.room:
            self._record(step, graph, shape)
        return step(graph)

    def _record(self, step: Function, graph: Any, shape: tuple[Any, ...]) -> None:
        def work() -> None:
            loss, norm, _ = step(in_two_lanes(graph, recorder))
            self.loss_and_norm[0], self.loss_and_norm[1] = loss, norm

        try:
            recorder = self.recorder = self.recorder or Recorder(self.cupy)
            self.recordings[shape] = recorder.record(work)
        except Exception as error:  # such as too little memory, which must not stop a run
            self._give_up(f"recording failed: {str(error).partition(chr(10))[0]}")

    def _try(self, replayed: Array, expected: Array) -> None:
        # Wide enough for TF32, whose products round differently in CuPy and in a recording.
        close = np.isclose(replayed, expected, rtol=1e-2, atol=1e-6 * expected[1:].max())
        if np.isfinite(expected).all() and not close.all():
            self._give_up("a replay gave other gradients")

    def _give_up(self, reason: str) -> None:
        self.room, self.recorder, self.recordings = 0, None, {}
        _say_once(reason)

    def _stage(self, part: Any, shape: list[Any]) -> Any:
        """Copy a batch into the arrays that are kept for its shape, and note that in `shape`."""
        if isinstance(part, Sequences):
            longest = int(part.lengths.max())
            values = self._upload(part.values[:longest], longest + -longest % ROUNDING, shape)
            return GridSequences(values, self._stage(part.lengths, shape))
        if isinstance(part, tuple):
            return type(part)(*(self._stage(inner, shape) for inner in part))
        return self._upload(part, len(part), shape)

    def _upload(self, array: Array, rows: int, shape: list[Any]) -> Array:
        shape.append(key := (len(shape), (rows, *array.shape[1:]), array.dtype))
        if key not in self.inputs:
            self.inputs[key] = self.cupy.zeros(*key[1:])
        self.inputs[key][: len(array)].set(array)
        return self.inputs[key]


def _figures(loss: Array, parameters: Collection[Parameter]) -> Array:
    """The loss, and the length of each weight's gradient."""
    return np.array([float(loss), *(float(adam.global_norm([own])) for own in parameters)])


REPLAYS: WeakKeyDictionary[Any, Replays] = WeakKeyDictionary()  # by graph
_USES: WeakKeyDictionary[Dropout, int] = WeakKeyDictionary()
IDS_ARE_CHECKED = ContextVar("ids_are_checked", default=False)


def is_built_in(graph: Any) -> bool:
    return type(graph) in (Seq2Seq, Predictor) and os.environ.get(SWITCH) != "0"


def replaying(backpropagate: Function) -> Function:
    def fast(graph: Any, batch: Any, dropout: Dropout, parameters: Collection[Parameter]) -> Any:
        weight = next(iter(parameters)).value
        if not may_fuse(weight):
            return backpropagate(graph, batch, dropout, parameters)
        fixed = [*recordable.makeup(graph), *parameters, type(dropout), dropout.rate]
        if obstacle := recordable.graph_obstacle(fixed) or recordable.batch_obstacle(batch):
            _say_once(obstacle)
            return backpropagate(graph, batch, dropout, parameters)
        if graph not in REPLAYS or [*map(id, REPLAYS[graph].fixed)] != [*map(id, fixed)]:
            REPLAYS[graph] = Replays(array_module(weight), fixed)

        context = copy_context()
        context.run(_check_ids, batch, graph)
        return context.run(REPLAYS[graph].run, backpropagate, graph, batch, dropout, parameters)

    return fast


def _check_ids(batch: Pairs, graph: Any) -> None:
    """On the host, since the layers' own check would have to wait for the device."""
    for part, reader in zip(batch, (graph.encoder, getattr(graph, "decoder", graph)), strict=True):
        if type(reader.embedding) is Embedding:
            is_real = np.arange(len(part.values))[:, None] < part.lengths
            check_ids(part.values[is_real], len(reader.embedding.W.value))
    IDS_ARE_CHECKED.set(True)


@functools.cache
def _say_once(reason: str) -> None:
    logging.getLogger(__name__).warning("Updates run call by call, which is slower: %s.", reason)
