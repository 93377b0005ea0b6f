"""Decoding a whole set of clips or premises into text, a chunk at a time."""

from collections.abc import Iterable, Iterator
from functools import partial

from minimtvc.data.examples import Sources
from minimtvc.decoding.beam import beam_search
from minimtvc.decoding.greedy import sample
from minimtvc.decoding.hypothesis import Speaker
from minimtvc.seeds import derive_seed

# Rows that go through the model together. More would cost memory and gain no speed.
CHUNK_ROWS = 160


def describe(
    speaker: Speaker,
    sources: Sources,
    keys: Iterable[str],
    *,
    beam: int = 5,
    temperature: float | None = None,
    seed: int = 0,
) -> Iterator[tuple[str, str]]:
    """Yield (clip id or premise, sentence): by beam search or, given a temperature, sampled."""
    keys = list(keys)
    size = max(1, min(32, CHUNK_ROWS // max(beam, 1)))
    for first in range(0, len(keys), size):
        chunk = keys[first : first + size]
        if temperature is None:
            search = partial(beam_search, width=beam)
        else:
            search = partial(sample, temperature=temperature, seed=derive_seed(seed, first))
        found = search(speaker, sources.batch(chunk), max_words=sources.max_words)
        for key, hypothesis in zip(chunk, found, strict=True):
            yield key, sources.vocabulary.decode(hypothesis.words)
