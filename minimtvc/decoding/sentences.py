"""Decoding a whole set of clips or premises into text, a chunk at a time."""

from collections.abc import Iterable, Iterator
from typing import Any, Protocol

from minimtvc.decoding.beam import beam_search
from minimtvc.decoding.greedy import sample
from minimtvc.decoding.hypothesis import Search, Speaker
from minimtvc.layers.packing import Sequences
from minimtvc.seeds import derive_seed

# Rows that go through the model together. More would cost memory and gain no speed.
CHUNK_ROWS = 160


class Sources(Protocol):
    """Makes a batch of clips from their ids, or of premises from their text."""

    max_words: int
    vocabulary: Any

    def batch(self, keys: Iterable[str], /) -> Sequences: ...


def describe(
    speaker: Speaker,
    sources: Sources,
    keys: Iterable[str],
    *,
    beam: int = 5,
    temperature: float | None = None,
    seed: int = 0,
    search: Search = beam_search,
) -> Iterator[tuple[str, str]]:
    """Yield (clip id or premise, sentence): by beam search or, given a temperature, sampled."""
    keys = list(keys)
    size = max(1, min(32, CHUNK_ROWS // max(beam, 1)))
    for first in range(0, len(keys), size):
        chunk = keys[first : first + size]
        source, limit = sources.batch(chunk), sources.max_words
        if temperature is None:
            found = search(speaker, source, width=beam, max_words=limit)
        else:
            drawn = derive_seed(seed, first)
            found = sample(speaker, source, temperature=temperature, seed=drawn, max_words=limit)
        for key, hypothesis in zip(chunk, found, strict=True):
            yield key, sources.vocabulary.decode(hypothesis.words)
