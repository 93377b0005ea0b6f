"""The batches of `training.self_critical`, for the graph in models/self_critical.py."""

from typing import Any

import numpy as np

from minimtvc.backend import Indices
from minimtvc.data import Pairs, Sequences
from minimtvc.data.vocabulary import SPECIAL_WORDS
from minimtvc.decoding import sample
from minimtvc.evaluation.reward import CiderReward
from minimtvc.models.grouping import Repeated
from minimtvc.models.self_critical import Rewarded, advantages_of
from minimtvc.models.seq2seq import Seq2Seq
from minimtvc.tokens import END


class RewardedSamples:
    """One example for each clip or premise: what the model now says of it, and the rewards."""

    def __init__(self, graph: Seq2Seq, examples: Any, samples: int) -> None:
        self.graph, self.examples, self.samples = graph, examples, samples
        self.keys, tokenize = list(examples.references), examples.vocabulary.tokenize
        # The end counts as a word. If not, the model would learn to stop after "with a".
        self.reward = CiderReward(
            {
                key: [[*tokenize(text), SPECIAL_WORDS[END]] for text in texts]
                for key, texts in examples.references.items()
            }
        )

    def __len__(self) -> int:
        return len(self.keys)

    def batch(self, indices: Indices) -> Rewarded:
        generator, keys = np.random.default_rng(indices), [self.keys[index] for index in indices]
        source, owners = (
            self.examples.clips(keys, generator),
            np.arange(len(keys)).repeat(self.samples),
        )
        copies = Sequences(source.values[:, owners], source.lengths[owners])
        seed, words = int(generator.integers(2**32)), self.examples.vocabulary.words
        drawn = sample(self.graph, copies, seed=seed, max_words=self.examples.max_words)
        rewards = [
            self.reward(keys[owner], [words[word] for word in said.words])
            for owner, said in zip(owners, drawn, strict=True)
        ]
        pairs = Pairs(Repeated.of(source, owners), Sequences.of(said.words for said in drawn))  # type: ignore[arg-type]
        return Rewarded(pairs, advantages_of(np.reshape(rewards, (len(keys), -1))).ravel())
