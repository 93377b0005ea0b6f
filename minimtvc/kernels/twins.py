"""The twins of attention, softmax and Adam."""

import numpy as np

from minimtvc.backend import Array, Indices, array_module
from minimtvc.kernels.twin import Elementwise, RowSum, Twin

ATTEND = Elementwise(
    "attention_hidden",
    "T key, T projected",
    "T hidden",
    "hidden = tanh(key + projected);",
)
ATTEND_BACKWARD = Elementwise(
    "attention_hidden_backward",
    "T d_score, T hidden, T w",
    "T d_key",
    "d_key = (1 - hidden * hidden) * w * d_score;",
)


def _attend(keys: Array, projected: Array) -> tuple[Array]:
    return (ATTEND(keys, projected[:, None]),)


def _attend_backward(d_scores: Array, hidden: Array, w: Array) -> tuple[Array]:
    return (ATTEND_BACKWARD(d_scores[:, :, None], hidden, w),)


HIDDEN = Twin(_attend, lambda draw: (draw(3, 5, 7), draw(3, 7)))
HIDDEN_BACKWARD = Twin(_attend_backward, lambda draw: (draw(3, 5), draw(3, 5, 7), draw(7)))
SCORES = Twin(
    # Of a 3-D array CuPy would make many small products, and of a 2-D one it makes one.
    lambda hidden, w: ((hidden.reshape(-1, len(w)) @ w).reshape(hidden.shape[:2]),),
    lambda draw: (draw(3, 5, 7), draw(7)),
)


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


UPDATE = Elementwise(
    "adam_update",
    "T grad, T mean_rate, T square_rate, T step_size, T floor_of_spread",
    "T value, T mean, T square",
    """
    mean += mean_rate * (grad - mean);
    square += square_rate * (grad * grad - square);
    value -= step_size * mean / (sqrt(square) + floor_of_spread);
    """,
)


def _update(
    value: Array,
    grad: Array,
    mean: Array,
    square: Array,
    step: int,
    learning_rate: float,
    beta1: float,
    beta2: float,
    epsilon: float,
) -> tuple[()]:
    root = (1 - beta2**step) ** 0.5
    scalars = (1 - beta1, 1 - beta2, learning_rate * root / (1 - beta1**step), epsilon * root)
    UPDATE(grad, *map(value.dtype.type, scalars), value, mean, square)
    return ()


ADAM_UPDATE = Twin(_update, lambda draw: (draw(35), draw(35), draw(35), draw(35) ** 2, 3, 0.5))
