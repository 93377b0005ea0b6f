"""The n-gram language model: p(word | the n - 1 words before it), by counting."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np

from minimtvc.backend import Array, Indices
from minimtvc.data.sequences import Sequences
from minimtvc.data.vocabulary import END, START
from minimtvc.errors import InputError

Context: TypeAlias = tuple[int, ...]


def add_k(counts: Array, k: float) -> Array:
    """p(w) = (count(w) + k) / (total + k V). With nothing counted, every word is as likely."""
    smoothed = counts + k
    return smoothed / smoothed.sum() if smoothed.any() else np.full(len(counts), 1 / len(counts))


class NGramModel:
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

    # A speaker for minimtvc.decoding. It has no source, so only the number of rows matters.

    def begin(self, source: Sequences) -> list[Context]:
        return [()] * len(source.lengths)

    def advance(self, histories: list[Context], words: Indices) -> tuple[Array, list[Context]]:
        longer = [self.context((*own, word)) for own, word in zip(histories, words, strict=True)]
        with np.errstate(divide="ignore"):  # log 0 = -inf is the right answer
            return np.log([self.probabilities(history) for history in longer]), longer

    def select(self, histories: list[Context], rows: Indices) -> list[Context]:
        return [histories[row] for row in rows]
