"""The fixed-window neural language model.

p(w_t) = softmax(U tanh(W [e_{t-n}; ...; e_{t-1}] + b) + c)
"""

from typing import Any

import numpy as np

from minimtvc.backend import Array, Indices, array_module, to_host
from minimtvc.data.sequences import Sequences
from minimtvc.data.vocabulary import START
from minimtvc.layers import CrossEntropy, Dropout, Embedding, Init, Layer, Linear, Packing
from minimtvc.layers.dropout import NO_DROPOUT
from minimtvc.layers.softmax import log_softmax


class WindowModel(Layer):
    def __init__(
        self, vocabulary_size: int, window: int, embedding_size: int, hidden_size: int, init: Init
    ) -> None:
        self.window = window
        self.embedding = Embedding(vocabulary_size, embedding_size, init)
        self.hidden = Linear(window * embedding_size, hidden_size, init)
        self.output = Linear(hidden_size, vocabulary_size, init)
        self.loss = CrossEntropy()

    def logits(self, windows: Indices, dropout: Dropout = NO_DROPOUT) -> tuple[Array, Any]:
        """windows: (N, window) word ids. Returns the next word's logits: (N, V)."""
        embedded, embedding_cache = self.embedding.forward(windows)
        z, hidden_cache = self.hidden.forward(embedded.reshape(len(windows), -1))
        h = array_module(z).tanh(z)
        dropped, dropout_cache = dropout.forward(h)
        logits, output_cache = self.output.forward(dropped)
        return logits, (embedding_cache, hidden_cache, h, dropout_cache, output_cache)

    def forward(self, sentences: Sequences, dropout: Dropout = NO_DROPOUT) -> tuple[Array, Any]:
        """sentences: word ids (T, B), the end token included. Returns the loss per word."""
        packing = Packing(sentences.lengths)
        padded = np.pad(sentences.values, ((self.window, 0), (0, 0)), constant_values=START)
        windows = np.stack([packing.pack(padded[k:]) for k in range(self.window)], axis=1)
        logits, logits_cache = self.logits(windows, dropout)
        loss, loss_cache = self.loss.forward(logits, packing.pack(sentences.values))
        return loss, (logits_cache, loss_cache)

    def backward(self, d_loss: Array, cache: Any) -> None:
        (embedding_cache, hidden_cache, h, dropout_cache, output_cache), loss_cache = cache
        d_dropped = self.output.backward(self.loss.backward(d_loss, loss_cache), output_cache)
        d_z = Dropout.backward(d_dropped, dropout_cache) * (1 - h**2)
        d_embedded = self.hidden.backward(d_z, hidden_cache)
        self.embedding.backward(d_embedded.reshape(len(h), self.window, -1), embedding_cache)

    # A speaker for minimtvc.decoding, whose progress is each row's window.

    def begin(self, source: Sequences) -> Indices:
        return np.full((len(source.lengths), self.window), START)

    def advance(self, windows: Indices, words: Indices) -> tuple[Array, Indices]:
        windows = np.column_stack([windows[:, 1:], words])
        return to_host(log_softmax(self.logits(windows)[0])), windows

    def select(self, windows: Indices, rows: Indices) -> Indices:
        return windows[rows]
