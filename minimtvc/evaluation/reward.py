"""CIDEr-D of one sentence at a time (Vedantam et al., 2015), quick enough to train on."""

import functools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from minimtvc.backend import Array

LONGEST, LENGTH_SPREAD = 4, 6.0
Words = Sequence[str]


def _ngrams(words: Words) -> Counter[tuple[str, ...]]:
    lengths = range(1, LONGEST + 1)
    return Counter(tuple(words[k : k + n]) for n in lengths for k in range(len(words) - n + 1))


class _References(NamedTuple):
    row_of: dict[tuple[str, ...], int]
    weights: Array  # (n-grams, references)
    norms: Array  # (LONGEST, references)
    lengths: Array  # (references,)


class CiderReward:
    """An n-gram counts by how rare it is among these clips, which should be the training ones."""

    def __init__(self, references: Mapping[str, Sequence[Words]]) -> None:
        self.references = references
        self.clips_with = Counter(
            ngram for texts in references.values() for ngram in set().union(*map(_ngrams, texts))
        )
        self._prepared = functools.lru_cache(maxsize=1024)(self._prepare)

    def __call__(self, clip: str, words: Words) -> float:
        """From 0 to 10. A typical caption that is right gets about 1."""
        known, (weights, norms) = self._prepared(clip), self._weighed(words)
        overlap = np.zeros_like(known.norms)
        for ngram, weight in weights.items():
            if ngram in known.row_of:  # saying an n-gram more often than a reference gains nothing
                theirs = known.weights[known.row_of[ngram]]
                overlap[len(ngram) - 1] += np.minimum(weight, theirs) * theirs
        cosines = overlap / np.maximum(norms[:, None] * known.norms, 1e-12)
        penalty = np.exp(-((len(words) - known.lengths) ** 2) / (2 * LENGTH_SPREAD**2))
        return float(10 * (cosines * penalty).mean())

    def _weighed(self, words: Words) -> tuple[dict[tuple[str, ...], float], Array]:
        """Each n-gram's weight, and for each n the length of the vector of those weights."""
        weights, squares = {}, [0.0] * LONGEST
        for ngram, count in _ngrams(words).items():
            rarity = math.log(len(self.references) / max(1, self.clips_with[ngram]))
            weights[ngram] = count * rarity
            squares[len(ngram) - 1] += weights[ngram] ** 2
        return weights, np.sqrt(squares)

    def _prepare(self, clip: str) -> _References:
        texts = self.references[clip]
        vectors, norms = zip(*map(self._weighed, texts), strict=True)
        row_of = {ngram: row for row, ngram in enumerate({n: 0 for v in vectors for n in v})}
        weights = np.zeros((len(row_of), len(texts)), np.float32)
        for column, vector in enumerate(vectors):
            weights[[row_of[ngram] for ngram in vector], column] = list(vector.values())
        return _References(row_of, weights, np.transpose(norms), np.array(list(map(len, texts))))
