"""Decoding with one sentence a source: take the likeliest word, or draw one."""

from collections.abc import Callable

import numpy as np

from minimtvc.backend import Array, Indices
from minimtvc.decoding.hypothesis import EMPTY, Hypothesis, Speaker, allowed_words
from minimtvc.errors import InputError
from minimtvc.layers.packing import Sequences
from minimtvc.tokens import END, START


def greedy(speaker: Speaker, source: Sequences, *, max_words: int = 30) -> list[Hypothesis]:
    """Take the likeliest word at every step."""
    return _word_by_word(speaker, source, max_words, lambda log_p: log_p.argmax(axis=1))


def sample(
    speaker: Speaker,
    source: Sequences,
    *,
    temperature: float = 1.0,
    seed: int = 0,
    max_words: int = 30,
) -> list[Hypothesis]:
    """Draw each word with probability proportional to p ** (1 / temperature)."""
    if not temperature > 0:
        raise InputError(f"The temperature must be above 0, not {temperature}.")
    generator = np.random.default_rng(seed)

    def draw(log_p: Array) -> Array:
        # The Gumbel trick: argmax(scores + Gumbel noise) is a draw from softmax(scores).
        return (log_p / temperature + generator.gumbel(size=log_p.shape)).argmax(axis=1)

    return _word_by_word(speaker, source, max_words, draw)


def _word_by_word(
    speaker: Speaker, source: Sequences, max_words: int, choose: Callable[[Array], Indices]
) -> list[Hypothesis]:
    sentences = [EMPTY] * len(source.lengths)
    unfinished = np.arange(len(sentences))
    state, words = speaker.begin(source), np.full(len(sentences), START)
    for step in range(max_words):
        log_p, state = speaker.advance(state, words)
        words = choose(allowed_words(log_p, step))
        for row, (index, word) in enumerate(zip(unfinished, words.tolist(), strict=True)):
            sentences[index] = sentences[index].extend(word, log_p[row, word])
        going_on = np.flatnonzero(words != END)
        if not going_on.size:
            break
        if len(going_on) < len(words):
            state = speaker.select(state, going_on)
            unfinished, words = unfinished[going_on], words[going_on]
    return sentences
