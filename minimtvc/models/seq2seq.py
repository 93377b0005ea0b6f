"""Sequence to sequence: the task graph of captioning (3.1, 3.2) and entailment generation (3.4).

An encoder reads frames or words, and a decoder writes a sentence. A link joins the two: it takes
the decoder's cell, and returns the cell to unroll and that cell's first state.

The captioner with attention is made of these parts. Each frame arrives as F numbers, its features,
from a fixed image network. There are V words, embeddings are E wide, and states H wide.

    Encoder        Linear F -> E, dropout, and a BiLSTM whose outputs are M = 2H wide
    AttentionLink  a Bridge 2H -> H, AdditiveAttention with keys A = H wide, and W_c: 2H -> 4H
    WordDecoder    Embedding V -> E, dropout, an LSTM, dropout, Linear H -> V, and CrossEntropy
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from minimtvc.backend import Array, Indices, array_module, join_rows, to_host
from minimtvc.errors import InputError
from minimtvc.layers import AdditiveAttention, Cell, Dropout, Init, Layer, Linear
from minimtvc.layers.attention import MemoryCache
from minimtvc.layers.attentive_cell import AttentiveCell
from minimtvc.layers.dropout import NO_DROPOUT
from minimtvc.layers.linear import LinearCache
from minimtvc.layers.packing import Pairs, Sequences
from minimtvc.layers.through_time import State, Unrolled, take
from minimtvc.models.encoder import Encoder, EncoderCache, Encoding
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
        return to_host(self.decoder.link.attention_weights(self.forward(batch)[1].decoder.unrolled))

    # The three methods that the searches in minimtvc.decoding call:

    def begin(self, source: Sequences) -> DecoderState:
        encoding, _ = self.encoder.forward(source)
        in_order = np.arange(len(source.lengths))
        return DecoderState(
            *self.decoder.link.forward(self.decoder.lstm.cell, encoding, in_order)[0]
        )

    def advance(self, progress: DecoderState, words: Indices) -> tuple[Array, DecoderState]:
        log_probabilities, state = self.decoder.step(progress.cell, words, progress.state)
        return to_host(log_probabilities), DecoderState(progress.cell, state)

    def select(self, progress: DecoderState, rows: Indices) -> DecoderState:
        return DecoderState(
            self.decoder.link.select(progress.cell, rows), take(progress.state, rows)
        )


class FinalStateLink(Layer):
    """Section 3.1: the encoder's final state starts the decoder, and that is all it gets."""

    def forward(
        self, cell: Cell, encoding: Encoding, place: Indices
    ) -> tuple[tuple[Cell, State], Any]:
        return (cell, encoding.final), encoding

    def backward(self, d_initial: State, steps: Sequence[Any], cache: Any) -> tuple[Array, State]:
        """Returns the encoder's (d_outputs, d_final)."""
        return array_module(cache.outputs).zeros_like(cache.outputs), d_initial

    def select(self, cell: Cell, rows: Indices) -> Cell:
        """In a search: the cell for these rows of the batch."""
        return cell

    def attention_weights(self, unrolled: Unrolled) -> Array:
        raise InputError("This model has no attention: it was built with attention = false.")


class Bridge(Layer):
    """Maps the BiLSTM's final h and c, (B, 2H) each, to the decoder's first, (B, H) each."""

    def __init__(self, state_names: Sequence[str], hidden_size: int, init: Init) -> None:
        self.to_part = {name: Linear(2 * hidden_size, hidden_size, init) for name in state_names}

    def forward(self, final: State) -> tuple[State, tuple[LinearCache, ...]]:
        pairs = zip(self.to_part.values(), final, strict=True)
        results = [linear.forward(part) for linear, part in pairs]
        return tuple(part for part, _ in results), tuple(cache for _, cache in results)

    def backward(self, d_initial: State, caches: tuple[LinearCache, ...]) -> State:
        triples = zip(self.to_part.values(), d_initial, caches, strict=True)
        return tuple(linear.backward(d_part, cache) for linear, d_part, cache in triples)


class AttentionLinkCache(NamedTuple):
    bridge: tuple[LinearCache, ...]
    memory: MemoryCache


class AttentionLink(Layer):
    """Section 3.2: a bridge starts the decoder, which then attends at every step."""

    def __init__(self, bridge: Bridge, attention: AdditiveAttention, context: Linear) -> None:
        self.bridge = bridge
        self.attention = attention
        self.context = context  # W_c, the decoder LSTM's weights for the context vector

    def forward(
        self, cell: Cell, encoding: Encoding, place: Indices
    ) -> tuple[tuple[Cell, State], Any]:
        """place: where each sequence stands in the decoder's batch, which sorts differently."""
        initial, bridge_cache = self.bridge.forward(encoding.final)
        memory, memory_cache = self.attention.remember(encoding.outputs, encoding.packing, place)
        attentive = AttentiveCell(cell, self.attention, self.context, memory)
        return (attentive, initial), AttentionLinkCache(bridge_cache, memory_cache)

    def backward(self, d_initial: State, steps: Sequence[Any], cache: Any) -> tuple[Array, State]:
        """steps: each decoder step's gradients. Returns the encoder's (d_outputs, d_final)."""
        attended = [step.attention for step in steps]
        d_outputs = self.attention.remember_backward(attended, cache.memory)
        return d_outputs, self.bridge.backward(d_initial, cache.bridge)

    def select(self, cell: Any, rows: Indices) -> Cell:
        return AttentiveCell(cell.cell, self.attention, self.context, cell.memory.take(rows))

    def attention_weights(self, unrolled: Unrolled) -> Array:
        return unrolled.packing.unpack(
            join_rows([step.attention.weights for step in unrolled.caches])
        )


Link: TypeAlias = FinalStateLink | AttentionLink
