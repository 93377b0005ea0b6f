"""The recurrent language model: the captioner's word decoder, with no video to describe."""

from typing import Any

from minimtvc.backend import Array, Indices, array_module, to_host
from minimtvc.data.sequences import Sequences
from minimtvc.layers import Dropout, Embedding, Init, Layer, Linear, Packing, Recurrent, RNNCell
from minimtvc.layers.cell import CellType, State, take
from minimtvc.layers.dropout import NO_DROPOUT
from minimtvc.models.encoder import Encoding
from minimtvc.models.link import FinalStateLink
from minimtvc.models.word_decoder import WordDecoder


class RecurrentModel(Layer):
    def __init__(
        self,
        vocabulary_size: int,
        embedding_size: int,
        hidden_size: int,
        init: Init,
        cell: CellType = RNNCell,
    ) -> None:
        self.decoder = WordDecoder(
            Embedding(vocabulary_size, embedding_size, init),
            Recurrent(embedding_size, hidden_size, init, cell),
            Linear(hidden_size, vocabulary_size, init),
            FinalStateLink(),
        )

    def forward(self, sentences: Sequences, dropout: Dropout = NO_DROPOUT) -> tuple[Array, Any]:
        """sentences: word ids (T, B), the end token included. Returns the loss per word."""
        zeros = self.begin(sentences)
        nothing_read = Encoding(zeros[0], zeros, Packing([1] * len(sentences.lengths)))
        return self.decoder.forward(nothing_read, sentences, dropout)

    def backward(self, d_loss: Array, cache: Any) -> None:
        self.decoder.backward(d_loss, cache)

    # A speaker for minimtvc.decoding, whose progress is the cell's state.

    def begin(self, source: Sequences) -> State:
        W = self.decoder.output.W.value
        zeros = array_module(W).zeros((len(source.lengths), W.shape[1]), W.dtype)
        return (zeros,) * len(self.decoder.lstm.cell.state_names)

    def advance(self, state: State, words: Indices) -> tuple[Array, State]:
        log_probabilities, state = self.decoder.step(self.decoder.lstm.cell, words, state)
        return to_host(log_probabilities), state

    def select(self, state: State, rows: Indices) -> State:
        return take(state, rows)
