"""Practice through time. Each docstring is the task, and each body the answer key."""

from typing import Any

import numpy as np
from numpy.random import Generator

from minimtvc import layers
from minimtvc.backend import Array, Indices
from minimtvc.course.exercises import keys as library
from minimtvc.course.exercises.keys import arrays, ragged, sizes
from minimtvc.course.exercises.parts import LoopPart
from minimtvc.course.exercises.practice_layers import practice
from minimtvc.layers.attentive_cell import AttentiveCell
from minimtvc.layers.dropout import NO_DROPOUT
from minimtvc.layers.through_time import unroll
from minimtvc.models.frames import FrameEmbedding
from minimtvc.models.predictor import FeedbackCell


def rnn_through_time(x: Array, h_0: Array, W_x: Array, W_h: Array, b: Array) -> Any:
    """h_t = tanh(W_x x_t + W_h h_{t-1} + b), for every step.

    x: (T, B, D). h_0: (B, H), the state before the first step. W_x: (H, D). W_h: (H, H). b: (H,).
    Return (h, cache), with h: (T, B, H), which does not include h_0.
    """
    return library.holding(layers.RNN, W_x=W_x, W_h=W_h, b=b).forward(x, h_0)


def draw_rnn(generator: Generator) -> dict[str, Any]:
    T, B, D, H = sizes(generator, 4)
    return arrays(generator, x=(T + 4, B, D), h_0=(B, H), W_x=(H, D), W_h=(H, H), b=H)


def lstm_through_time(x: Array, h_0: Array, c_0: Array, W_x: Array, W_h: Array, b: Array) -> Any:
    """The LSTM, for every step.

        z = W_x x_t + W_h h_{t-1} + b, cut into four blocks in the order i, f, g, o
        c_t = sigmoid(z_f) * c_{t-1} + sigmoid(z_i) * tanh(z_g)
        h_t = sigmoid(z_o) * tanh(c_t)

    x: (T, B, D). h_0, c_0: (B, H). W_x: (4H, D). W_h: (4H, H). b: (4H,).
    Return (h, cache), with h: (T, B, H), which does not include h_0.
    """
    packing = layers.Packing([len(x)] * len(h_0))
    (h, _), cache = library.lstm(W_x, W_h, b).forward(packing.pack(x), packing, (h_0, c_0))
    return packing.unpack(h), cache


def draw_lstm(generator: Generator) -> dict[str, Any]:
    T, B, D, H = sizes(generator, 4)
    weights = arrays(generator, W_x=(4 * H, D), W_h=(4 * H, H), b=4 * H)
    return arrays(generator, x=(T + 1, B, D), h_0=(B, H), c_0=(B, H)) | weights


def bilstm(
    x: Array,
    lengths: Indices,
    W_x_right: Array,
    W_h_right: Array,
    b_right: Array,
    W_x_left: Array,
    W_h_left: Array,
    b_left: Array,
) -> Any:
    """Two LSTMs, as in lstm-through-time, each starting from h = c = 0.

    Sequence b has lengths[b] real steps, and the rest of x is junk. The `right` LSTM reads the
    real steps from first to last, and the `left` one from last to first. h[t, b] is the state
    of each just after it has read x[t, b], the right one first. On padding h is 0.

    x: (T, B, D). W_x: (4H, D). W_h: (4H, H). b: (4H,). Return (h, cache), with h: (T, B, 2H).
    """
    layer, packing = library.holding(layers.BiLSTM), layers.Packing(lengths)
    layer.rightward = library.lstm(W_x_right, W_h_right, b_right)
    layer.leftward = library.lstm(W_x_left, W_h_left, b_left)
    (h, _), cache = layer.forward(packing.pack(x), packing)
    return packing.unpack(h), cache


def draw_bilstm(generator: Generator) -> dict[str, Any]:
    (D, H), (T, B) = generator.permutation([2, 3]), generator.permutation([4, 5])
    shapes = {"W_x": (4 * H, D), "W_h": (4 * H, H), "b": 4 * H}
    both = {f"{name}_{way}": shapes[name] for way in ("right", "left") for name in shapes}
    return arrays(generator, x=(T, B, D), **both) | {"lengths": ragged(generator, T, B)}


def attentive_decoder(
    z_x: Array,
    h_0: Array,
    keys: Array,
    values: Array,
    source_lengths: Indices,
    W_d: Array,
    w: Array,
    W_c: Array,
    W_h: Array,
) -> Any:
    """A decoder that attends at every step. Its cell is the vanilla RNN, to keep it short.

        context_t = attention(h_{t-1}, keys, values, source_lengths, W_d, w), as in that exercise
        h_t = tanh(z_x[t] + W_c context_t + W_h h_{t-1})

    z_x: (T, B, H). h_0: (B, H). keys: (B, S, A). values: (B, S, M).
    W_d: (A, H). w: (A,). W_c: (H, M). W_h: (H, H). Return (h, cache), with h: (T, B, H).
    """
    cell = AttentiveCell(
        library.holding(layers.RNNCell, W_h=W_h),
        library.holding(layers.AdditiveAttention, W_d=W_d, w=w),
        library.linear(W_c),
        library.memory(keys, values, source_lengths),
    )
    packing = layers.Packing([len(z_x)] * len(h_0))
    return packing.unpack(unroll(cell, packing.pack(z_x), packing, (h_0,)).states[0]), None


def draw_attentive_decoder(generator: Generator) -> dict[str, Any]:
    (B, T), (S, H, A, M) = generator.permutation([2, 3]), generator.permutation([2, 3, 4, 5])
    inputs = arrays(generator, z_x=(T + 2, B, H), h_0=(B, H), keys=(B, S, A), values=(B, S, M))
    weights = arrays(generator, W_d=(A, H), w=A, W_c=(H, M), W_h=(H, H))
    return inputs | weights | {"source_lengths": ragged(generator, S, B)}


def prediction(frame_0: Array, h_0: Array, steps: int, W_x: Array, W_h: Array, W_y: Array) -> Any:
    """A decoder that reads its own last prediction, for t = 1 ... steps.

        h_t = tanh(W_x frame_{t-1} + W_h h_{t-1})
        frame_t = W_y h_t

    frame_0: (B, F). h_0: (B, H). W_x: (H, F). W_h: (H, H). W_y: (F, H).
    Return (frames, cache), with frames: (steps, B, F), which does not include frame_0.
    """
    rnn = library.holding(layers.RNNCell, W_h=W_h)
    no_embedding = library.holding(FrameEmbedding, W=np.eye(len(W_y)), b=np.zeros(len(W_y)))
    cell = FeedbackCell(no_embedding, library.linear(W_x), rnn, library.linear(W_y), NO_DROPOUT)
    packing = layers.Packing([steps] * len(h_0))
    unrolled = unroll(cell, np.zeros((len(packing.time), 0)), packing, (h_0, frame_0))
    return packing.unpack(unrolled.states[-1]), None


def draw_prediction(generator: Generator) -> dict[str, Any]:
    T, B, F, H = sizes(generator, 4)
    weights = arrays(generator, W_x=(H, F), W_h=(H, H), W_y=(F, H))
    return arrays(generator, frame_0=(B, F), h_0=(B, H)) | weights | {"steps": T}


RNN_THROUGH_TIME = practice(
    name="rnn-through-time",
    title="Backpropagation through time",
    forward=rnn_through_time,
    draw=draw_rnn,
    part=LoopPart(1, ("h_0",)),
    time_axis=0,
    hints=(
        "Walk the steps from last to first, and keep a `carry` that starts as zeros.",
        "h_t is an output and also feeds step t + 1, so it gets d_output[t] plus the carry.",
        "Every step adds to the weights' gradients. The last carry is the gradient of h_0.",
    ),
)
LSTM_THROUGH_TIME = practice(
    name="lstm-through-time",
    title="The LSTM through time",
    forward=lstm_through_time,
    draw=draw_lstm,
    part=LoopPart(4, ("h_0", "c_0")),
    time_axis=0,
    hints=(
        "Your answer to lstm-step can be the body of both loops.",
        "There are two carries now. d_output adds to h's, and c's gets nothing from outside.",
        "A step's d_z is the d_y of the linear layer z_x = W_x x_t + b.",
    ),
)
BILSTM = practice(
    name="bilstm",
    title="The BiLSTM on a ragged batch",
    forward=bilstm,
    draw=draw_bilstm,
    halves=("the rightward direction", "the leftward direction"),
    time_axis=0,
    hints=(
        "x[::-1] would make a short sequence start on junk. Reverse each within its own length.",
        "The backward pass of that reversal is the same reversal, and of a mask the same mask.",
        "Mask d_output, split it, and run lstm-through-time twice. Both ways add to d_x.",
    ),
)
ATTENTIVE_DECODER = practice(
    name="attentive-decoder",
    title="The attentive decoder",
    forward=attentive_decoder,
    draw=draw_attentive_decoder,
    time_axis=0,
    hints=(
        "Call your answer to attention at each step, and keep each step's cache.",
        "h_{t-1} has three uses: as an output, in the cell, and as attention's query.",
        "Every step reads the same keys and values, so they add up like weights.",
    ),
)
PREDICTION = practice(
    name="prediction",
    title="Prediction through its own outputs",
    forward=prediction,
    draw=draw_prediction,
    time_axis=0,
    hints=(
        "Two things go from step to step, h and the frame, so two carries come back.",
        "frame_t gets d_output's gradient, plus what step t + 1 sends back through W_x.",
        "Only then go back through W_y, and add h's own carry.",
    ),
)
