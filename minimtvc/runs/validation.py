"""Measuring the primary task on its validation split."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from minimtvc.data import Descriptions
from minimtvc.decoding import beam_search, describe
from minimtvc.decoding.hypothesis import Search
from minimtvc.evaluation import Scorer
from minimtvc.models.seq2seq import Seq2Seq
from minimtvc.training.validation import mean_word_loss, word_loss

CHECKED_SOURCES = 100
# A model that ignores its input has the same loss on any. One that uses it is a tenth worse.
LEAST_RISE_IN_LOSS = 0.01


def validate(
    graph: Seq2Seq, examples: Descriptions, scorer: Scorer, beam: int, search: Search
) -> dict[str, float]:
    """The loss, and the scorer's metrics for the sentences that beam search finds."""
    scores = {"loss": mean_word_loss(graph, examples)}
    if scorer.metrics:
        predictions = dict(
            describe(graph, examples.sources, examples.references, beam=beam, search=search)
        )
        scores |= scorer.score(predictions, examples.references)
    return scores


def merit(scores: Mapping[str, float], select_by: Sequence[str]) -> float:
    """The one number that ranks checkpoints. Higher is better."""
    return fmean(-scores[name] if name == "loss" else scores[name] for name in select_by)


def shuffled_pairing(keys: Iterable[str], generator: np.random.Generator) -> dict[str, str]:
    """Gives each clip another one, and none itself."""
    ring = list(keys)
    generator.shuffle(ring)
    return {key: ring[place - 1] for place, key in enumerate(ring)}


class InputUse(NamedTuple):
    """Does the model look at its input, or say much the same whatever it is shown?"""

    unit: str  # "clips" or "premises"
    sources: int
    distinct: int  # among their sentences
    scores: dict[str, float]
    shuffled: dict[str, float]  # with every clip in another's place

    @property
    def uses_input(self) -> bool:
        rise = self.shuffled["loss"] / max(self.scores["loss"], 1e-30) - 1
        return self.distinct > 1 and rise > LEAST_RISE_IN_LOSS

    def __str__(self) -> str:
        sentences = "captions" if self.unit == "clips" else "hypotheses"
        changes = " and ".join(
            f"{name} goes from {score:.2f} to {self.shuffled[name]:.2f}"
            for name, score in self.scores.items()
        )
        verdict = "The model uses its input." if self.uses_input else "The model ignores its input."
        return (
            f"{verdict} Distinct {sentences} for {self.sources} validation {self.unit}: "
            f"{self.distinct}. With the {self.unit} shuffled, {changes}."
        )


def input_use(
    graph: Seq2Seq, examples: Descriptions, beam: int, search: Search = beam_search
) -> InputUse:
    """Measured on at most CHECKED_SOURCES of the examples' clips or premises."""
    generator = np.random.default_rng(0)
    keys = list(shuffled_pairing(examples.references, generator))[:CHECKED_SOURCES]
    references = {key: examples.references[key] for key in keys}
    said = dict(describe(graph, examples.sources, keys, beam=beam, search=search))

    def scores(shown: Mapping[str, str]) -> dict[str, float]:
        rows = [(shown[key], text) for key in keys for text in references[key]]
        batches = (examples.pairs(rows[first : first + 32]) for first in range(0, len(rows), 32))
        scorer = Scorer(["CIDEr-D"], plain=examples.vocabulary.tokenize)
        cider = scorer.score({key: said[shown[key]] for key in keys}, references)
        return {"loss": word_loss(graph, batches), **cider}

    unit, distinct = "clips" if examples.sources.features else "premises", len(set(said.values()))
    paired, shuffled = scores({key: key for key in keys}), scores(shuffled_pairing(keys, generator))
    return InputUse(unit, len(keys), distinct, paired, shuffled)
