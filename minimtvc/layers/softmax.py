"""Softmax over the last axis, alone and joined to the cross-entropy loss."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from minimtvc.backend import Array, Indices, array_module, as_array
from minimtvc.layers.linear import check_ids
from minimtvc.layers.parameter import Layer


def _shifted(scores: Array) -> Array:
    # Softmax ignores a common shift, and with the largest score at 0 exp cannot overflow.
    return scores - scores.max(axis=-1, keepdims=True)


def softmax(scores: Array) -> Array:
    """p_i = exp(s_i) / sum_k exp(s_k)"""
    exponentials = array_module(scores).exp(_shifted(as_array(scores)))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


def softmax_backward(d_p: Array, p: Array) -> Array:
    """dp_i/ds_j = p_i ([i = j] - p_j), so d_s_j = p_j (d_p_j - sum_i d_p_i p_i)."""
    p = as_array(p)
    return p * (d_p - (d_p * p).sum(axis=-1, keepdims=True))


def log_softmax(scores: Array) -> Array:
    """log p, which stays finite where p itself rounds to 0."""
    xp = array_module(scores)
    shifted = _shifted(as_array(scores))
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
    """Softmax of the scores, or logits, and then the mean of -log p(target) over the real rows."""

    def forward(
        self, logits: Array, targets: Indices, is_real: Array | None = None
    ) -> tuple[Array, CrossEntropyCache]:
        """logits: (N, V). targets, is_real: (N,). Returns the loss, a single number."""
        xp, log_p, targets = array_module(logits), log_softmax(logits), as_array(targets)
        N, V = log_p.shape
        check_ids(targets, V)
        counted = xp.ones(N) if is_real is None else xp.asarray(is_real)
        row_weights = (counted / counted.sum()).astype(log_p.dtype)
        loss = -(row_weights * log_p[xp.arange(N), targets]).sum()
        return loss, CrossEntropyCache(log_p, targets, row_weights)

    def backward(self, d_loss: Array, cache: CrossEntropyCache) -> Array:
        """For one row, d_logits = p - onehot(target). Returns d_logits: (N, V)."""
        log_p, targets, row_weights = cache
        xp = array_module(log_p)
        d_logits = xp.exp(log_p)
        d_logits[xp.arange(len(targets)), targets] -= 1
        d_logits *= (d_loss * row_weights)[:, None]
        return d_logits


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
        d_logits[array_module(d_logits).arange(N), cache.targets] += moved
        d_logits -= moved[:, None] / V
        return d_logits


# A loss class: called with no arguments. Its forward and backward are like CrossEntropy's.
LossType: TypeAlias = Callable[[], Any]
