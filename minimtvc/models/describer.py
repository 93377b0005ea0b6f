"""The task graph of captioning (3.1, 3.2) and of entailment generation (3.4).

Both describe a source in words. They differ only in whether the encoder reads frames or words.
"""

from typing import NamedTuple

import numpy as np

from minimtvc.backend import Array, Indices, to_host
from minimtvc.data.sequences import Grouped, Pairs, Sequences
from minimtvc.errors import InputError
from minimtvc.layers import Cell, Dropout, Layer
from minimtvc.layers.attentive_cell import AttentiveCell
from minimtvc.layers.cell import State, take
from minimtvc.layers.dropout import NO_DROPOUT
from minimtvc.models.encoder import Encoder, EncoderCache
from minimtvc.models.link import AttentionLink
from minimtvc.models.repeating import RepeatCache, repeat, repeat_backward
from minimtvc.models.search_cell import SearchCell
from minimtvc.models.word_decoder import WordDecoder, WordDecoderCache


class DescriberCache(NamedTuple):
    encoder: EncoderCache
    decoder: WordDecoderCache
    repeat: RepeatCache | None = None


class Progress(NamedTuple):
    """Where decoding stands, one row a sentence in the making."""

    cell: Cell | SearchCell
    state: State


class Describer(Layer):
    def __init__(self, encoder: Encoder, decoder: WordDecoder) -> None:
        self.encoder = encoder
        self.decoder = decoder

    def forward(
        self, batch: Pairs | Grouped, dropout: Dropout = NO_DROPOUT
    ) -> tuple[Array, DescriberCache]:
        """Returns the mean of -log p(word) over the words of the batch's target sentences."""
        encoding, encoder_cache = self.encoder.forward(batch.source, dropout)
        repeat_cache = None
        if isinstance(batch, Grouped):
            encoding, repeat_cache = repeat(encoding, batch.owners)
        loss, decoder_cache = self.decoder.forward(encoding, batch.target, dropout)
        return loss, DescriberCache(encoder_cache, decoder_cache, repeat_cache)

    def backward(self, d_loss: Array, cache: DescriberCache) -> None:
        d_encoding = self.decoder.backward(d_loss, cache.decoder)
        if cache.repeat:
            d_encoding = repeat_backward(d_encoding, cache.repeat)
        self.encoder.backward(d_encoding, cache.encoder)

    def attention_weights(self, batch: Pairs) -> Array:
        """Where each target word looks in its source: (T, B, S), on the host."""
        if not isinstance(self.decoder.link, AttentionLink):
            raise InputError("This model has no attention: it was built with attention = false.")
        unrolled = self.forward(batch)[1].decoder.unrolled
        weights = [to_host(step.attention.weights) for step in unrolled.caches]
        return unrolled.packing.unpack(np.concatenate(weights))

    # The three methods that the searches in minimtvc.decoding call:

    def begin(self, source: Sequences) -> Progress:
        encoding, _ = self.encoder.forward(source)
        in_order = np.arange(len(source.lengths))
        (cell, state), _ = self.decoder.link.forward(self.decoder.lstm.cell, encoding, in_order)
        if isinstance(cell, AttentiveCell):
            return Progress(SearchCell(cell, source.lengths, in_order), state)
        return Progress(cell, state)

    def advance(self, progress: Progress, words: Indices) -> tuple[Array, Progress]:
        cell, state = progress
        log_probabilities, state = self.decoder.step(cell, words, state)
        cell = cell.stepped() if isinstance(cell, SearchCell) else cell
        return to_host(log_probabilities), Progress(cell, state)

    def select(self, progress: Progress, rows: Indices) -> Progress:
        cell, state = progress
        return Progress(
            cell.select(rows) if isinstance(cell, SearchCell) else cell, take(state, rows)
        )
