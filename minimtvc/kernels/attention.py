"""Twins of layers/attention.py."""

from minimtvc.backend import Array
from minimtvc.kernels.kernel import Elementwise
from minimtvc.kernels.twin import Twin

FORWARD = Elementwise(
    "attention_hidden",
    "T key, T projected, bool is_real",
    "T hidden",
    "hidden = is_real ? tanh(key + projected) : key + projected;",
)
BACKWARD = Elementwise(
    "attention_hidden_backward",
    "T d_score, T hidden, T w",
    "T d_key",
    "d_key = (1 - hidden * hidden) * w * d_score;",
)


def _forward(keys: Array, projected: Array, is_real: Array) -> tuple[Array]:
    return (FORWARD(keys, projected[:, None], is_real[:, :, None]),)


def _backward(d_scores: Array, hidden: Array, w: Array) -> tuple[Array]:
    return (BACKWARD(d_scores[:, :, None], hidden, w),)


HIDDEN = Twin(_forward, lambda draw: (draw(3, 5, 7), draw(3, 7), draw(3, 5) > 0))
HIDDEN_BACKWARD = Twin(_backward, lambda draw: (draw(3, 5), draw(3, 5, 7), draw(7)))
