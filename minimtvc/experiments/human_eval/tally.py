"""`human-eval tally`: raters' files to the paper's Table 5 or 6, and how far the raters agree."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Literal, TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError

from minimtvc.backend import Array
from minimtvc.data.tables import FilePath, read_text
from minimtvc.errors import InputError
from minimtvc.experiments.human_eval import KEY, Key
from minimtvc.experiments.sheets import Grid, Sheet

Criterion = Literal["relevance", "coherence"]
CRITERIA: tuple[Criterion, ...] = ("relevance", "coherence")
# Relevance and coherence, for: not distinguishable, the baseline wins, multi-task wins.
PAPER = {
    "captioning": ("Table 5", [(70.7, 92.6), (12.3, 1.7), (17.0, 5.7)]),
    "entailment": ("Table 6", [(84.6, 98.3), (6.7, 0.7), (8.7, 1.0)]),
}

Stored = TypeVar("Stored", bound=BaseModel)


class Ratings(BaseModel):
    study: str
    rater: str
    answers: dict[int, dict[Criterion, Literal["first", "second", "same"]]]  # by item, from 1


def tally_ratings(key: FilePath, ratings: FilePath | Iterable[FilePath]) -> Sheet:
    """key: the exported folder, or its key.json. ratings: the files that the raters saved."""
    study = _read(Key, Path(key, KEY) if Path(key).is_dir() else key, "the key of a study")
    raters = _raters(study, [ratings] if isinstance(ratings, str | PathLike) else ratings)
    votes = [_votes(study, raters, criterion) for criterion in CRITERIA]
    if not all(tally.any() for tally in votes):
        raise InputError("These files hold no answer for relevance, or none for coherence.")

    table, papers = PAPER[study.task]
    verdicts = ["Not distinguishable", *(f"{system} wins" for system in study.systems)]
    shares = np.transpose([100 * tally.sum(axis=0) / tally.sum() for tally in votes])
    rows = [
        [verdict, *(f"{share:.1f}%" for share in (*found, *cited))]
        for verdict, found, cited in zip(verdicts, shares, papers, strict=True)
    ]
    headings = ["Relevance", "Coherence"]
    caption = f"In the paper's {table} the first system is the baseline, and the second multi-task."
    grids = [Grid("Verdicts", ["", *headings, *(f"Paper's {c}" for c in CRITERIA)], rows, caption)]
    wanted = 2 * len(study.first)
    notes = [
        f"{saved.rater} gave {sum(map(len, saved.answers.values()))} of {wanted} answers."
        for saved in raters
    ]
    if all((tally.sum(axis=1) > 1).any() for tally in votes):
        observed, kappas = zip(*map(agreement, votes), strict=True)
        rows = [
            ["Pairs of raters who agree", *(f"{share:.1%}" for share in observed)],
            ["Fleiss' kappa", *("undefined" if k is None else f"{k:.2f}" for k in kappas)],
        ]
        caption = "Kappa is 0 for the agreement that chance gives, and 1 for full agreement."
        grids.append(Grid("Agreement", ["", *headings], rows, caption))
    else:
        notes.append("Agreement needs items that two raters have answered.")
    return Sheet(f"Human evaluation of {study.task}", grids, notes)


def agreement(votes: Array) -> tuple[float, float | None]:
    """votes: (items, verdicts). Returns the share of agreeing pairs, and Fleiss' kappa."""
    votes = votes[votes.sum(axis=1) > 1]
    raters = votes.sum(axis=1)
    observed = float(np.mean((votes * (votes - 1)).sum(axis=1) / (raters * (raters - 1))))
    chance = float(((votes.sum(axis=0) / votes.sum()) ** 2).sum())
    return observed, (observed - chance) / (1 - chance) if chance < 1 else None


def _votes(study: Key, raters: Sequence[Ratings], criterion: Criterion) -> Array:
    """(items, 3): for neither system, for the first of the key, and for the second."""
    votes = np.zeros((len(study.first), 3))
    for rater in raters:
        for item, answers in rater.answers.items():
            if criterion in answers:
                leader = study.first[item - 1]
                column = {"same": 0, "first": 1 + leader, "second": 2 - leader}[answers[criterion]]
                votes[item - 1, column] += 1
    return votes


def _raters(study: Key, files: Iterable[FilePath]) -> list[Ratings]:
    raters, seen = [], dict[str, FilePath]()
    for file in files:
        saved = _read(Ratings, file, "a file that the rating page saved")
        if saved.study != study.study or not set(saved.answers) <= set(
            range(1, len(study.first) + 1)
        ):
            raise InputError(f"{file} answers another study than this key's.")
        if (name := saved.rater.strip().casefold()) in seen:
            raise InputError(
                f"{seen[name]} and {file} are both by {saved.rater!r}. Give the later one."
            )
        seen[name] = file
        raters.append(saved)
    return raters


def _read(kind: type[Stored], path: FilePath, what: str) -> Stored:
    try:
        return kind.model_validate_json(read_text(path))
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        raise InputError(
            f"{path} is not {what}. {problem['msg']}{place and f': {place}'}."
        ) from None
