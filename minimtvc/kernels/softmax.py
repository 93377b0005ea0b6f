"""Twins of layers/softmax.py. Each is a sum over rows, and then one pass over the entries."""

import numpy as np

from minimtvc.backend import Array, Indices, array_module
from minimtvc.kernels.kernel import Elementwise, RowSum
from minimtvc.kernels.twin import Twin

SUM_OF_EXP = RowSum("sum_of_exp", "T score, T largest", "exp(score - largest)")
SUM_OF_PRODUCTS = RowSum("sum_of_products", "T d_p, T p", "d_p * p")
NORMALISE = Elementwise(
    "softmax", "T score, T largest, T total", "T p", "p = exp(score - largest) / total;"
)
NORMALISE_LOG = Elementwise(
    "log_softmax", "T score, T largest, T total", "T log_p", "log_p = score - largest - log(total);"
)
BACKWARD = Elementwise(
    "softmax_backward", "T d_p, T p, T expected", "T d_score", "d_score = p * (d_p - expected);"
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


def _loss_backward(
    log_p: Array, targets: Indices, row_weights: Array, d_loss: Array
) -> tuple[Array]:
    xp = array_module(log_p)
    words, wanted = xp.arange(log_p.shape[1], dtype=np.int64), xp.asarray(targets, np.int64)
    weights = xp.asarray(d_loss * row_weights, log_p.dtype)
    return (LOSS_BACKWARD(log_p, words, wanted[:, None], weights[:, None]),)


SOFTMAX = Twin(lambda scores: (NORMALISE(*_with_row_totals(scores)),), lambda draw: (draw(5, 7),))
LOG_SOFTMAX = Twin(lambda scores: (NORMALISE_LOG(*_with_row_totals(scores)),), SOFTMAX.example)
SOFTMAX_BACKWARD = Twin(
    lambda d_p, p: (BACKWARD(d_p, p, SUM_OF_PRODUCTS(d_p, p)),),
    lambda draw: (draw(5, 7), draw(5, 7)),
)
CROSS_ENTROPY_BACKWARD = Twin(
    _loss_backward, lambda draw: (-(draw(4, 7) ** 2) / 30, np.array([3, 0, 6, 3]), draw(4), 0.7)
)
