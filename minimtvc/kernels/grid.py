"""A batch on the GPU, laid out so that the calls of a step depend only on its padded shape."""

import functools
from collections.abc import Sequence

from minimtvc.backend import Array, Indices, array_module
from minimtvc.kernels.twin import Elementwise, may_fuse
from minimtvc.layers import Packing
from minimtvc.layers.packing import Sequences

JOINED_AT_ONCE = 16  # arrays; a kernel's arguments must fit in 4 KB


class Grid(Packing):
    """Every step keeps all B rows, in batch order. The device works out the index arrays."""

    def __init__(self, lengths: Indices, steps: int) -> None:
        xp, B = array_module(lengths), len(lengths)
        self.lengths = lengths
        self.order = self.place = xp.arange(B)
        self.steps = [slice(t * B, (t + 1) * B) for t in range(steps)]
        rows = xp.arange(steps * B)
        self.time, self.sequence = rows // B, rows % B
        mirrored_time = lengths[self.sequence] - 1 - self.time
        self.is_real = mirrored_time >= 0
        self.reverse = xp.where(self.is_real, mirrored_time * B + self.sequence, rows)
        self.last = (lengths - 1) * B + self.place

    def pack(self, padded: Array) -> Array:
        return self._masked(padded.reshape(-1, *padded.shape[2:]))

    def unpack(self, rows: Array) -> Array:
        return self._masked(rows).reshape(len(self.steps), -1, *rows.shape[1:])

    def _masked(self, rows: Array) -> Array:
        is_real = self.is_real.reshape(-1, *[1] * (rows.ndim - 1))
        return array_module(rows).where(is_real, rows, rows.dtype.type(0))


class GridSequences(Sequences):
    def packing(self) -> Packing:
        return Grid(self.lengths, len(self.values))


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
