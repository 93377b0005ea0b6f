"""Batches of sequences of different lengths, and how they share one time loop.

Sort the sequences longest first, and those still running at step t are the first few.
Packing keeps only their rows, step after step:

    padded (T, B)         packed (N,)
    a0  b0  c0            b0 c0 a0 | b1 c1 | b2
    .   b1  c1
    .   b2  .

Here the sorted `order` is b, c, a, and so the `place` of a is 2. Each packed row has a `time`
(0 0 0 1 1 2) and a `sequence` (b c a b c b).

The usual alternative is to keep the padding's rows, which `tight=False` does. That costs more,
and needs the mask `is_real`, which tells attention and the losses to leave those rows out.
"""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from minimtvc.backend import Array, Indices, array_module
from minimtvc.errors import InputError


class Packing:
    """Which packed row holds which step of which sequence."""

    def __init__(self, lengths: ArrayLike, *, tight: bool = True) -> None:
        self.lengths = np.asarray(lengths)
        if self.lengths.ndim != 1 or self.lengths.dtype.kind != "i" or self.lengths.min() < 1:
            raise InputError(f"Lengths must be a list of whole numbers from 1 up, not {lengths!r}.")
        # order[place] is the sequence at that place of the sorted batch; `place` undoes it.
        self.order = np.argsort(-self.lengths, kind="stable")
        self.place = np.argsort(self.order)

        running = np.arange(self.lengths.max())[:, None] < self.lengths[self.order]  # (T, B)
        live = running if tight else np.ones_like(running)
        starts = np.concatenate([[0], np.cumsum(live.sum(axis=1))])
        self.steps = [slice(int(starts[t]), int(starts[t + 1])) for t in range(len(live))]

        # One entry for each packed row:
        self.time, column = np.nonzero(live)
        self.sequence = self.order[column]
        self.is_real = running[self.time, column]
        mirrored_time = np.where(
            self.is_real, self.lengths[self.sequence] - 1 - self.time, self.time
        )
        # rows[reverse] turns each sequence round within its own length. Twice restores it.
        self.reverse = starts[mirrored_time] + column
        # rows[last] is each sequence's last real step, in batch order.
        self.last = starts[self.lengths - 1] + self.place

    def pack(self, padded: Array) -> Array:
        """(T, B, ...) to (N, ...). Its backward pass is `unpack`."""
        rows = padded[self.time, self.sequence]
        rows[np.flatnonzero(~self.is_real)] = 0
        return rows

    def unpack(self, rows: Array) -> Array:
        """(N, ...) to (T, B, ...), with zeros as padding. Its backward pass is `pack`."""
        shape = (len(self.steps), len(self.lengths), *rows.shape[1:])
        padded = array_module(rows).zeros(shape, rows.dtype)
        padded[self.time, self.sequence] = rows
        padded[self.time[~self.is_real], self.sequence[~self.is_real]] = 0
        return padded


class Sequences(NamedTuple):
    """A padded batch of clips or of sentences."""

    values: Array  # frames (T, B, F) or word ids (T, B); what lies past a length is never read
    lengths: Indices  # (B,)

    @classmethod
    def of(cls, sequences: Iterable[ArrayLike]) -> Self:
        """Pad sequences with zeros to one length, and stack them time first."""
        arrays = [np.asarray(sequence) for sequence in sequences]
        lengths = np.array([len(array) for array in arrays])
        shape = (lengths.max(), len(arrays), *arrays[0].shape[1:])
        values = np.zeros(shape, np.result_type(*{array.dtype for array in arrays}))
        for column, array in enumerate(arrays):
            values[: len(array), column] = array
        return cls(values, lengths)

    def packing(self) -> Packing:
        return Packing(self.lengths)


class Pairs(NamedTuple):
    """A training batch: what the encoder reads, and what the decoder should make of it."""

    source: Sequences
    target: Sequences
