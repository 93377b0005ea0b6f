"""Each metric as a few numbers a clip, and a formula for the score of their sums.

Corpus BLEU and METEOR are not means of the clips' scores. But the sums hold all that they need,
so any resample of the clips can be scored exactly without reading a sentence again.
"""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
from pycocoevalcap.bleu.bleu_scorer import cook_refs, cook_test

from minimtvc.backend import Array

# By metric: (clips, numbers).
Statistics: TypeAlias = Mapping[str, Array]

# METEOR 1.5's parameters for English, and its weights for exact, stem, synonym and paraphrase.
ALPHA, BETA, GAMMA, DELTA = 0.85, 0.2, 0.6, 0.75
STAGE_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])


def bleu_statistics(prediction: str, references: Sequence[str]) -> list[int]:
    """Its length, the closest reference's, and its 1- to 4-grams: how many, and how many right."""
    counts = cook_test(prediction, cook_refs(references), eff="closest")
    return [counts["testlen"], counts["reflen"], *counts["guess"], *counts["correct"]]


def meteor_statistics(reply: str) -> Array:
    """The 23 numbers of METEOR's SCORE, ready to be summed."""
    numbers = np.array(reply.split(), float)
    lengths, chunks, matched = numbers[:2], numbers[20], numbers[21:]
    if chunks == 1 and (matched == lengths).all():
        numbers[20] = 0  # a sentence matched whole and in order is not fragmented
    return numbers


def corpus_score(metric: str, sums: Array) -> Array:
    """sums: (..., numbers). Returns the scores times 100: (...)."""
    formula = {"BLEU-4": _bleu, "METEOR": _meteor}.get(metric, _mean)
    return 100 * formula(sums)


def _mean(sums: Array) -> Array:
    """ROUGE-L and CIDEr-D keep (score, 1) for each clip."""
    return sums[..., 0] / sums[..., 1]


def _bleu(sums: Array) -> Array:
    def ratio(top: Array, bottom: Array) -> Array:
        return (top + 1e-15) / (bottom + 1e-9)  # pycocoevalcap's guard against 0 / 0

    precision = ratio(sums[..., 6:], sums[..., 2:6]).prod(axis=-1) ** (1 / 4)
    brevity = np.exp(np.minimum(0, 1 - 1 / ratio(sums[..., 0], sums[..., 1])))
    return precision * brevity


def _meteor(sums: Array) -> Array:
    # Every pair is (in the predictions, in the references).
    words, function_words = sums[..., 0:2], sums[..., 2:4]
    by_stage = sums[..., 4:20].reshape(*sums.shape[:-1], 4, 2, 2)  # content words, then function
    found = np.einsum("...skp,s,k->...p", by_stage, STAGE_WEIGHTS, [DELTA, 1 - DELTA])
    possible = DELTA * (words - function_words) + (1 - DELTA) * function_words
    with np.errstate(invalid="ignore"):  # with no match at all, the score is 0
        precision, recall = np.moveaxis(found / possible, -1, 0)
        mean = precision * recall / (ALPHA * precision + (1 - ALPHA) * recall)
        fragmentation = sums[..., 20] / sums[..., 21:].mean(axis=-1)
    return np.nan_to_num(mean * (1 - GAMMA * fragmentation**BETA))
