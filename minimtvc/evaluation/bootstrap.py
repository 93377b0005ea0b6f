"""The paired bootstrap: would another draw of test clips have shown this difference too?"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from minimtvc.backend import Array
from minimtvc.data.columns import ColumnOptions, Named
from minimtvc.data.tables import FilePath
from minimtvc.errors import InputError
from minimtvc.evaluation.metrics import METRICS, Scorer, as_predictions, as_references
from minimtvc.evaluation.statistics import Statistics, corpus_score

SAMPLES, MAX_SAMPLES = 100_000, 10_000_000
DRAWS_AT_ONCE = 2**21
# Scores below this print as 0.0. They differ only by the tiny numbers that keep BLEU from 0.
NOTHING = 0.05


class Comparison(NamedTuple):
    a: float
    b: float
    difference: float  # a - b
    low: float  # the difference's 95% interval
    high: float
    p: float  # two-sided


def compare(
    a: Mapping[str, str] | FilePath,
    b: Mapping[str, str] | FilePath,
    references: Mapping[str, Sequence[str] | str] | FilePath,
    *,
    samples: int = SAMPLES,
    seed: int = 0,
    metrics: Iterable[str] = METRICS,
    tokenizer: str = "plain",
    columns: ColumnOptions = (),
) -> dict[str, Comparison]:
    """Test two systems' predictions against each other, on each metric."""
    if not 1 <= samples <= MAX_SAMPLES or seed < 0:
        raise InputError(f"--samples must be from 1 to {MAX_SAMPLES:,}, and --seed at least 0.")
    for_a, for_b = (named := Named(columns)).for_systems()
    systems = {"A": as_predictions(a, for_a), "B": as_predictions(b, for_b)}
    expected = as_references(references, systems["A"], named)
    named.require_all_used()
    if len(expected) < 2:
        raise InputError("The references have fewer than 2 clips, so there is nothing to resample.")
    sides = []
    with Scorer(metrics, tokenizer) as scorer:
        for name, predictions in systems.items():
            try:
                sides.append([scorer.statistics(predictions, expected)])
            except InputError as error:
                raise InputError(f"System {name}: {error}") from None
    return paired_bootstrap(sides[0], sides[1], samples, seed)


def paired_bootstrap(
    a: Sequence[Statistics], b: Sequence[Statistics], samples: int = SAMPLES, seed: int = 0
) -> dict[str, Comparison]:
    """Each side is one system, or several seeds, of which it takes the mean score."""
    generator, clips = np.random.default_rng(seed), len(next(iter(a[0].values())))
    resampled: dict[str, list[Array]] = {metric: [] for metric in a[0]}
    size = max(1, DRAWS_AT_ONCE // clips)
    for first in range(0, samples, size):
        counts = resample_counts(generator, min(size, samples - first), clips)
        for metric, parts in resampled.items():  # paired: both sides get the same clips
            parts.append(mean_score(a, metric, counts) - mean_score(b, metric, counts))

    comparisons = {}
    for metric, parts in resampled.items():
        score_a, score_b = (float(mean_score(side, metric, np.ones(clips))) for side in (a, b))
        delta, deltas = score_a - score_b, np.concatenate(parts)
        # Moved to centre on 0, the resampled differences show what luck alone would give.
        # The 1e-9 keeps rounding from breaking an exact tie.
        as_large = int((np.abs(deltas - delta) >= abs(delta) - 1e-9).sum())
        low, high = np.percentile(deltas, [2.5, 97.5]).tolist()
        p = 1.0 if max(score_a, score_b) < NOTHING else (1 + as_large) / (samples + 1)
        comparisons[metric] = Comparison(score_a, score_b, delta, low, high, p)
    return comparisons


def resample_counts(generator: np.random.Generator, samples: int, clips: int) -> Array:
    """(samples, clips): how often each clip comes up in `clips` draws with replacement."""
    draws = generator.integers(clips, size=(samples, clips)) + clips * np.arange(samples)[:, None]
    return np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape).astype(float)


def mean_score(systems: Sequence[Statistics], metric: str, counts: Array) -> Array:
    return np.mean([corpus_score(metric, counts @ system[metric]) for system in systems], axis=0)
