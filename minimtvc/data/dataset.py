"""A dataset folder: `train.tsv`, `val.tsv`, `test.tsv` and `features.h5`, or some of them."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path
from typing import Self

from minimtvc.data.captions import read_table
from minimtvc.data.features import Features
from minimtvc.data.tables import FilePath, Table, write_table
from minimtvc.data.vocabulary import tokenize
from minimtvc.errors import InputError, a_few
from minimtvc.seeds import digest

SPLITS = ("train", "val", "test")
CLIP_LIST = "clips.txt"  # in a folder of clips whose features are still to be extracted


@dataclass(frozen=True, repr=False)
class Dataset:
    """Captioning has tables and features; entailment only tables; prediction only features."""

    name: str
    tables: dict[str, Table] = field(default_factory=dict)
    features: Features | None = None
    awaits_features: bool = False

    @classmethod
    def open(cls, folder: FilePath) -> Self:
        folder = Path(folder)
        if not folder.is_dir():
            raise InputError(f"There is no dataset folder at {folder}.")
        files = {split: folder / f"{split}.tsv" for split in SPLITS}
        features = Features.open(folder) if (folder / "features.h5").exists() else None
        clips = features.clips if features else ()
        tables = {split: read_table(file, clips) for split, file in files.items() if file.exists()}
        return cls(str(folder), tables, features, (folder / CLIP_LIST).exists())

    def save(self, folder: FilePath) -> None:
        """Write a new dataset folder."""
        folder = Path(folder)
        folder.mkdir(parents=True)
        for split, table in self.tables.items():
            write_table(folder / f"{split}.tsv", table)
        if self.features is not None:
            self.features.save(folder / "features.h5")

    def table(self, split: str) -> Table:
        """One split's clips or premises, each with its sentences."""
        if split not in SPLITS:
            raise InputError(f"Unknown split {split!r}. Choose {', '.join(SPLITS)}.")
        if split not in self.tables:
            raise InputError(
                f"{self.name} has no {split}.tsv. Its splits are: {list(self.tables)}."
            )
        if not self.tables[split]:
            raise InputError(f"{self.name}: {split}.tsv is empty. It needs at least one row.")
        return self.tables[split]

    @property
    def has_clips(self) -> bool:
        return self.features is not None or self.awaits_features

    def require_features(self) -> Features:
        if self.features is None:
            raise InputError(f"{self.name} has no features.h5. Make it with minimtvc extract.")
        return self.features

    def require_separate_splits(self) -> None:
        """Premises may repeat, as they do in SNLI's own splits. Clips may not."""
        for a, b in combinations(self.tables if self.has_clips else (), 2):
            if both := [clip for clip in self.tables[a] if clip in self.tables[b]]:
                raise InputError(
                    f"{self.name}: clip {a_few(both)} is in both {a}.tsv and {b}.tsv, so its score "
                    "would not be that of an unseen clip. Keep each clip in one split."
                )

    def training_clips(self) -> list[str]:
        """Those of the training split or, in a folder with no tables, all of them."""
        return list(self.table("train")) if self.tables else self.require_features().clips

    def only(self, split: str) -> Self | None:
        """That split and its clips' features. A folder with no tables is all for training."""
        if not self.tables:
            return self if split == "train" else None
        if not (table := self.tables.get(split)):
            return None
        features = self.features and self.features.only(table)
        return replace(self, tables={split: table}, features=features)

    def without_held_out_clips_of(self, other: "Dataset") -> Self:
        """Less the training clips that are validation or test clips there, whatever their ids."""
        if self.features is None or other.features is None:
            return self
        held_out = {clip for split in SPLITS[1:] for clip in other.tables.get(split, ())}
        theirs = {other.features.fingerprint(c) for c in other.features.clips if c in held_out}
        training = set(self.training_clips())
        clips = (clip for clip in self.features.clips if clip in training)
        if not (leaks := {clip for clip in clips if self.features.fingerprint(clip) in theirs}):
            return self
        found = f"{len(leaks):,} clips of {self.name} are validation or test clips of {other.name}"
        if leaks == training:
            raise InputError(f"All {found}, so none is left to train on.")
        logging.getLogger(__name__).warning("%s, and are left out of training.", found)
        tables = {
            split: {clip: texts for clip, texts in table.items() if clip not in leaks}
            for split, table in self.tables.items()
        }
        return replace(
            self, tables=tables, features=self.features.only({*self.features.clips} - leaks)
        )

    def marks(self, clip: str, split: str = "train") -> set[str]:
        """Digests by which a clip is known again: by its features, or by its id and captions.

        An id alone would not do, since two corpora may both have a `video1`.
        """
        texts = self.tables.get(split, {}).get(clip, ())
        marks = {digest(clip, sorted({" ".join(tokenize(t)) for t in texts}))} if texts else set()
        return marks | ({self.features.fingerprint(clip)} if self.features else set())

    def sentences(self, split: str = "train") -> Iterator[str]:
        """All the text of a split, row by row: the captions, or the premises and hypotheses."""
        for key, sentences in self.table(split).items():
            for sentence in sentences:
                if not self.has_clips:
                    yield key
                yield sentence

    def __repr__(self) -> str:
        sources = "clips" if self.has_clips else "premises"
        parts = [f"{split}: {len(table):,} {sources}" for split, table in self.tables.items()]
        if self.features is not None:
            parts.append(f"features: {len(self.features.clips):,} clips")
        return f"Dataset({self.name}; {', '.join(parts)})"
