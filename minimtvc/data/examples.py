"""A dataset's rows as numbered examples, from which batches are made."""

import hashlib
import json
import logging
import math
from collections.abc import Iterable
from fractions import Fraction

import numpy as np

from minimtvc.backend import Array
from minimtvc.data.dataset import Dataset
from minimtvc.data.features import MAX_FRAMES, Features
from minimtvc.data.vocabulary import Vocabulary
from minimtvc.errors import InputError, a_few
from minimtvc.layers.packing import Pairs, Sequences
from minimtvc.tokens import END

MAX_WORDS = 30


class Sources:
    """Turns clip ids into frames or, given no features, premises into word ids."""

    def __init__(
        self,
        features: Features | None,
        vocabulary: Vocabulary,
        max_frames: int = MAX_FRAMES,
        max_words: int = MAX_WORDS,
    ) -> None:
        self.features = features
        self.vocabulary = vocabulary
        self.max_frames = max_frames
        self.max_words = max_words

    def batch(self, keys: Iterable[str]) -> Sequences:
        return Sequences.of(self._read(key) for key in keys)

    def check(self, keys: Iterable[str]) -> str:
        """Refuse a source that cannot be read. Returns a digest of the clips' features."""
        if self.features is not None:
            return self.features.check(keys, self.max_frames)
        if wordless := [key for key in keys if not self._read(key)]:
            raise InputError(f"The premise {a_few(wordless)} has no words.")
        return ""

    def note_long_premises(self, premises: Iterable[str]) -> None:
        if self.features is None:
            _note_cut("premises", premises, self.vocabulary, self.max_words, self.max_words)

    def _read(self, key: str) -> Array:
        if self.features is not None:
            return self.features.frames(key, self.max_frames)
        return self.vocabulary.encode(key)[: self.max_words]


class Descriptions:
    """The examples of captioning or of entailment: one a row of the split's table."""

    def __init__(
        self,
        dataset: Dataset,
        split: str,
        vocabulary: Vocabulary,
        *,
        max_frames: int = MAX_FRAMES,
        max_words: int = MAX_WORDS,
    ) -> None:
        self.references = dataset.table(split)
        self.rows = [(key, text) for key, texts in self.references.items() for text in texts]
        self.vocabulary = vocabulary
        self.max_words = max_words
        self.sources = Sources(dataset.features, vocabulary, max_frames, max_words)
        try:
            sources_digest = self.sources.check(self.references)
        except InputError as error:
            raise InputError(f"{dataset.name}, {split}.tsv: {error}") from None
        self.digest = hashlib.sha256(json.dumps([self.rows, sources_digest]).encode()).hexdigest()

    def __len__(self) -> int:
        return len(self.rows)

    def batch(self, indices: Iterable[int]) -> Pairs:
        return self.pairs(self.rows[index] for index in indices)

    def pairs(self, rows: Iterable[tuple[str, str]]) -> Pairs:
        """A batch of any (clip id or premise, sentence) rows."""
        keys, texts = zip(*rows, strict=True)
        return Pairs(self.sources.batch(keys), self.targets(texts))

    def targets(self, texts: Iterable[str]) -> Sequences:
        return targets_of(texts, self.vocabulary, self.max_words)

    def clips(self, keys: Iterable[str], _generator: object) -> Sequences:
        return self.sources.batch(keys)

    def note_what_is_cut(self) -> None:
        kind = "captions" if self.sources.features else "hypotheses"
        texts = (text for _, text in self.rows)
        _note_cut(kind, texts, self.vocabulary, self.max_words - 1, self.max_words)
        self.sources.note_long_premises(self.references)


def targets_of(texts: Iterable[str], vocabulary: Vocabulary, max_words: int) -> Sequences:
    return Sequences.of([*vocabulary.encode(text)[: max_words - 1], END] for text in texts)


def _note_cut(
    kind: str, texts: Iterable[str], vocabulary: Vocabulary, kept: int, max_words: int
) -> None:
    lengths = np.array([len(vocabulary.tokenize(text)) for text in texts])
    if cut := np.count_nonzero(lengths > kept):
        logging.getLogger(__name__).warning(
            f"{cut:,} of {len(lengths):,} {kind} are cut to {kept} words by "
            f"data.max_words = {max_words}. The longest has {lengths.max()}."
        )


class Sentences:
    """The examples of a language model. `ids` holds each sentence, with its end token."""

    def __init__(self, texts: Iterable[str], vocabulary: Vocabulary) -> None:
        self.ids = [[*vocabulary.encode(text), END] for text in texts]

    def __len__(self) -> int:
        return len(self.ids)

    def batch(self, indices: Iterable[int]) -> Sequences:
        return Sequences.of(self.ids[index] for index in indices)


class Continuations:
    """The examples of video prediction: each clip, cut into its start and the rest."""

    def __init__(
        self, dataset: Dataset, *, max_frames: int = MAX_FRAMES, seen_fraction: float = 0.8
    ) -> None:
        self.features = dataset.require_features()
        self.max_frames = max_frames
        # Exact, since in floating point floor(0.7 * 90) is 62.
        self.seen_fraction = Fraction(str(seen_fraction))
        # The validation and test clips of a captioning folder must stay unseen.
        clips = dataset.training_clips()
        self.digest = self.features.check(clips, max_frames)
        self.clips = [clip for clip in clips if len(self.features.frames(clip, max_frames)) > 1]
        if not self.clips:
            raise InputError(f"{dataset.name}: prediction needs clips of at least 2 frames.")
        if single := sorted(set(clips) - set(self.clips)):
            logging.getLogger(__name__).warning(
                "Prediction leaves out clip %s: one frame leaves nothing to predict.", a_few(single)
            )

    def __len__(self) -> int:
        return len(self.clips)

    def batch(self, indices: Iterable[int]) -> Pairs:
        seen, future = [], []
        for index in indices:
            frames = self.features.frames(self.clips[index], self.max_frames)
            k = min(max(math.floor(self.seen_fraction * len(frames)), 1), len(frames) - 1)
            seen.append(frames[:k])
            future.append(frames[k:])
        return Pairs(Sequences.of(seen), Sequences.of(future))
