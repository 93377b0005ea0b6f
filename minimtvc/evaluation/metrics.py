"""Scoring predicted sentences against references, with the tokens that training uses."""

import copy
import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from os import PathLike
from typing import Self

import numpy as np
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from minimtvc.backend import Array
from minimtvc.data.captions import read_table
from minimtvc.data.clip_ids import look_up
from minimtvc.data.columns import ColumnOptions, Named
from minimtvc.data.tables import FilePath, Table
from minimtvc.data.vocabulary import MARKERS, Tokenizer, tokenize
from minimtvc.errors import InputError, a_few
from minimtvc.evaluation.java import (
    JAVA_REMEDY,
    Meteor,
    meteor_problem,
    ptb_tokenized,
    require_java,
)
from minimtvc.evaluation.statistics import Statistics, bleu_statistics, meteor_statistics

METRICS = ("BLEU-4", "METEOR", "ROUGE-L", "CIDEr-D")

logger = logging.getLogger(__name__)


class Scorer:
    """Scores many times over with one Java process: `with Scorer() as scorer: ...`."""

    def __init__(
        self,
        metrics: Iterable[str] = METRICS,
        tokenizer: str = "plain",
        plain: Tokenizer = tokenize,
    ) -> None:
        if tokenizer not in ("plain", "ptb"):
            raise InputError(f"Unknown tokenizer {tokenizer!r}. Choose plain or ptb.")
        if tokenizer == "ptb":
            require_java()
        self.tokenizer, self.plain = tokenizer, plain
        self.metrics = list(metrics)
        if unknown := [name for name in self.metrics if name not in METRICS]:
            raise InputError(f"Unknown metric {a_few(unknown)}. Choose from {', '.join(METRICS)}.")
        if "METEOR" in self.metrics and (problem := meteor_problem()):
            logger.warning("METEOR is left out: %s. %s", problem, JAVA_REMEDY)
            self.metrics.remove("METEOR")
        self._meteor: Meteor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._meteor is not None:
            self._meteor.close()
            self._meteor = None

    def score(
        self, predictions: Mapping[str, str], references: Mapping[str, Sequence[str] | str]
    ) -> dict[str, float]:
        """One prediction and some references a clip. Returns each metric, times 100."""
        predicted, expected = self._prepared(predictions, references)
        return {name: 100 * self._compute(name, predicted, expected) for name in self.metrics}

    def statistics(
        self, predictions: Mapping[str, str], references: Mapping[str, Sequence[str] | str]
    ) -> Statistics:
        """What each clip adds to each metric, in the order of the references."""
        predicted, expected = self._prepared(predictions, references)
        return {name: self._statistics(name, predicted, expected) for name in self.metrics}

    def _prepared(
        self, predictions: Mapping[str, str], references: Mapping[str, Sequence[str] | str]
    ) -> tuple[Table, Table]:
        predictions = _by_reference(predictions, references)
        if len(references) == 1 and "CIDEr-D" in self.metrics:
            logger.warning(
                "CIDEr-D means nothing for a single clip: it weighs words by rarity among clips."
            )
        listed = {
            key: [texts] if isinstance(texts, str) else texts for key, texts in references.items()
        }
        tokens = iter(self._tokenized([t for k in listed for t in (predictions[k], *listed[k])]))
        predicted, expected = {}, {}
        for key, texts in listed.items():
            predicted[key], expected[key] = [next(tokens)], [next(tokens) for _ in texts]
        if wordless := [key for key, texts in expected.items() if not texts or not all(texts)]:
            raise InputError(f"A reference for {a_few(wordless)} is missing or has no words.")
        return predicted, expected

    def _tokenized(self, sentences: list[str]) -> list[str]:
        sentences = [MARKERS.sub(" ", sentence) for sentence in sentences]
        if self.tokenizer == "ptb":
            return ptb_tokenized(sentences)
        return [" ".join(self.plain(sentence)) for sentence in sentences]

    def _compute(self, metric: str, predicted: Table, expected: Table) -> float:
        if metric == "BLEU-4":
            return float(Bleu(4).compute_score(expected, predicted, verbose=0)[0][3])
        if metric == "METEOR":
            sentences = [sentence for (sentence,) in predicted.values()]
            return self._java().score(sentences, list(expected.values()))
        return float(_clip_scores(metric, predicted, expected).mean())

    def _statistics(self, metric: str, predicted: Table, expected: Table) -> Array:
        pairs = [(predicted[key][0], references) for key, references in expected.items()]
        if metric == "BLEU-4":
            return np.array([bleu_statistics(*pair) for pair in pairs], float)
        if metric == "METEOR":
            return np.array([meteor_statistics(self._java().statistics(*pair)) for pair in pairs])
        return np.column_stack([_clip_scores(metric, predicted, expected), np.ones(len(pairs))])

    def _java(self) -> Meteor:
        self._meteor = self._meteor or Meteor()
        return self._meteor


def _clip_scores(metric: str, predicted: Table, expected: Table) -> Array:
    scorer = Rouge() if metric == "ROUGE-L" else Cider()  # pycocoevalcap's CIDEr is CIDEr-D
    return scorer.compute_score(expected, predicted)[1]


def score(
    predictions: Mapping[str, str] | FilePath,
    references: Mapping[str, Sequence[str] | str] | FilePath,
    *,
    metrics: Iterable[str] = METRICS,
    tokenizer: str = "plain",
    columns: ColumnOptions = (),
) -> dict[str, float]:
    """Score predictions against references, each a dict by clip or a file of captions."""
    predictions = as_predictions(predictions, named := Named(columns))
    references = as_references(references, predictions, named)
    named.require_all_used()
    with Scorer(metrics, tokenizer) as scorer:
        return scorer.score(predictions, references)


def as_predictions(source: Mapping[str, str] | FilePath, named: Named) -> Mapping[str, str]:
    return read_predictions(source, (), named) if isinstance(source, str | PathLike) else source


def as_references(
    source: Mapping[str, Sequence[str] | str] | FilePath,
    predictions: Mapping[str, str],
    named: Named,
) -> Mapping[str, Sequence[str] | str]:
    if not isinstance(source, str | PathLike):
        return source
    if not any(role == "caption" for role, _ in named.pairs):  # numbers then count the other file's
        named = copy.copy(named)
        named.pairs = [(role, text) for role, text in named.pairs if not text.isdigit()]
    table = read_table(source, predictions, "caption", named)
    if all(predictions.get(key) in sentences for key, sentences in table.items()):
        logger.warning("Every prediction is one of its references. Are they really the model's?")
    return table


def read_predictions(
    path: FilePath, known: Collection[str] = (), named: Named | None = None
) -> dict[str, str]:
    table = read_table(path, known, "prediction", named or Named())
    if empty := [key for key, sentences in table.items() if not any(map(tokenize, sentences))]:
        logger.warning(
            "%s: %d of %d predictions are empty, and count as wrong: %s.",
            path,
            len(empty),
            len(table),
            a_few(empty),
        )
    if several := [key for key, sentences in table.items() if len(set(sentences)) > 1]:
        raise InputError(
            f"{path} has several different predictions for {a_few(several)}. Choose among its rows "
            "with --column only=HEADING:VALUE, and give the predictions before the references."
        )
    return {key: sentences[0] for key, sentences in table.items()}


def _by_reference(
    predictions: Mapping[str, str], references: Mapping[str, object]
) -> dict[str, str]:
    if not references:
        raise InputError("The references are empty, so there is nothing to score.")
    names = look_up(references, {key: key for key in predictions})
    if missing := [key for key in references if key not in names]:
        raise InputError(
            f"There is no prediction for {a_few(missing)}. Every clip in the references needs one, "
            f"under the same id. The predictions' ids are: {a_few(predictions) or 'none'}."
        )
    if extra := sorted(predictions.keys() - names.values()):
        logger.warning("The prediction for %s has no reference, and is not scored.", a_few(extra))
    return {key: predictions[name] for key, name in names.items()}
