"""The find-the-bug exercises."""

from functools import partial

from minimtvc import layers
from minimtvc.course.exercises.bug_exercise import BugExercise

_hunt = partial(
    BugExercise,
    hints=(
        "The forward pass is right. Start from the tensors that the report calls wrong.",
        "A right gradient clears every line that feeds it. Which lines feed only wrong ones?",
        "Derive each of those lines afresh from the forward line that it undoes. One differs.",
    ),
)

EXERCISES = (
    _hunt(
        name="bug-linear",
        title="Mend the linear layer",
        layer=layers.Linear,
        example="linear",
        bugs=[
            ("self.W.grad += d_y.T", "self.W.grad = d_y.T"),
            ("self.b.grad += d_y.sum(axis=0)", "self.b.grad += d_y.mean(axis=0)"),
            ("+= d_y.T @ cache.x", "+= (cache.x.T @ d_y).reshape(self.W.grad.shape)"),
            ("self.b.grad += d_y", "self.b.grad -= d_y"),
        ],
    ),
    _hunt(
        name="bug-cross-entropy",
        title="Mend softmax with cross-entropy",
        layer=layers.CrossEntropy,
        example="cross-entropy",
        bugs=[
            ("targets] -= 1", "targets] += 1"),
            ("(d_loss * row_weights)[:, None]", "d_loss / len(row_weights)"),
            ("(d_loss * row_weights)[:, None]", "row_weights[:, None]"),
            ("d_logits[np.arange(len(targets)), targets]", "d_logits[:, targets]"),
            (".exp(log_p)", ".exp(log_p, out=log_p)"),
        ],
    ),
    _hunt(
        name="bug-embedding",
        title="Mend the embedding",
        layer=layers.Embedding,
        example="embedding",
        bugs=[
            ("array_module(d_rows).add.at(self.W.grad, cache.ids, d_rows)", wrong)
            for wrong in (
                "self.W.grad[cache.ids] = self.W.grad[cache.ids] + d_rows",
                "array_module(d_rows).subtract.at(self.W.grad, cache.ids, d_rows)",
                "array_module(d_rows).add.at(self.W.grad, cache.ids, d_rows / len(d_rows))",
            )
        ],
    ),
    _hunt(
        name="bug-rnn",
        title="Mend backpropagation through the vanilla RNN",
        layer=layers.RNN,
        example="RNN, plain loop",
        time_axis=0,
        bugs=[
            ("(d_h[t] + carry)", "d_h[t]"),
            ("self.W_h.grad += d_z", "self.W_h.grad = d_z"),
            ("carry = d_z @ self.W_h.value", "carry = d_z @ self.W_h.value.T"),
            ("h[t - 1] if t > 0 else h_0", "h[t - 1]"),
            ("(1 - h[t] ** 2)", "(1 - xp.tanh(h[t]) ** 2)"),
            ("carry = d_z @", "carry += d_z @"),
        ],
    ),
    _hunt(
        name="bug-lstm",
        title="Mend the LSTM",
        layer=layers.LSTM,
        example="LSTM",
        bugs=[
            ("d_c = d_c + d_h * o", "d_c = d_h * o"),
            ("d_c * c_previous * f", "d_c * tanh_c * f"),
            ("d_c * i * (1 - g**2)", "d_c * i * g * (1 - g)"),
            ("[d_z_i, d_z_f, d_z_g, d_z_o]", "[d_z_i, d_z_f, d_z_o, d_z_g]"),
            ("return d_z, d_c * f", "return d_z, d_c"),
            ("d_z_o = d_h * tanh_c", "d_z_o = d_c * tanh_c"),
        ],
    ),
    _hunt(
        name="bug-bilstm",
        title="Mend the BiLSTM",
        layer=layers.BiLSTM,
        example="BiLSTM",
        bugs=[
            ("d_x_left[cache.leftward.unrolled.packing.reverse]", "d_x_left"),
            ("d_h[:, H:][reverse]", "d_h[:, H:]"),
            ("d_h[:, H:][reverse]", "d_h[:, H:][::-1]"),
            ("tuple(part[:, H:] for", "tuple(part[:, :H] for"),
        ],
    ),
    _hunt(
        name="bug-attention",
        title="Mend attention",
        layer=layers.AdditiveAttention,
        example="attention",
        bugs=[
            ("softmax_backward(d_weights, weights)", "d_weights * weights * (1 - weights)"),
            ("d_keys.sum(axis=1)", "d_keys.mean(axis=1)"),
            ("d_projected @ self.W_d.value,", "d_projected @ self.W_d.value.T,"),
            ("d_values[cache.slots] + self.key", "self.key"),
            ("(1 - hidden**2) * w", "(1 - hidden**2)"),
        ],
    ),
)
