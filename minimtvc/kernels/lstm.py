"""Twins of layers/lstm.py. CuPy keeps the name `i` for itself, so the gates are spelled out."""

from minimtvc.backend import Array, array_module
from minimtvc.kernels.twin import Elementwise, Twin

FORWARD = Elementwise(
    "lstm_gates",
    "T z_i, T z_f, T z_g, T z_o, T c_previous",
    "T h, T c, T input, T forget, T candidate, T output, T tanh_c",
    """
    input = (1 + tanh(z_i / 2)) / 2;
    forget = (1 + tanh(z_f / 2)) / 2;
    candidate = tanh(z_g);
    output = (1 + tanh(z_o / 2)) / 2;
    c = forget * c_previous + input * candidate;
    tanh_c = tanh(c);
    h = output * tanh_c;
    """,
)
BACKWARD = Elementwise(
    "lstm_gates_backward",
    "T d_h, T d_c_next, T input, T forget, T candidate, T output, T c_previous, T tanh_c",
    "T d_z_i, T d_z_f, T d_z_g, T d_z_o, T d_c_previous",
    """
    T d_c = d_c_next + d_h * output * (1 - tanh_c * tanh_c);
    d_z_i = d_c * candidate * input * (1 - input);
    d_z_f = d_c * c_previous * forget * (1 - forget);
    d_z_g = d_c * input * (1 - candidate * candidate);
    d_z_o = d_h * tanh_c * output * (1 - output);
    d_c_previous = d_c * forget;
    """,
)


def _blocks(z: Array) -> Array:
    """(B, 4H) as four views (B, H)."""
    return z.reshape(len(z), 4, -1).swapaxes(0, 1)


def _forward(z: Array, c_previous: Array) -> tuple[Array, ...]:
    *state_and_gates, tanh_c = FORWARD(*_blocks(z), c_previous)
    return (*state_and_gates, c_previous, tanh_c)


def _backward(d_h: Array, d_c: Array, cache: tuple[Array, ...]) -> tuple[Array, ...]:
    xp, (B, H) = array_module(d_h), d_h.shape
    d_z, d_c_previous = xp.empty((B, 4 * H), d_h.dtype), xp.empty((B, H), d_h.dtype)
    BACKWARD(d_h, d_c, *cache, *_blocks(d_z), d_c_previous)
    return d_z, d_c_previous


GATES = Twin(_forward, lambda draw: (draw(5, 4 * 7), draw(5, 7)))
GATES_BACKWARD = Twin(
    _backward, lambda draw: (draw(5, 7), draw(5, 7), tuple(draw(5, 7) for _ in range(6)))
)
