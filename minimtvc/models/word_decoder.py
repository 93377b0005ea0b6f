"""The language decoder: p(w_t | h_t) of Eq. 1 and 8, trained by teacher forcing."""

from typing import Any, NamedTuple

from minimtvc.backend import Array, Indices, array_module, join_rows
from minimtvc.layers import (
    Cell,
    CrossEntropy,
    Dropout,
    Embedding,
    Layer,
    Linear,
    Recurrent,
)
from minimtvc.layers.dropout import NO_DROPOUT, DropoutCache
from minimtvc.layers.linear import EmbeddingCache, LinearCache
from minimtvc.layers.packing import Sequences
from minimtvc.layers.shares import add_shares
from minimtvc.layers.softmax import LossType, log_softmax
from minimtvc.layers.through_time import (
    State,
    Unrolled,
    backprop_through_time,
    only_through,
    unroll,
)
from minimtvc.models.encoder import Encoding
from minimtvc.models.links import Link
from minimtvc.tokens import START


class WordDecoderCache(NamedTuple):
    link: Any
    embedding: EmbeddingCache
    input_dropout: DropoutCache
    input: LinearCache
    unrolled: Unrolled
    output_dropout: DropoutCache
    output: LinearCache
    loss: Any


class WordDecoder(Layer):
    def __init__(
        self,
        embedding: Embedding,
        lstm: Recurrent,
        output: Linear,
        link: Link,
        loss: LossType = CrossEntropy,
    ) -> None:
        self.embedding = embedding
        self.lstm = lstm
        self.output = output
        self.link = link
        self.loss = loss()

    def forward(
        self, encoding: Encoding, sentences: Sequences, dropout: Dropout = NO_DROPOUT
    ) -> tuple[Array, WordDecoderCache]:
        """sentences: word ids (T, B), the end token included. Returns the loss per word."""
        packing = sentences.packing()
        # The link gives the first state. With attention it also wraps the LSTM's cell in an
        # `AttentiveCell`, and so the loop is run here, and not by `self.lstm.forward`.
        (cell, initial), link_cache = self.link.forward(self.lstm.cell, encoding, packing)

        # Teacher forcing: step t reads the true word t - 1. All inputs are known in
        # advance, so everything but the recurrence is done for all steps at once.
        targets, xp = sentences.values, array_module(sentences.values)
        previous_words = join_rows([xp.full_like(targets[:1], START), targets[:-1]])
        embedded, embedding_cache = self.embedding.forward(packing.pack(previous_words))
        x, input_dropout = dropout.forward(embedded)
        z_x, input_cache = self.lstm.input.forward(x)

        unrolled = unroll(cell, z_x, packing, initial)

        h, *_ = unrolled.states
        dropped, output_dropout = dropout.forward(h)
        logits, output_cache = self.output.forward(dropped)
        loss, loss_cache = self.loss.forward(logits, packing.pack(targets), packing.is_real)
        return loss, WordDecoderCache(
            link_cache,
            embedding_cache,
            input_dropout,
            input_cache,
            unrolled,
            output_dropout,
            output_cache,
            loss_cache,
        )

    def backward(self, d_loss: Array, cache: WordDecoderCache) -> tuple[Array, State]:
        """`forward`, last line first. Returns the encoder's (d_outputs, d_final)."""
        d_logits = self.loss.backward(d_loss, cache.loss)
        d_h = Dropout.backward(self.output.backward(d_logits, cache.output), cache.output_dropout)

        d_states = only_through(0, d_h, cache.unrolled.states)
        gradients = backprop_through_time(d_states, cache.unrolled)
        add_shares(step.shares for step in gradients.steps)

        d_x = self.lstm.input.backward(gradients.d_inputs, cache.input)
        self.embedding.backward(Dropout.backward(d_x, cache.input_dropout), cache.embedding)
        # The encoder's gradient comes from the first state, and from each step's attention.
        return self.link.backward(gradients.d_initial, gradients.steps, cache.link)

    def step(self, cell: Cell, words: Indices, previous: State) -> tuple[Array, State]:
        """One step of decoding. words: (B,). Returns log p(next word): (B, V), and the state."""
        embedded, _ = self.embedding.forward(words)
        z_x, _ = self.lstm.input.forward(embedded)
        state, _ = cell.step(z_x, previous)
        logits, _ = self.output.forward(state[0])
        return log_softmax(logits), state
