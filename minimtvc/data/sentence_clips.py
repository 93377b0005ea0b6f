"""Training clips that are made of sentences, so that text with no video can teach the captioner.

CLIP puts a sentence near the pictures that it describes. So a few captions of one clip, with noise
added, can stand in for that clip's frames. The caption to be said is never among them.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from minimtvc.backend import Array, Indices
from minimtvc.data.examples import targets_of
from minimtvc.data.tables import Table
from minimtvc.data.vocabulary import Vocabulary, tokenize
from minimtvc.layers.packing import Pairs, Sequences
from minimtvc.seeds import derive_seed

READ, FEWEST_FRAMES = 8, 3  # of a clip's captions, CLIP reads this many
FRAME_NOISE = 0.4  # the noise of each frame, as a share of the noise that all the frames have


def unit(vectors: Array) -> Array:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


class SentenceClips:
    """One example for each caption. Its frames are unit vectors in CLIP's joint space."""

    def __init__(
        self,
        references: Table,
        embed: Callable[[Sequence[str]], Array],
        vocabulary: Vocabulary,
        *,
        noise: float,
        max_frames: int,
        max_words: int,
    ) -> None:
        self.references, self.vocabulary = references, vocabulary
        self.noise, self.max_frames, self.max_words = noise, max_frames, max_words
        self.rows = [(clip, text) for clip, texts in references.items() for text in texts]
        self.digest = hashlib.sha256(json.dumps(self.rows).encode()).hexdigest()
        self.read = {
            clip: sorted(set(texts), key=derive_seed)[:READ] for clip, texts in references.items()
        }
        sentences = list(dict.fromkeys(text for texts in self.read.values() for text in texts))
        # Sentences and pictures lie in two clouds. Taking each one's mean away joins them.
        directions = unit(embed(sentences))
        self.vectors = dict(zip(sentences, unit(directions - directions.mean(axis=0)), strict=True))

    def __len__(self) -> int:
        return len(self.rows)

    def batch(self, indices: Indices) -> Pairs:
        generator, rows = np.random.default_rng(indices), [self.rows[index] for index in indices]
        source = Sequences.of(self.frames(clip, generator, text) for clip, text in rows)
        return Pairs(
            source, targets_of((text for _, text in rows), self.vocabulary, self.max_words)
        )

    def clips(self, keys: Iterable[str], generator: np.random.Generator) -> Sequences:
        return Sequences.of(self.frames(clip, generator) for clip in keys)

    def frames(self, clip: str, generator: np.random.Generator, said: str = "") -> Array:
        texts = [text for text in self.read[clip] if text != said] or [said]
        count = min(int(generator.integers(FEWEST_FRAMES, READ + 1)), self.max_frames)
        drawn = np.array(
            [self.vectors[texts[k]] for k in generator.permutation(len(texts))[:count]]
        )
        alike = unit(drawn + drawn.mean(axis=0))  # frames differ less than captions do
        # A picture shows much that no caption says. The noise stands for that.
        noise = unit(generator.standard_normal((len(alike) + 1, alike.shape[1]), np.float32))
        return unit(alike + self.noise * (noise[0] + FRAME_NOISE * noise[1:]))


def described_there(references: Table, held_out: Iterable[list[str]]) -> set[str]:
    """The clips of which more than half the captions are those of one held-out clip."""
    owners: dict[tuple[str, ...], set[int]] = {}
    for number, texts in enumerate(held_out):
        for text in texts:
            owners.setdefault(tuple(tokenize(text)), set()).add(number)

    def is_held_out(texts: list[str]) -> bool:
        said = {tuple(tokenize(text)) for text in texts}
        shared = Counter(number for words in said for number in owners.get(words, ()))
        return 2 * max(shared.values(), default=0) > len(said)

    return {clip for clip, texts in references.items() if is_held_out(texts)}
