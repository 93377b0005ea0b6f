"""What a search needs from a model, and what it gives back."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from minimtvc.backend import Array, Indices
from minimtvc.errors import InputError
from minimtvc.layers.packing import Sequences
from minimtvc.tokens import END, NEVER_SAID


class Speaker(Protocol):
    """A model that says which word may come next. Its `state` has a row for each sentence."""

    def begin(self, source: Sequences, /) -> Any:
        """Read the sources. Returns the state before any word."""

    def advance(self, state: Any, words: Indices, /) -> tuple[Array, Any]:
        """Read one word for each row. Returns log p(next word): (rows, V), and the state."""

    def select(self, state: Any, rows: Indices, /) -> Any:
        """Keep these rows, in this order. A row may be named more than once."""


class Hypothesis(NamedTuple):
    words: tuple[int, ...]  # ends with END if the sentence is finished
    log_probability: float

    @property
    def finished(self) -> bool:
        return self.words[-1:] == (END,)

    @property
    def score(self) -> float:
        """Log-probability per word. The plain sum would always prefer the shorter sentence."""
        return self.log_probability / len(self.words)

    def extend(self, word: int, log_probability: float) -> "Hypothesis":
        return Hypothesis((*self.words, int(word)), self.log_probability + float(log_probability))


class Search(Protocol):
    """A function like `beam_search`."""

    def __call__(
        self, speaker: Speaker, source: Sequences, /, *, width: int, max_words: int
    ) -> list[Hypothesis]: ...


EMPTY = Hypothesis((), 0.0)


def allowed_words(log_probabilities: Array, step: int) -> Array:
    """Rule out padding, start and unknown, and a sentence with no words. Returns a copy."""
    allowed = np.array(log_probabilities)
    if np.isnan(allowed).any():
        raise InputError("The model's probabilities are NaN: check its weights and the features.")
    allowed[:, NEVER_SAID] = -np.inf
    if step == 0:
        allowed[:, END] = -np.inf
    return allowed
