"""A batch on the GPU, laid out so that the calls of a step depend only on its padded shape."""

from minimtvc.backend import Array, Indices, array_module
from minimtvc.layers import Packing
from minimtvc.layers.packing import Sequences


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
