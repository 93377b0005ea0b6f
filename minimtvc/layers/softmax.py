"""Softmax over the last axis, alone and joined to the cross-entropy loss."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from minimtvc.backend import Array, Indices, array_module
from minimtvc.kernels import twinned
from minimtvc.kernels.softmax import CROSS_ENTROPY_BACKWARD, LOG_SOFTMAX, SOFTMAX, SOFTMAX_BACKWARD
from minimtvc.layers.embedding import check_ids
from minimtvc.layers.parameter import Layer


def _shifted(scores: Array) -> Array:
    # Softmax ignores a common shift, and with the largest score at 0 exp cannot overflow.
    # `.real` changes nothing in training; it lets the complex-step check pass through.
    return scores - scores.real.max(axis=-1, keepdims=True)


@twinned(SOFTMAX)
def softmax(scores: Array) -> Array:
    """p_i = exp(s_i) / sum_k exp(s_k)"""
    exponentials = array_module(scores).exp(_shifted(scores))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


@twinned(SOFTMAX_BACKWARD)
def softmax_backward(d_p: Array, p: Array) -> Array:
    """dp_i/ds_j = p_i ([i = j] - p_j), so d_s_j = p_j (d_p_j - sum_i d_p_i p_i)."""
    return p * (d_p - (d_p * p).sum(axis=-1, keepdims=True))


@twinned(LOG_SOFTMAX)
def log_softmax(scores: Array) -> Array:
    """log p, which stays finite where p itself rounds to 0."""
    xp = array_module(scores)
    shifted = _shifted(scores)
    return shifted - xp.log(xp.exp(shifted).sum(axis=-1, keepdims=True))


class SoftmaxCache(NamedTuple):
    probabilities: Array


class Softmax(Layer):
    def forward(self, scores: Array) -> tuple[Array, SoftmaxCache]:
        """scores: (..., V). Returns probabilities: (..., V)."""
        probabilities = softmax(scores)
        return probabilities, SoftmaxCache(probabilities)

    def backward(self, d_probabilities: Array, cache: SoftmaxCache) -> Array:
        return softmax_backward(d_probabilities, cache.probabilities)


class CrossEntropyCache(NamedTuple):
    log_probabilities: Array  # (N, V)
    targets: Indices  # (N,)
    row_weights: Array  # (N,): 1 / (number of real rows), and 0 for padding


class CrossEntropy(Layer):
    """Softmax, then the mean of -log p(target) over the real rows."""

    def forward(
        self, logits: Array, targets: Indices, is_real: Array | None = None
    ) -> tuple[Array, CrossEntropyCache]:
        """logits: (N, V). targets, is_real: (N,), on the host. Returns the loss: ()."""
        check_ids(targets, logits.shape[1])
        counted = np.ones(len(targets)) if is_real is None else is_real
        row_weights = array_module(logits).asarray(counted / counted.sum(), dtype=logits.dtype)
        log_p = log_softmax(logits)
        loss = -(row_weights * log_p[np.arange(len(targets)), targets]).sum()
        return loss, CrossEntropyCache(log_p, targets, row_weights)

    def backward(self, d_loss: Array, cache: CrossEntropyCache) -> Array:
        """Returns d_logits: (N, V)."""
        return cross_entropy_backward(*cache, d_loss)


class SmoothedCrossEntropy(CrossEntropy):
    """Label smoothing: the target is q = (1 - s) onehot + s / V, and the loss -sum_k q_k log p_k.

    That is (1 - s) of the plain loss, plus s times the mean of -log p over all V words.
    """

    def __init__(self, smoothing: float = 0.1) -> None:
        self.smoothing = smoothing

    def forward(
        self, logits: Array, targets: Indices, is_real: Array | None = None
    ) -> tuple[Array, CrossEntropyCache]:
        plain, cache = super().forward(logits, targets, is_real)
        uniform = -(cache.row_weights * cache.log_probabilities.mean(axis=1)).sum()
        return (1 - self.smoothing) * plain + self.smoothing * uniform, cache

    def backward(self, d_loss: Array, cache: CrossEntropyCache) -> Array:
        """For one row, d_logits = p - q = (p - onehot) + s onehot - s / V."""
        d_logits = super().backward(d_loss, cache)
        N, V = d_logits.shape
        moved = self.smoothing * d_loss * cache.row_weights
        d_logits[np.arange(N), cache.targets] += moved
        d_logits -= moved[:, None] / V
        return d_logits


# A loss class: called with no arguments. Its forward and backward are like CrossEntropy's.
LossType: TypeAlias = Callable[[], Any]


@twinned(CROSS_ENTROPY_BACKWARD)
def cross_entropy_backward(
    log_p: Array, targets: Indices, row_weights: Array, d_loss: Array
) -> Array:
    """For one row, d_logits = p - onehot(target)."""
    d_logits = array_module(log_p).exp(log_p)
    d_logits[np.arange(len(targets)), targets] -= 1
    d_logits *= (d_loss * row_weights)[:, None]
    return d_logits
