"""An ensemble speaks with the mean of its members' probabilities, at every step (5.1)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from minimtvc.backend import Array, Indices
from minimtvc.data.sequences import Sequences
from minimtvc.decoding.speaker import Speaker
from minimtvc.errors import InputError


class Ensemble:
    """Several speakers over one vocabulary, acting as one."""

    def __init__(self, members: Sequence[Speaker]) -> None:
        if not members:
            raise InputError("An ensemble needs at least one model.")
        self.members = members

    def begin(self, source: Sequences) -> list[Any]:
        return [member.begin(source) for member in self.members]

    def advance(self, progress: list[Any], words: Indices) -> tuple[Array, list[Any]]:
        pairs = zip(self.members, progress, strict=True)
        log_ps, advanced = zip(*(member.advance(own, words) for member, own in pairs), strict=True)
        if len({log_p.shape for log_p in log_ps}) > 1:
            raise InputError("The members of an ensemble must have the same vocabulary.")
        # log(mean p), without leaving the logarithms, where a small p would round to 0.
        return np.logaddexp.reduce(log_ps) - np.log(len(log_ps)), list(advanced)

    def select(self, progress: list[Any], rows: Indices) -> list[Any]:
        return [
            member.select(own, rows) for member, own in zip(self.members, progress, strict=True)
        ]
