"""Several models that choose each word together: an ensemble (5.1), and shallow fusion."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from minimtvc.backend import Array, Indices
from minimtvc.decoding.hypothesis import Speaker
from minimtvc.errors import InputError
from minimtvc.layers.packing import Sequences
from minimtvc.layers.softmax import log_softmax


class Ensemble:
    """Its p(next word) is the mean of its members' probabilities."""

    def __init__(self, members: Sequence[Speaker]) -> None:
        if not members:
            raise InputError("An ensemble needs at least one model.")
        self.members = members

    def begin(self, source: Sequences) -> list[Any]:
        return [member.begin(source) for member in self.members]

    def advance(self, states: list[Any], words: Indices) -> tuple[Array, list[Any]]:
        pairs = zip(self.members, states, strict=True)
        log_ps, advanced = zip(*(m.advance(state, words) for m, state in pairs), strict=True)
        if len({log_p.shape for log_p in log_ps}) > 1:
            raise InputError("The members of an ensemble must have the same vocabulary.")
        # log(mean p), without leaving the logarithms, where a small p would round to 0.
        return np.logaddexp.reduce(log_ps) - np.log(len(log_ps)), list(advanced)

    def select(self, states: list[Any], rows: Indices) -> list[Any]:
        return [m.select(state, rows) for m, state in zip(self.members, states, strict=True)]


@dataclass(frozen=True)
class Fusion:
    """Shallow fusion (footnote 2): p is proportional to p_captioner * p_language ** weight."""

    captioner: Speaker
    language: Speaker
    weight: float

    def begin(self, source: Sequences) -> tuple[Any, Any]:
        return self.captioner.begin(source), self.language.begin(source)

    def advance(self, state: tuple[Any, Any], words: Indices) -> tuple[Array, tuple[Any, Any]]:
        log_p, described = self.captioner.advance(state[0], words)
        log_fluency, read = self.language.advance(state[1], words)
        return log_softmax(log_p + self.weight * log_fluency), (described, read)

    def select(self, state: tuple[Any, Any], rows: Indices) -> tuple[Any, Any]:
        return self.captioner.select(state[0], rows), self.language.select(state[1], rows)
