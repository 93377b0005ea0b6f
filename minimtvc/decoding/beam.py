"""Beam search: follow the few likeliest beginnings at once, for every source of a batch."""

import numpy as np

from minimtvc.backend import Array
from minimtvc.decoding.hypothesis import EMPTY, Hypothesis, Speaker, allowed_words
from minimtvc.errors import InputError
from minimtvc.layers.packing import Sequences
from minimtvc.tokens import START

MAX_BEAM_WIDTH = 1000


class Beam:
    """The search for one source. A finished sentence keeps its place, so the beam narrows."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.live = [EMPTY]
        self.finished: list[Hypothesis] = []

    def advance(self, log_p: Array) -> list[int]:
        """log_p: (live, V). Keep the best extensions; return the parent of each live one."""
        so_far = np.array([hypothesis.log_probability for hypothesis in self.live])
        totals = so_far[:, None] + log_p
        previous, self.live, parents = self.live, [], []
        for flat_index in _largest(totals, self.width - len(self.finished)):
            parent, word = divmod(flat_index, totals.shape[1])
            hypothesis = previous[parent].extend(word, log_p[parent, word])
            if hypothesis.finished:
                self.finished.append(hypothesis)
            else:
                self.live.append(hypothesis)
                parents.append(parent)
        return parents

    def winner(self) -> Hypothesis:
        return max(self.finished or self.live, key=lambda hypothesis: hypothesis.score)


def beam_search(
    speaker: Speaker, source: Sequences, *, width: int = 5, max_words: int = 30
) -> list[Hypothesis]:
    """Return each source's best finished sentence, or its best unfinished one if none ends."""
    if not 1 <= width <= MAX_BEAM_WIDTH:
        raise InputError(f"The beam width must be from 1 to {MAX_BEAM_WIDTH}, not {width}.")
    beams = [Beam(width) for _ in source.lengths]
    state, words = speaker.begin(source), np.full(len(beams), START)
    for step in range(max_words):
        # The live hypotheses of all beams go through the model together, one a row.
        log_p, state = speaker.advance(state, words)
        log_p = allowed_words(log_p, step)
        rows: list[int] = []
        first = 0
        for beam in beams:
            if count := len(beam.live):
                rows += [first + parent for parent in beam.advance(log_p[first : first + count])]
                first += count
        if not rows:
            break
        state = speaker.select(state, np.array(rows))
        words = np.array([hypothesis.words[-1] for beam in beams for hypothesis in beam.live])
    return [beam.winner() for beam in beams]


def _largest(totals: Array, count: int) -> list[int]:
    """The flat places of the `count` largest finite totals, best first. Ties go to the earlier."""
    # No winner can be worse than the first row's own `count` best, which rules most out cheaply.
    bar = np.partition(totals[0], -count)[-count] if count <= totals.shape[1] else -np.inf
    values = totals.ravel()
    candidates = np.flatnonzero(values >= bar if bar > -np.inf else values > bar)
    return list(candidates[np.argsort(-values[candidates], kind="stable")][:count])
