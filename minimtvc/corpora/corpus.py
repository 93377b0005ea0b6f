"""A corpus's text, read and split, before it is written as a dataset folder."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from minimtvc.data.tables import Table
from minimtvc.data.vocabulary import MARKERS, tokenize
from minimtvc.errors import a_few
from minimtvc.seeds import derive_seed

logger = logging.getLogger(__name__)


@dataclass
class Corpus:
    splits: dict[str, Table]  # a clip with no captions has an empty list
    official: dict[str, int] = field(default_factory=dict)  # the published count of each split
    unit: str = "clips"  # what those count: clips, pairs or premises
    aliases: dict[str, str] = field(default_factory=dict)  # other names of clips, such as vid1

    def counts(self) -> dict[str, int]:
        return {
            split: sum(map(len, table.values())) if self.unit == "pairs" else len(table)
            for split, table in self.splits.items()
        }

    def keep(self, keys: Iterable[str]) -> None:
        kept = set(keys)
        for split, table in self.splits.items():
            self.splits[split] = {key: texts for key, texts in table.items() if key in kept}

    def limit(self, total: int, seed: int) -> None:
        """Keep this many clips or premises, shared among the splits as the whole is."""
        whole = sum(map(len, self.splits.values()))
        largest, *others = sorted(filter(None, self.splits.values()), key=len, reverse=True)
        kept = [k for t in others for k in shuffled(t, seed)[: max(1, total * len(t) // whole)]]
        self.keep([*kept, *shuffled(largest, seed)[: max(1, total - len(kept))]])


def shuffled(keys: Iterable[str], seed: int) -> list[str]:
    """An order that depends on the keys and the seed, and not on the order of a file's rows."""
    ordered = sorted(keys)
    order = np.random.default_rng(derive_seed("corpus", seed)).permutation(len(ordered))
    return [ordered[index] for index in order]


def grouped(rows: Iterable[tuple[str, str]], label: str) -> Table:
    """Group sentences by clip or premise. A row with no words is left out, with a notice."""
    table: Table = {}
    wordless = []
    for key, sentence in rows:
        if tokenize(sentence := MARKERS.sub(" ", sentence)):
            table.setdefault(" ".join(key.split()), []).append(" ".join(sentence.split()))
        else:
            wordless.append(key)
    if wordless:
        logger.warning("%s: left out a row with no words, for %s.", label, a_few(wordless))
    return table
