"""Several captions of one clip in a batch, for which the clip is encoded just once."""

from typing import Any, NamedTuple, Self

import numpy as np

from minimtvc.backend import Array, Indices, array_module
from minimtvc.layers import Dropout
from minimtvc.layers.dropout import NO_DROPOUT
from minimtvc.layers.packing import Sequences
from minimtvc.layers.through_time import State, take
from minimtvc.models.encoder import Encoder, Encoding
from minimtvc.models.seq2seq import Seq2Seq


class Repeated(NamedTuple):
    """A batch's source, in which caption b describes clip owners[b]."""

    clips: Sequences
    owners: Indices
    frame_numbers: Sequences  # 0, 1, 2, ... for each caption, up to its clip's length

    @classmethod
    def of(cls, clips: Sequences, owners: Indices) -> Self:
        return cls(clips, owners, Sequences.of(map(np.arange, clips.lengths[owners])))


class RepeatingEncoder(Encoder):
    """Copies each clip's encoding for its captions. On the way back the copies' gradients add."""

    def forward(self, source: Any, dropout: Dropout = NO_DROPOUT) -> tuple[Encoding, Any]:
        once, cache = super().forward(source.clips, dropout)
        old, new, xp = once.packing, source.frame_numbers.packing(), array_module(source.owners)
        # For each packed row of the copies, the packed row that it is a copy of.
        rows = old.unpack(xp.arange(len(old.time)))[new.time, source.owners[new.sequence]]
        repeated = Encoding(once.outputs[rows], take(once.final, source.owners), new)
        return repeated, (cache, once, rows, source.owners)

    def backward(self, d_encoding: tuple[Array, State | None], cache: Any) -> None:
        (d_outputs, d_final), (encoder_cache, once, rows, owners) = d_encoding, cache
        parts = zip(once.final, d_final or (), strict=True)
        d_final = tuple(_summed(part, owners, d_part) for part, d_part in parts)
        super().backward((_summed(once.outputs, rows, d_outputs), d_final), encoder_cache)


def _summed(original: Array, rows: Indices, d_copies: Array) -> Array:
    xp = array_module(original)
    d_original = xp.zeros_like(original)
    xp.add.at(d_original, rows, d_copies)
    return d_original


def grouped(graph: Seq2Seq) -> Seq2Seq:
    """A graph with the same weights, whose batches have a `Repeated` source."""
    encoder = RepeatingEncoder(graph.encoder.embedding, graph.encoder.recurrent)
    return Seq2Seq(encoder, graph.decoder)
