"""`training.captions_per_clip`: encoding a clip once for several of its captions."""

from typing import Any, NamedTuple

import numpy as np

from minimtvc.backend import Array, Indices, array_module
from minimtvc.data import Descriptions
from minimtvc.layers import Dropout
from minimtvc.layers.dropout import NO_DROPOUT
from minimtvc.layers.packing import Pairs, Sequences
from minimtvc.layers.through_time import State, take
from minimtvc.models.encoder import Encoder, Encoding
from minimtvc.models.seq2seq import Seq2Seq


class Repeated(NamedTuple):
    """A batch's source, in which sequence b is clip owners[b]."""

    clips: Sequences
    owners: Indices
    frame_numbers: Sequences  # 0, 1, 2, ... for each sequence, up to its clip's length

    @classmethod
    def of(cls, clips: Sequences, owners: Indices) -> Any:
        return cls(clips, owners, Sequences.of(map(np.arange, clips.lengths[owners])))


class GroupedDescriptions:
    """Batches of as many captions, but of fewer clips: up to `size` captions of each."""

    def __init__(self, descriptions: Descriptions, size: int) -> None:
        self.descriptions = descriptions
        self.size = size

    def __len__(self) -> int:
        return len(self.descriptions)

    def batch(self, indices: Indices) -> Pairs:
        # Clips are picked through their rows, so each comes up as often as it has captions.
        generator, own = np.random.default_rng(indices), self.descriptions
        clips, texts, owners = [], list[str](), list[int]()
        for place, index in enumerate(indices):
            if room := min(self.size, len(indices) - len(texts)):
                clips.append(clip := own.rows[index][0])
                drawn = generator.permutation(len(own.references[clip]))[:room]
                texts += [own.references[clip][number] for number in drawn]
                owners += [place] * len(drawn)
        return Pairs(Repeated.of(own.sources.batch(clips), np.array(owners)), own.targets(texts))


class RepeatingEncoder(Encoder):
    """Copies each clip's encoding for its captions. On the way back the copies' gradients add."""

    def forward(self, source: Any, dropout: Dropout = NO_DROPOUT) -> tuple[Encoding, Any]:
        once, cache = super().forward(source.clips, dropout)
        old, new, xp = once.packing, source.frame_numbers.packing(), array_module(source.owners)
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


def grouped(
    graph: Seq2Seq, examples: Descriptions, size: int
) -> tuple[Seq2Seq, GroupedDescriptions]:
    """A graph with the same weights, and the batches that it takes."""
    encoder = RepeatingEncoder(graph.encoder.embedding, graph.encoder.recurrent)
    return Seq2Seq(encoder, graph.decoder), GroupedDescriptions(examples, size)
