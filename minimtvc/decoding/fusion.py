"""Shallow fusion: a language model, trained apart, votes on each word (the paper's footnote 2)."""

from dataclasses import dataclass
from typing import Any

from minimtvc.backend import Array, Indices
from minimtvc.data.sequences import Sequences
from minimtvc.decoding.speaker import Speaker
from minimtvc.layers.softmax import log_softmax


@dataclass(frozen=True)
class Fusion:
    """Speaks with p proportional to p_describer * p_language ** weight."""

    describer: Speaker
    language: Speaker
    weight: float

    def begin(self, source: Sequences) -> tuple[Any, Any]:
        return self.describer.begin(source), self.language.begin(source)

    def advance(self, progress: tuple[Any, Any], words: Indices) -> tuple[Array, tuple[Any, Any]]:
        log_p, described = self.describer.advance(progress[0], words)
        log_fluency, read = self.language.advance(progress[1], words)
        return log_softmax(log_p + self.weight * log_fluency), (described, read)

    def select(self, progress: tuple[Any, Any], rows: Indices) -> tuple[Any, Any]:
        return self.describer.select(progress[0], rows), self.language.select(progress[1], rows)
