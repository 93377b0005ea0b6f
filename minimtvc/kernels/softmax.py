"""The two parts that take a softmax, for a GPU: attention, and the loss on the words."""

from typing import Any

import numpy as np

from minimtvc.backend import Array, Indices, array_module
from minimtvc.kernels.fusing import Elementwise, RowSum
from minimtvc.layers import AdditiveAttention, CrossEntropy, Outer, Shares, SmoothedCrossEntropy
from minimtvc.layers.attention import AttentionCache, AttentionGradients, Memory
from minimtvc.layers.linear import check_ids
from minimtvc.layers.softmax import CrossEntropyCache

SUM_OF_EXP = RowSum("sum_of_exp", "T score, T largest", "exp(score - largest)")
SUM_OF_PRODUCTS = RowSum("sum_of_products", "T d_p, T p", "d_p * p")
SOFTMAX = Elementwise(
    "softmax", "T score, T largest, T total", "T p", "p = exp(score - largest) / total;"
)
SOFTMAX_BACKWARD = Elementwise(
    "softmax_backward", "T d_p, T p, T expected", "T d_score", "d_score = p * (d_p - expected);"
)
LOG_SOFTMAX = Elementwise(
    "log_softmax", "T score, T largest, T total", "T log_p", "log_p = score - largest - log(total);"
)
HIDDEN = Elementwise("hidden", "T key, T projected", "T hidden", "hidden = tanh(key + projected);")
HIDDEN_BACKWARD = Elementwise(
    "hidden_backward", "T d_score, T h, T w", "T d_key", "d_key = (1 - h * h) * w * d_score;"
)
LOSS_BACKWARD = Elementwise(
    "cross_entropy_backward",
    "T log_p, int64 word, int64 target, T weight",
    "T d_logit",
    "d_logit = (exp(log_p) - T(word == target)) * weight;",
)


def _with_row_totals(scores: Array) -> tuple[Array, Array, Array]:
    largest = scores.max(axis=-1, keepdims=True)
    return scores, largest, SUM_OF_EXP(scores, largest)


class FusedAttention(AdditiveAttention):
    def step(self, query: Array, memory: Memory) -> tuple[Array, Any]:
        hidden = HIDDEN(memory.keys, (query @ self.W_d.value.T)[:, None])
        # Of a 3-D array CuPy would make many small products, and of a 2-D one it makes one.
        scores = (hidden.reshape(-1, hidden.shape[2]) @ self.w.value).reshape(hidden.shape[:2])
        masked = array_module(scores).where(memory.is_real, scores, -np.inf)
        weights = SOFTMAX(*_with_row_totals(masked))
        context = (weights[:, None] @ memory.values)[:, 0]
        return context, AttentionCache(query, memory.values, hidden, weights)

    def step_backward(self, d_context: Array, cache: Any) -> AttentionGradients:
        query, values, hidden, weights = cache
        d_weights = (values @ d_context[:, :, None])[:, :, 0]
        d_scores = SOFTMAX_BACKWARD(d_weights, weights, SUM_OF_PRODUCTS(d_weights, weights))
        d_w = d_scores.reshape(-1) @ hidden.reshape(d_scores.size, -1)
        d_keys = HIDDEN_BACKWARD(d_scores[:, :, None], hidden, self.w.value)
        d_projected = d_keys.sum(axis=1)
        shares = Shares((self.W_d, Outer(d_projected, query)), (self.w, d_w))
        d_query = d_projected @ self.W_d.value
        return AttentionGradients(d_query, d_keys, (weights, d_context), shares)


class FusedCrossEntropy(CrossEntropy):
    def forward(
        self, logits: Array, targets: Indices, is_real: Array | None = None
    ) -> tuple[Array, CrossEntropyCache]:
        xp, (N, V) = array_module(logits), logits.shape
        if array_module(targets) is np:  # a replay checks its ids before it uploads them
            check_ids(np.asarray(targets), V)
        log_p, targets = LOG_SOFTMAX(*_with_row_totals(logits)), xp.asarray(targets, np.int64)
        counted = xp.ones(N) if is_real is None else xp.asarray(is_real)
        row_weights = (counted / counted.sum()).astype(log_p.dtype)
        loss = -(row_weights * log_p[xp.arange(N), targets]).sum()
        return loss, CrossEntropyCache(log_p, targets, row_weights)

    def backward(self, d_loss: Array, cache: CrossEntropyCache) -> Array:
        log_p, targets, row_weights = cache
        words = array_module(log_p).arange(log_p.shape[1], dtype=np.int64)
        return LOSS_BACKWARD(log_p, words, targets[:, None], (d_loss * row_weights)[:, None])


class FusedSmoothedCrossEntropy(SmoothedCrossEntropy, FusedCrossEntropy):
    """The plain smoothing, whose `super()` is now the fused loss."""
