"""Practice on single steps. Each docstring is the task, and each body the answer key."""

from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from minimtvc import layers
from minimtvc.backend import Array, Indices
from minimtvc.course.exercises import keys as library
from minimtvc.course.exercises.keys import arrays, ragged, sizes
from minimtvc.course.exercises.kinds import GradientExercise
from minimtvc.course.exercises.parts import AttentionPart, CellPart, loss_part
from minimtvc.layers.dropout import DropoutCache

practice = partial(GradientExercise, kind="practice")


def linear(x: Array, W: Array, b: Array) -> Any:
    """y = W x + b for every row of x.

    x: (N, D). W: (H, D). b: (H,). Return (y, cache), with y: (N, H).
    The cache is yours: put in it whatever backward will need.
    """
    return library.linear(W, b).forward(x)


def draw_linear(generator: Generator) -> dict[str, Any]:
    N, D, H = sizes(generator, 3)
    return arrays(generator, x=(N, D), W=(H, D), b=H)


def cross_entropy(logits: Array, targets: Indices) -> Any:
    """loss = the mean over rows n of -log softmax(logits[n])[targets[n]].

    logits: (N, V), and they may be as large as 1000. targets: (N,) integers.
    Return (loss, cache), with the loss a single number.
    """
    return layers.CrossEntropy().forward(logits, targets)


def draw_cross_entropy(generator: Generator) -> dict[str, Any]:
    N, V = sizes(generator, 2)
    offsets = 1000 * (np.arange(N) == 0)[:, None]
    return {
        "logits": generator.normal(size=(N, V)) + offsets,
        "targets": generator.integers(V, size=N),
    }


def embedding(ids: Indices, W: Array) -> Any:
    """Look up a row of W for each word.

    ids: (T, B) integers, of which some repeat. W: (V, E).
    Return (rows, cache), with rows: (T, B, E).
    """
    return library.holding(layers.Embedding, W=W).forward(ids)


def draw_embedding(generator: Generator) -> dict[str, Any]:
    T, B, E = sizes(generator, 3)
    return {
        "ids": generator.integers(T * B - 1, size=(T, B)),
        **arrays(generator, W=(T * B + 1, E)),
    }


def dropout(x: Array, kept: Array, rate: float) -> Any:
    """Inverted dropout: y is 0 where `kept` is False, and equals x on average.

    x: (N, D). kept: (N, D) booleans, each True with probability 1 - rate.
    Return (y, cache), with y: (N, D).
    """
    # Dropout's backward pass is its forward pass with the mask already drawn.
    return layers.Dropout.backward(x, DropoutCache(kept / (1 - rate))), None


def draw_dropout(generator: Generator) -> dict[str, Any]:
    N, D = sizes(generator, 2)
    kept = generator.permutation(np.arange(N * D) % 3 > 0).reshape(N, D)
    return arrays(generator, x=(N, D)) | {"kept": kept, "rate": generator.uniform(0.1, 0.4)}


def rnn_step(z_x: Array, h_previous: Array, W_h: Array) -> Any:
    """h = tanh(z_x + W_h h_previous), where z_x = W_x x + b has been computed for you.

    z_x, h_previous: (B, H). W_h: (H, H). Return (h, cache), with h: (B, H).
    """
    (h,), cache = library.holding(layers.RNNCell, W_h=W_h).step(z_x, (h_previous,))
    return h, cache


def draw_rnn_step(generator: Generator) -> dict[str, Any]:
    B, H = sizes(generator, 2)
    return arrays(generator, z_x=(B, H), h_previous=(B, H), W_h=(H, H))


def lstm_step(z_x: Array, h_previous: Array, c_previous: Array, W_h: Array) -> Any:
    """One LSTM step. z_x = W_x x + b has been computed for you.

        z = z_x + W_h h_previous, cut into four blocks in the order i, f, g, o
        i = sigmoid(z_i)    f = sigmoid(z_f)    g = tanh(z_g)    o = sigmoid(z_o)
        c = f * c_previous + i * g
        h = o * tanh(c)

    z_x: (B, 4H). h_previous, c_previous: (B, H). W_h: (4H, H).
    Return ((h, c), cache), with h and c: (B, H).
    """
    return library.holding(layers.LSTMCell, W_h=W_h).step(z_x, (h_previous, c_previous))


def draw_lstm_step(generator: Generator) -> dict[str, Any]:
    B, H = sizes(generator, 2)
    return arrays(generator, z_x=(B, 4 * H), h_previous=(B, H), c_previous=(B, H), W_h=(4 * H, H))


def attention(
    query: Array, keys: Array, values: Array, lengths: Indices, W_d: Array, w: Array
) -> Any:
    """Additive attention. Row b has lengths[b] real steps i, and the rest is padding.

        e_i = w . tanh(keys_i + W_d query)
        alpha = softmax(e), over the real steps only
        context = sum_i alpha_i values_i

    query: (B, H). keys: (B, S, A). values: (B, S, M). W_d: (A, H). w: (A,).
    Return (context, cache), with context: (B, M).
    """
    layer = library.holding(layers.AdditiveAttention, W_d=W_d, w=w)
    return layer.step(query, library.memory(keys, values, lengths))


def draw_attention(generator: Generator) -> dict[str, Any]:
    B, S, H, A, M = sizes(generator, 5)
    floats = arrays(generator, query=(B, H), keys=(B, S, A), values=(B, S, M), W_d=(A, H), w=A)
    return floats | {"lengths": ragged(generator, S, B)}


def shared_parameter(x_a: Array, x_b: Array, W: Array, U_a: Array, U_b: Array) -> Any:
    """Two tasks, each with its own head U, share the encoder W.

        y_a = U_a tanh(W x_a)        y_b = U_b tanh(W x_b)

    x_a: (N, D). x_b: (K, D). W: (H, D). U_a: (V, H). U_b: (F, H).
    Return ((y_a, y_b), cache), with y_a: (N, V) and y_b: (K, F).
    """
    encoded = [np.tanh(library.linear(W).forward(x)[0]) for x in (x_a, x_b)]
    heads = zip((U_a, U_b), encoded, strict=True)
    return tuple(library.linear(U).forward(h)[0] for U, h in heads), None


def draw_shared_parameter(generator: Generator) -> dict[str, Any]:
    N, K, D, H, V, F = sizes(generator, 6)
    return arrays(generator, x_a=(N, D), x_b=(K, D), W=(H, D), U_a=(V, H), U_b=(F, H))


LINEAR = practice(
    name="linear",
    title="The linear layer",
    forward=linear,
    draw=draw_linear,
    hints=(
        "Each gradient has the shape of its input, and only one product gives that shape.",
        "Every row uses the same W and b, so their gradients are sums over the rows.",
        "y[n, h] = sum_d W[h, d] x[n, d] + b[h], so d_W[h, d] = sum_n d_y[n, h] x[n, d].",
    ),
)
CROSS_ENTROPY = practice(
    name="cross-entropy",
    title="Softmax with cross-entropy",
    forward=cross_entropy,
    draw=draw_cross_entropy,
    part=loss_part,
    hints=(
        "Subtracting each row's largest logit changes no probability, and stops the overflow.",
        "For a row s of logits, -log p[target] = log(sum_k exp(s_k)) - s[target]. Take each term.",
        "One row's gradient is p minus a one-hot vector. Then come the mean, and d_output.",
    ),
)
EMBEDDING = practice(
    name="embedding",
    title="The embedding layer",
    forward=embedding,
    draw=draw_embedding,
    hints=(
        "A row of W gets gradient from every position at which it was looked up.",
        "Try `a = np.zeros(2); a[[0, 0]] += 1`. Is a[0] what you expected?",
        "Loop over the positions, or use np.add.at.",
    ),
)
DROPOUT = practice(
    name="dropout",
    title="Inverted dropout",
    forward=dropout,
    draw=draw_dropout,
    hints=(
        "An entry survives with probability 1 - rate. What factor brings its mean back to x?",
        "Given the mask, each output is its input times a constant. So is each gradient.",
    ),
)
RNN_STEP = practice(
    name="rnn-step",
    title="One step of the vanilla RNN",
    forward=rnn_step,
    draw=draw_rnn_step,
    part=CellPart(1, ("h",), lambda H: {"W_h": (H, H)}),
    hints=(
        "Examples are rows, so W_h h_previous is written h_previous @ W_h.T.",
        "Go back through the tanh first. What is left is the linear layer.",
        "The slope of tanh, in terms of its own output h, is 1 - h**2.",
    ),
)
LSTM_STEP = practice(
    name="lstm-step",
    title="One step of the LSTM",
    forward=lstm_step,
    draw=draw_lstm_step,
    part=CellPart(4, ("h", "c"), lambda H: {"W_h": (4 * H, H)}),
    hints=(
        "d_output is a pair (d_h, d_c). Undo the forward lines from the last to the first.",
        "c is an output and also goes into h, so its gradient has two terms.",
        "Find each gate's gradient, multiply by s * (1 - s) or by 1 - g**2, and concatenate.",
    ),
)
ATTENTION = practice(
    name="attention",
    title="Additive attention",
    forward=attention,
    draw=draw_attention,
    time_axis=1,
    part=AttentionPart(("W_d", "w")),
    hints=(
        "Set the padding's scores to -inf before the softmax. Backward then needs no mask.",
        "Each alpha depends on every score: d_e = alpha * (d_alpha - sum(d_alpha * alpha)).",
        "W_d query was added to all S keys, so its gradient is a sum over S.",
    ),
)
SHARED_PARAMETER = practice(
    name="shared-parameter",
    title="A parameter shared by two tasks",
    forward=shared_parameter,
    draw=draw_shared_parameter,
    hints=(
        "d_output is a pair. Go back through each task as if the other did not exist.",
        "You now have two gradients for W. It is the same as a weight used at two time steps.",
    ),
)
