"""What a language model is for: judging sentences, and making them up."""

from collections.abc import Sequence

import numpy as np

from minimtvc.backend import Array
from minimtvc.decoding.greedy import sample
from minimtvc.decoding.hypothesis import Speaker
from minimtvc.layers.packing import Sequences
from minimtvc.tokens import START


def word_log_probabilities(model: Speaker, sentences: Sequence[Sequence[int]]) -> list[Array]:
    """log p(w_t | w_1 ... w_{t-1}) for each word. By the chain rule they sum to log p(sentence)."""
    found: list[Array] = []
    for first in range(0, len(sentences), 256):
        batch = Sequences.of(sentences[first : first + 256])
        rows = np.arange(len(batch.lengths))
        state, previous, steps = model.begin(batch), np.full(len(rows), START), []
        for words in batch.values:
            log_p, state = model.advance(state, previous)
            steps.append(log_p[rows, words])
            previous = words
        found += [row[:n] for row, n in zip(np.transpose(steps), batch.lengths, strict=True)]
    return found


def perplexity(log_probabilities: Sequence[Array]) -> float:
    """exp(the mean of -log p over all words): among how many words the model seems to guess."""
    return float(np.exp(-np.concatenate(log_probabilities).mean()))


def generate(
    model: Speaker, count: int, *, temperature: float = 1.0, seed: int = 0
) -> list[tuple[int, ...]]:
    """Draw sentences, as word ids."""
    no_source = Sequences.of([[START]] * count)
    return [drawn.words for drawn in sample(model, no_source, temperature=temperature, seed=seed)]
