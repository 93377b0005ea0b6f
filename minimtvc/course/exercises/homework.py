"""The forward pass is given. But for layer norm, the backward pass is nowhere in the package."""

from typing import Any

import numpy as np
from numpy.random import Generator

from minimtvc.backend import Array, Indices
from minimtvc.course.exercises.keys import arrays, sizes
from minimtvc.course.exercises.kinds import GradientExercise
from minimtvc.course.exercises.parts import AttentionPart, CellPart
from minimtvc.course.exercises.practice_layers import draw_attention, draw_lstm_step
from minimtvc.layers.lstm import sigmoid
from minimtvc.layers.softmax import softmax


def gru(z_x: Array, h_previous: Array, W_h: Array) -> Any:
    """One step of a gated recurrent unit. z_x = W_x x + b has been computed for you.

    z_x: (B, 3H). h_previous: (B, H). W_h: (3H, H). Returns (h, cache), with h: (B, H).
    """
    x_r, x_u, x_n = np.split(z_x, 3, axis=1)
    h_r, h_u, h_n = np.split(h_previous @ W_h.T, 3, axis=1)
    r = sigmoid(x_r + h_r)  # the reset gate
    u = sigmoid(x_u + h_u)  # the update gate
    n = np.tanh(x_n + r * h_n)  # the candidate
    h = u * h_previous + (1 - u) * n
    return h, {"h_previous": h_previous, "W_h": W_h, "h_n": h_n, "r": r, "u": u, "n": n}


def draw_gru(generator: Generator) -> dict[str, Any]:
    B, H = sizes(generator, 2)
    return arrays(generator, z_x=(B, 3 * H), h_previous=(B, H), W_h=(3 * H, H))


def peephole_lstm(z_x: Array, h_previous: Array, c_previous: Array, W_h: Array, P: Array) -> Any:
    """One step of an LSTM whose gates can see the cell state, through the three rows of P.

    z_x: (B, 4H). h_previous, c_previous: (B, H). W_h: (4H, H). P: (3, H).
    Returns ((h, c), cache), with h and c: (B, H).
    """
    z_i, z_f, z_g, z_o = np.split(z_x + h_previous @ W_h.T, 4, axis=1)
    i = sigmoid(z_i + P[0] * c_previous)
    f = sigmoid(z_f + P[1] * c_previous)
    g = np.tanh(z_g)
    c = f * c_previous + i * g
    o = sigmoid(z_o + P[2] * c)
    h = o * np.tanh(c)
    inputs = {"h_previous": h_previous, "c_previous": c_previous, "W_h": W_h, "P": P}
    return (h, c), inputs | {"i": i, "f": f, "g": g, "o": o, "c": c}


def draw_peephole_lstm(generator: Generator) -> dict[str, Any]:
    inputs = draw_lstm_step(generator)
    return inputs | arrays(generator, P=(3, inputs["W_h"].shape[1]))


def multiplicative_attention(
    query: Array, keys: Array, values: Array, lengths: Indices, W_d: Array
) -> Any:
    """Attention whose score is a scaled dot product. Row b has lengths[b] real steps.

    query: (B, H). keys: (B, S, A). values: (B, S, M). W_d: (A, H).
    Returns (context, cache), with context: (B, M).
    """
    _, S, A = keys.shape
    projected = query @ W_d.T
    scores = np.einsum("bsa,ba->bs", keys, projected) / A**0.5
    weights = softmax(np.where(np.arange(S) < lengths[:, None], scores, -np.inf))
    context = np.einsum("bs,bsm->bm", weights, values)
    inputs = {"query": query, "keys": keys, "values": values, "W_d": W_d}
    return context, inputs | {"projected": projected, "weights": weights}


def layer_norm(x: Array, gain: Array, bias: Array) -> Any:
    """Give each row a mean of 0 and a variance of 1, and then a learned gain and bias.

    x: (N, D). gain, bias: (D,). Returns (y, cache), with y: (N, D).
    """
    centred = x - x.mean(axis=1, keepdims=True)
    spread = np.sqrt((centred**2).mean(axis=1, keepdims=True) + 1e-5)
    normalised = centred / spread
    y = gain * normalised + bias
    return y, {"gain": gain, "spread": spread, "normalised": normalised}


def draw_layer_norm(generator: Generator) -> dict[str, Any]:
    N, D = sizes(generator, 2)
    return arrays(generator, x=(N, D + 4), gain=D + 4, bias=D + 4)


_COUNT_USES = "Count each value's uses in forward. Its gradient has one term for each."

EXERCISES = (
    GradientExercise(
        name="gru",
        title="The gated recurrent unit",
        forward=gru,
        draw=draw_gru,
        helpers=[sigmoid],
        part=CellPart(3, ("h",), lambda H: {"W_h": (3 * H, H)}),
        hints=(
            _COUNT_USES,
            "u appears twice in the last line, and h_previous both there and in the product.",
            "The three blocks of z_x and of the product get the same gradient, all but one.",
        ),
    ),
    GradientExercise(
        name="peephole-lstm",
        title="The LSTM with peepholes",
        forward=peephole_lstm,
        draw=draw_peephole_lstm,
        helpers=[sigmoid],
        part=CellPart(4, ("h", "c"), lambda H: {"W_h": (4 * H, H), "P": (3, H)}),
        hints=(
            _COUNT_USES,
            "c now feeds the output gate, so finish that gate before you total c's gradient.",
            "c_previous has three uses. Each row of P is shared by the whole batch.",
        ),
    ),
    GradientExercise(
        name="multiplicative-attention",
        title="Multiplicative attention",
        forward=multiplicative_attention,
        draw=lambda g: {name: value for name, value in draw_attention(g).items() if name != "w"},
        helpers=[softmax],
        time_axis=1,
        part=AttentionPart(("W_d",)),
        hints=(
            "From the context back to the scores, nothing differs from additive attention.",
            "The backward pass of an einsum is an einsum, with the output and one input exchanged.",
            "The factor in front of the scores goes to both of the things that were multiplied.",
        ),
    ),
    GradientExercise(
        name="layer-norm",
        title="Layer normalisation",
        kind="derivation",
        forward=layer_norm,
        draw=draw_layer_norm,
        hints=(
            _COUNT_USES,
            "The mean and the spread depend on x too, so an entry moves its whole row's outputs.",
            "Adding a constant to a row changes nothing, so each row of your d_x must sum to 0.",
        ),
    ),
)
