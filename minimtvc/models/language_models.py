"""Three language models: by counting, by a fixed window of words, and by recurrence.

Each has the three methods that the searches in minimtvc.decoding call. It has no source to read,
so `begin` uses only the number of rows.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from minimtvc.backend import Array, Indices, array_module, to_host
from minimtvc.errors import InputError
from minimtvc.layers import (
    CrossEntropy,
    Dropout,
    Embedding,
    Init,
    Layer,
    Linear,
    Packing,
    Recurrent,
    RNNCell,
)
from minimtvc.layers.dropout import NO_DROPOUT
from minimtvc.layers.packing import Sequences
from minimtvc.layers.softmax import log_softmax
from minimtvc.layers.through_time import CellType, State, take
from minimtvc.models.encoder import Encoding
from minimtvc.models.links import FinalStateLink
from minimtvc.models.word_decoder import WordDecoder
from minimtvc.tokens import END, START

Context: TypeAlias = tuple[int, ...]


def add_k(counts: Array, k: float) -> Array:
    """p(w) = (count(w) + k) / (total + k V). With nothing counted, every word is as likely."""
    smoothed = counts + k
    return smoothed / smoothed.sum() if smoothed.any() else np.full(len(counts), 1 / len(counts))


class NGramModel:
    """p(word | the n - 1 words before it), by counting."""

    def __init__(
        self, sentences: Iterable[Sequence[int]], vocabulary_size: int, n: int, k: float = 0.0
    ) -> None:
        """sentences: word ids, each ending with the end token. k: the count added to every word."""
        if n < 1 or not k >= 0:
            raise InputError(f"n must be at least 1 and k at least 0, not {n} and {k}.")
        self.vocabulary_size, self.n, self.k = vocabulary_size, n, k
        self.counts: dict[Context, Counter[int]] = defaultdict(Counter)
        for sentence in sentences:
            for t, word in enumerate(sentence):
                self.counts[self.context(sentence[:t])][word] += 1

    def context(self, history: Sequence[int]) -> Context:
        """The last n - 1 words, with start tokens where the sentence has not had so many."""
        return (*[START] * (self.n - 1), *map(int, history))[len(history) :]

    def probabilities(self, history: Sequence[int]) -> Array:
        """p(next word | history): (V,)."""
        counts = np.zeros(self.vocabulary_size)
        seen = self.counts.get(self.context(history), Counter())
        counts[list(seen)] = list(seen.values())
        counts[END:] = add_k(counts[END:], self.k)  # padding and start never come next
        return counts

    def begin(self, source: Sequences) -> list[Context]:
        return [()] * len(source.lengths)

    def advance(self, histories: list[Context], words: Indices) -> tuple[Array, list[Context]]:
        longer = [self.context((*said, word)) for said, word in zip(histories, words, strict=True)]
        with np.errstate(divide="ignore"):  # log 0 = -inf is the right answer
            return np.log([self.probabilities(history) for history in longer]), longer

    def select(self, histories: list[Context], rows: Indices) -> list[Context]:
        return [histories[row] for row in rows]


class WindowModel(Layer):
    """p(w_t) = softmax(U tanh(W [e_{t-n}; ...; e_{t-1}] + b) + c), with e a word's embedding."""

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

    def begin(self, source: Sequences) -> Indices:
        return np.full((len(source.lengths), self.window), START)

    def advance(self, windows: Indices, words: Indices) -> tuple[Array, Indices]:
        windows = np.column_stack([windows[:, 1:], words])
        return to_host(log_softmax(self.logits(windows)[0])), windows

    def select(self, windows: Indices, rows: Indices) -> Indices:
        return windows[rows]


class RecurrentModel(Layer):
    """The captioner's word decoder, with no video to describe."""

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

    def begin(self, source: Sequences) -> State:
        W = self.decoder.output.W.value
        zeros = array_module(W).zeros((len(source.lengths), W.shape[1]), W.dtype)
        return (zeros,) * len(self.decoder.lstm.cell.state_names)

    def advance(self, state: State, words: Indices) -> tuple[Array, State]:
        log_probabilities, state = self.decoder.step(self.decoder.lstm.cell, words, state)
        return to_host(log_probabilities), state

    def select(self, state: State, rows: Indices) -> State:
        return take(state, rows)
