"""Encoding a clip once for several captions. Used several times, its gradients add."""

from typing import NamedTuple

import numpy as np

from minimtvc.backend import Array, Indices, array_module
from minimtvc.layers import Packing
from minimtvc.layers.cell import State, take
from minimtvc.models.encoder import Encoding


class RepeatCache(NamedTuple):
    encoding: Encoding
    rows: Indices  # the packed row that each new one copies
    owners: Indices


def repeat(encoding: Encoding, owners: Indices) -> tuple[Encoding, RepeatCache]:
    """The encoding of a batch whose sequence b is the given sequence owners[b]."""
    old = encoding.packing
    new = Packing.for_device(old.lengths[owners], array_module(encoding.outputs))
    rows = old.unpack(np.arange(len(old.time)))[new.time, owners[new.sequence]]
    repeated = Encoding(encoding.outputs[rows], take(encoding.final, owners), new)
    return repeated, RepeatCache(encoding, rows, owners)


def repeat_backward(d_repeated: tuple[Array, State], cache: RepeatCache) -> tuple[Array, State]:
    """Returns the encoder's (d_outputs, d_final)."""
    (d_outputs, d_final), (outputs, final, _) = d_repeated, cache.encoding
    parts = zip(final, d_final, strict=True)
    return (
        _summed(outputs, cache.rows, d_outputs),
        tuple(_summed(part, cache.owners, d_part) for part, d_part in parts),
    )


def _summed(original: Array, rows: Indices, d_copies: Array) -> Array:
    xp = array_module(original)
    d_original = xp.zeros_like(original)
    xp.add.at(d_original, rows, d_copies)
    return d_original
