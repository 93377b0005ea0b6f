"""Measuring the primary task on its validation split."""

from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np

from minimtvc.data import Descriptions
from minimtvc.decoding import describe
from minimtvc.evaluation import Scorer
from minimtvc.models.describer import Describer


def mean_word_loss(graph: Describer, examples: Descriptions, batch_size: int = 32) -> float:
    """-log p(word), averaged over all the words of the examples, with dropout off."""
    total, words = 0.0, 0
    for first in range(0, len(examples), batch_size):
        batch = examples.batch(np.arange(first, min(first + batch_size, len(examples))))
        count = int(batch.target.lengths.sum())
        total, words = total + float(graph.forward(batch)[0]) * count, words + count
    return total / words


def validate(
    graph: Describer, examples: Descriptions, scorer: Scorer, beam: int
) -> dict[str, float]:
    """The loss, and the scorer's metrics for the sentences that beam search finds."""
    scores = {"loss": mean_word_loss(graph, examples)}
    if scorer.metrics:
        predictions = dict(describe(graph, examples.sources, examples.references, beam=beam))
        scores |= scorer.score(predictions, examples.references)
    return scores


def merit(scores: Mapping[str, float], select_by: Sequence[str]) -> float:
    """The one number that ranks checkpoints. Higher is better."""
    return fmean(-scores[name] if name == "loss" else scores[name] for name in select_by)
