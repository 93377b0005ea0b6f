"""Self-critical training (Rennie et al., 2017): learning from a score that has no gradient.

The model draws a sentence s, and a metric gives it a reward r(s). The gradient of the expected
reward is the expectation of (r(s) - baseline) * gradient of log p(s), for any baseline that does
not depend on s. That is the gradient of a cross-entropy on the model's own sentences, in which
each one is weighted by its advantage, r(s) - baseline.
"""

import copy
from typing import Any, NamedTuple

import numpy as np

from minimtvc.backend import Array, Indices, array_module
from minimtvc.layers import CrossEntropy, Dropout, Layer
from minimtvc.layers.dropout import NO_DROPOUT
from minimtvc.layers.packing import Pairs
from minimtvc.layers.softmax import CrossEntropyCache
from minimtvc.models.seq2seq import Seq2Seq
from minimtvc.tokens import NEVER_SAID


def advantages_of(rewards: Array) -> Array:
    """rewards: (sources, samples). A sample's baseline is the mean reward of the other samples."""
    others = (rewards.sum(axis=1, keepdims=True) - rewards) / (rewards.shape[1] - 1)
    return rewards - others


class WeightedCrossEntropy(CrossEntropy):
    """A row with a weight above 0 makes its word likelier, and one below 0 makes it less likely."""

    def __init__(self, weights: Array) -> None:
        self.weights = weights  # (N,)

    def forward(
        self, logits: Array, targets: Indices, is_real: Array | None = None
    ) -> tuple[Array, CrossEntropyCache]:
        # The softmax must be the one that the words were drawn from. If not, probability drains
        # into the words that are never drawn, since no reward can push back.
        xp, is_said = array_module(logits), ~np.isin(np.arange(logits.shape[1]), NEVER_SAID)
        drawn_from = xp.where(xp.asarray(is_said), logits, -np.inf)
        _, (log_p, targets, row_weights) = super().forward(drawn_from, targets, is_real)
        row_weights = row_weights * xp.asarray(self.weights, log_p.dtype)
        loss = -(row_weights * log_p[xp.arange(len(log_p)), targets]).sum()
        # The plain backward pass already multiplies each row by its weight.
        return loss, CrossEntropyCache(log_p, targets, row_weights)


class Rewarded(NamedTuple):
    """A batch of the model's own sentences."""

    pairs: Pairs
    advantages: Array  # (B,)


class SelfCritical(Layer):
    """A task graph with the weights of `graph`. Its loss says nothing of how good the model is."""

    def __init__(self, graph: Seq2Seq) -> None:
        self.graph = graph

    def forward(self, batch: Rewarded, dropout: Dropout = NO_DROPOUT) -> tuple[Array, Any]:
        sentence_of_row = batch.pairs.target.packing().sequence
        decoder = copy.copy(self.graph.decoder)  # the same weights, under this batch's loss
        decoder.loss = WeightedCrossEntropy(batch.advantages[sentence_of_row])
        weighted = Seq2Seq(self.graph.encoder, decoder)
        loss, cache = weighted.forward(batch.pairs, dropout)
        return loss, (weighted, cache)

    def backward(self, d_loss: Array, cache: Any) -> None:
        weighted, inner_cache = cache
        weighted.backward(d_loss, inner_cache)
