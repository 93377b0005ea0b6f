"""Sequence to sequence: the task graph of captioning (3.1, 3.2) and entailment generation (3.4).

An encoder reads frames or words, and a decoder writes a sentence. A link joins the two.

The captioner with attention is made of these parts. Each frame arrives as F numbers, its features,
from a fixed image network. There are V words, embeddings are E wide, and states H wide.

    Encoder        Linear F -> E, dropout, and a BiLSTM whose outputs are M = 2H wide
    AttentionLink  a Bridge 2H -> H, AdditiveAttention with keys A = H wide, and W_c: 2H -> 4H
    WordDecoder    Embedding V -> E, dropout, an LSTM, dropout, Linear H -> V, and CrossEntropy
"""

from typing import NamedTuple

from minimtvc.backend import Array, Indices, join_rows, to_host
from minimtvc.errors import InputError
from minimtvc.layers import Cell, Dropout, Layer, Packing
from minimtvc.layers.attentive_cell import AttentiveCell
from minimtvc.layers.dropout import NO_DROPOUT
from minimtvc.layers.packing import Pairs, Sequences
from minimtvc.layers.through_time import State, take
from minimtvc.models.encoder import Encoder, EncoderCache
from minimtvc.models.word_decoder import WordDecoder, WordDecoderCache


class Seq2SeqCache(NamedTuple):
    encoder: EncoderCache
    decoder: WordDecoderCache


class DecoderState(NamedTuple):
    """Where a search stands, with one row for each sentence in the making."""

    cell: Cell
    state: State


class Seq2Seq(Layer):
    def __init__(self, encoder: Encoder, decoder: WordDecoder) -> None:
        self.encoder = encoder
        self.decoder = decoder

    def forward(self, batch: Pairs, dropout: Dropout = NO_DROPOUT) -> tuple[Array, Seq2SeqCache]:
        """Returns the mean of -log p(word) over the words of the batch's target sentences."""
        encoding, encoder_cache = self.encoder.forward(batch.source, dropout)
        loss, decoder_cache = self.decoder.forward(encoding, batch.target, dropout)
        return loss, Seq2SeqCache(encoder_cache, decoder_cache)

    def backward(self, d_loss: Array, cache: Seq2SeqCache) -> None:
        d_encoding = self.decoder.backward(d_loss, cache.decoder)
        self.encoder.backward(d_encoding, cache.encoder)

    def attention_weights(self, batch: Pairs) -> Array:
        """Where each target word looks in its source: (T, B, S)."""
        cell, packing, _, caches = self.forward(batch)[1].decoder.unrolled
        if not isinstance(cell, AttentiveCell):
            raise InputError("This model has no attention: it was built with attention = false.")
        return to_host(packing.unpack(join_rows([cell.attention_weights(c) for c in caches])))

    # The three methods that the searches in minimtvc.decoding call:

    def begin(self, source: Sequences) -> DecoderState:
        encoding, _ = self.encoder.forward(source)
        one_word_each = Packing([1] * len(source.lengths))
        (cell, state), _ = self.decoder.link.forward(
            self.decoder.lstm.cell, encoding, one_word_each
        )
        return DecoderState(cell, state)

    def advance(self, so_far: DecoderState, words: Indices) -> tuple[Array, DecoderState]:
        log_probabilities, state = self.decoder.step(so_far.cell, words, so_far.state)
        return to_host(log_probabilities), DecoderState(so_far.cell, state)

    def select(self, so_far: DecoderState, rows: Indices) -> DecoderState:
        return DecoderState(self.decoder.link.select(so_far.cell, rows), take(so_far.state, rows))
