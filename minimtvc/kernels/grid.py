"""A batch on the GPU, laid out so that the calls of a step depend only on its padded shape."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from minimtvc.backend import Array, array_module
from minimtvc.kernels.twin import Elementwise, may_fuse
from minimtvc.layers import Packing
from minimtvc.layers.linear import check_ids
from minimtvc.layers.packing import Pairs, Sequences
from minimtvc.models.predictor import Predictor
from minimtvc.models.seq2seq import Seq2Seq

JOINED_AT_ONCE = 16  # arrays; a kernel's arguments must fit in 4 KB


class Grid(Packing):
    """Every step keeps all B rows, and the index arrays are on the device."""

    def __init__(self, lengths: Array, cupy: Any) -> None:
        super().__init__(lengths, tight=False)
        for name in ("order", "place", "time", "sequence", "is_real", "reverse", "last"):
            setattr(self, name, cupy.asarray(getattr(self, name)))

    def pack(self, padded: Array) -> Array:
        return self._masked(padded[self.time, self.sequence])

    def unpack(self, rows: Array) -> Array:
        return self._masked(rows).reshape(len(self.steps), -1, *rows.shape[1:])[:, self.place]

    def _masked(self, rows: Array) -> Array:
        is_real = self.is_real.reshape(-1, *[1] * (rows.ndim - 1))
        return array_module(rows).where(is_real, rows, rows.dtype.type(0))


class GridSequences(Sequences):
    grid: Grid

    def packing(self) -> Packing:
        return self.grid


def on_device(batch: Any, graph: Any) -> Any:
    """Upload a batch of a built-in task, with its layout. Any other batch stays as it is."""
    if type(graph) not in (Seq2Seq, Predictor) or type(batch) is not Pairs:
        return batch
    cupy = array_module(graph.encoder.embedding.W.value)
    if cupy is np:
        return batch
    if type(graph) is Seq2Seq:  # ids are checked now, while that needs no wait for the device
        check_ids(batch.target.values, len(graph.decoder.embedding.W.value))
        if type(batch.source) is Sequences and batch.source.values.ndim == 2:
            check_ids(batch.source.values, len(graph.encoder.embedding.W.value))
    return _uploaded(batch, cupy)


def _uploaded(part: Any, cupy: Any) -> Any:
    if isinstance(part, Sequences):
        values = cupy.asarray(part.values[: part.lengths.max()])
        uploaded = GridSequences(values, cupy.asarray(part.lengths))
        uploaded.grid = Grid(part.lengths, cupy)
        return uploaded
    if isinstance(part, tuple):
        return type(part)(*(_uploaded(inner, cupy) for inner in part))
    return cupy.asarray(part)


def is_even_run(arrays: Sequence[Array]) -> bool:
    """Are these the like-shaped arrays of more steps than CuPy joins without an upload?"""
    first = arrays[0]
    is_long = len(arrays) > 8 and may_fuse(first)
    return is_long and all((own.shape, own.dtype) == (first.shape, first.dtype) for own in arrays)


def join_rows(arrays: Sequence[Array]) -> Array:
    first = arrays[0]
    joined = array_module(first).empty((len(arrays), *first.shape), first.dtype)
    for start in range(0, len(arrays), JOINED_AT_ONCE):
        some = arrays[start : start + JOINED_AT_ONCE]
        copying_kernel(len(some))(*some, *(joined[start + k] for k in range(len(some))))
    return joined.reshape(len(arrays) * len(first), *first.shape[1:])


@functools.cache
def copying_kernel(count: int) -> Elementwise:
    inputs, outputs = (", ".join(f"T {name}{k}" for k in range(count)) for name in "xy")
    return Elementwise(
        f"copy_{count}", inputs, outputs, "".join(f"y{k} = x{k};" for k in range(count))
    )
