"""A batch of sequences of different lengths, as the models take it."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from minimtvc.backend import Array, Indices


class Sequences(NamedTuple):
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


class Pairs(NamedTuple):
    """A training batch: what the encoder reads, and what the decoder should make of it."""

    source: Sequences
    target: Sequences


class Grouped(NamedTuple):
    """A batch in which a source has several targets, and is encoded once for them all."""

    source: Sequences
    target: Sequences
    owners: Indices  # each target's source
