"""SNLI (Bowman et al., 2015): its entailment pairs."""

import json
import re
from collections.abc import Iterator

from minimtvc.corpora.corpus import Corpus, grouped, shuffled
from minimtvc.corpora.files import SourceFile
from minimtvc.data.tables import Table
from minimtvc.data.vocabulary import tokenize
from minimtvc.errors import InputError

OFFICIAL = {"train": 183_416, "val": 3329, "test": 3368}
# The paper's counts (4.1): 145,822 of 155,898 premises have one hypothesis; the rest are halved.
REGROUPED = {"train": 145_822, "val": 5038, "test": 5038}
FIELDS = ("gold_label", "sentence1", "sentence2")


def read_snli(files: list[SourceFile], seed: int, multi_reference: bool) -> Corpus:
    splits = {}
    for split, word in {"train": "train", "val": "dev", "test": "test"}.items():
        named = [f for f in files if re.search(rf"{word}\.(jsonl|txt)(\.gz)?$", f.name.lower())]
        # The download has every split in both forms.
        file = min(named, key=lambda file: ".txt" in file.name, default=None)
        splits[split] = {} if file is None else grouped(_entailments(file), file.label)
    if not any(splits.values()):
        raise InputError(
            "No SNLI entailments were found. Give snli_1.0.zip, or files whose names end in "
            "train, dev or test, and then .jsonl or .txt."
        )
    if multi_reference:
        return Corpus(_regrouped(splits, seed), REGROUPED, "premises")
    return Corpus(splits, OFFICIAL, "pairs")


def _regrouped(splits: dict[str, Table], seed: int) -> dict[str, Table]:
    # Premises that differ only in case or punctuation are one premise to the model.
    spellings: dict[str, str] = {}
    merged: Table = {}
    for table in splits.values():
        for premise, hypotheses in table.items():
            first = spellings.setdefault(" ".join(tokenize(premise)), premise)
            merged.setdefault(first, []).extend(hypotheses)
    several = shuffled((premise for premise in merged if len(merged[premise]) > 1), seed)
    half = len(several) // 2
    return {
        "train": {
            premise: hypotheses for premise, hypotheses in merged.items() if len(hypotheses) == 1
        },
        "val": {premise: merged[premise] for premise in several[:half]},
        "test": {premise: merged[premise] for premise in several[half:]},
    }


def _entailments(file: SourceFile) -> Iterator[tuple[str, str]]:
    header: list[str] = []
    for number, line in enumerate(file.lines(), start=1):
        if not line.strip():
            continue
        if ".txt" in file.name.lower() and not header:
            header = [heading.strip() for heading in line.lower().split("\t")]
            continue
        try:
            # Not the csv module: nothing here is quoted, and the sentences hold quotes.
            row = dict(zip(header, line.split("\t"), strict=False)) if header else json.loads(line)
            label, premise, hypothesis = (row[field].strip() for field in FIELDS)
        except (ValueError, RecursionError, KeyError, TypeError, AttributeError):
            raise InputError(
                f"{file.label}, line {number}: expected {', '.join(FIELDS)}. Is the file whole, "
                "with no title above it?"
            ) from None
        if label == "entailment":
            yield premise, hypothesis
