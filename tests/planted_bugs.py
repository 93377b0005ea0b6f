"""Mistakes that students make, as edits to practice_answers.py.

Each is (exercise, right text, wrong text, the tensor to look at, its true cause). A cause of
None means a slip of algebra, which the checker has no name for.
"""

from pathlib import Path

SOURCE = (Path(__file__).parent / "practice_answers.py").read_text()

RNN, LSTM, STEP = "rnn-through-time", "lstm-through-time", "lstm-step"
DECODER = "attentive-decoder"
ADD_AT = "np.add.at(d_table, ids, d_rows)"
FRESH_MASK = "(np.random.default_rng().random(kept.shape) > rate)"

BUGS = [
    ("linear", "d_y.sum(0)}", "d_y.mean(0)}", "b", "constant_factor"),
    ("linear", '"W": d_y.T @ x', '"W": x.T @ d_y', "W", "transposed"),
    ("linear", '"W": d_y.T @ x', '"W": (x.T @ d_y).reshape(W.shape)', "W", "transposed"),
    ("linear", "d_y.sum(0)}", "d_y.sum(1)}", "b", "wrong_shape"),
    ("linear", "d_y.sum(0)}", "d_y.sum(0, keepdims=True)}", "b", "wrong_shape"),
    ("linear", ', "b": d_y.sum(0)}', "}", "b", "missing"),
    ("cross-entropy", "(p - one_hot)", "(one_hot - p)", "logits", "wrong_sign"),
    ("cross-entropy", "(p - one_hot) / len(p)", "(p - one_hot)", "logits", "constant_factor"),
    ("cross-entropy", "(p - one_hot)", "(p - one_hot * one_hot / one_hot)", "logits", "not_finite"),
    ("embedding", ADD_AT, "d_table[ids] += d_rows", "W", "repeated_indices"),
    ("embedding", ADD_AT, "d_table[ids] = d_rows", "W", "repeated_indices"),
    ("embedding", ADD_AT, "d_table[ids].__iadd__(d_rows)", "W", "all_zero"),
    ("dropout", "d_y * kept / (1 - rate)", "d_y * kept", "x", "constant_factor"),
    ("dropout", "np.where(kept, x, 0)", f"x * {FRESH_MASK}", "x", "forward_not_repeatable"),
    ("dropout", "d_y * kept /", f"d_y * {FRESH_MASK} /", "x", "backward_not_repeatable"),
    (
        "rnn-step",
        '"h_previous": d_a @ W_h',
        '"h_previous": d_a @ W_h.T',
        "h_previous",
        "transposed",
    ),
    ("rnn-step", "d_a.T @ h_previous", "h_previous.T @ d_a", "W_h", "transposed"),
    ("rnn-step", "d_a = d_h - d_h * h * h", "d_a = d_h * h * h - d_h", "z_x", "wrong_sign"),
    ("rnn-step", "d_a = d_h - d_h * h * h", "d_a = d_h * h * (1 - h)", "z_x", None),
    (RNN, "(d_h[t] + carry) * (1 - h[t + 1]", "d_h[t] * (1 - h[t + 1]", "x", "lost_carry"),
    (RNN, "(d_h[t] + carry) * (1 - h[t + 1]", "d_h[t] * (1 - h[t + 1]", "W_h", "lost_carry"),
    (RNN, "d_W_h += d_a", "d_W_h = d_a", "W_h", "overwritten"),
    (RNN, "d_b += d_a", "d_b = d_a", "b", "overwritten"),
    (RNN, '"W_x": d_W_x', '"W_x": d_W_x / len(x)', "W_x", "constant_factor"),
    (
        RNN,
        "d_a @ W_x, d_a @ W_h\n    return {",
        "d_a @ W_x, d_a @ W_h.T\n    return {",
        "x",
        "transposed",
    ),
    (RNN, "d_W_h += d_a.T @ h[t]", "d_W_h += d_a.T @ h[t + 1]", "W_h", None),
    (STEP, "d_c * i * (1 - g * g)", "d_c * i * (g - g * g)", "z_x", "gate_block"),
    (STEP, "d_c * c_previous * (f", "d_c * c * (f", "W_h", "gate_block"),
    (STEP, "np.tanh(c) * (o - o * o)", "np.tanh(c)", "z_x", "gate_block"),
    (STEP, "[d_i, d_f, d_g, d_o]", "[d_i, d_f, d_o, d_g]", "z_x", "swapped_blocks"),
    (STEP, "[d_i, d_f, d_g, d_o]", "[d_f, d_i, d_g, d_o]", "W_h", "swapped_blocks"),
    (STEP, '"c_previous": d_c * f', '"c_previous": d_c', "c_previous", None),
    (LSTM, "+ h_carry, c_carry)", "+ h_carry, 0)", "x", "lost_carry"),
    (LSTM, "(d_h[t] + h_carry,", "(d_h[t],", "W_x", "lost_carry"),
    (LSTM, "d_recurrent += step", "d_recurrent = step", "W_h", "overwritten"),
    (LSTM, "d_c * c_previous * (f", "d_c * c * (f", "b", "gate_block"),
    (LSTM, "[d_i, d_f, d_g, d_o]", "[d_i, d_f, d_o, d_g]", "W_x", "swapped_blocks"),
    ("bilstm", "np.dsplit(d_h * real, 2)", "np.dsplit(d_h, 2)", "x", "padding_leak"),
    ("bilstm", "flip(d_left, lengths)", "d_left[::-1]", "W_x_left", "padding_leak"),
    ("bilstm", 'flip(left["x"], lengths)', 'left["x"][::-1]', "x", "padding_leak"),
    ("bilstm", 'right["x"] + flip', "flip", "x", "overwritten"),
    ("attention", "d_q = d_keys.sum(1)", "d_q = d_keys.mean(1)", "query", "constant_factor"),
    (
        "attention",
        '"values": alpha[:, :, None]',
        '"values": (alpha + (alpha == 0))[:, :, None]',
        "values",
        "padding_leak",
    ),
    (
        "attention",
        "(d_alpha - (alpha * d_alpha).sum(1, keepdims=True))",
        "(1 - alpha) * d_alpha",
        "keys",
        None,
    ),
    (DECODER, ' + looked["query"]', "", "z_x", "lost_carry"),
    (DECODER, "total[name] + shares[name]", "shares[name]", "values", "overwritten"),
    ("prediction", ' + found["frame_0"]', "", "W_x", "lost_carry"),
    ("prediction", 'found["W_y"] +=', 'found["W_y"] =', "W_y", "overwritten"),
    ("shared-parameter", 'found["W"] +=', 'found["W"] =', "W", "overwritten"),
    (
        "shared-parameter",
        'found["W"] += d_a.T @ x',
        'found["W"] += d_a.T @ x / 2',
        "W",
        "constant_factor",
    ),
]

# One for each exercise that has no backward pass.
WRONG_VALUES = {
    "smoothing": (" + k * counts.shape[1]", " + k"),
    "perplexity": ("sum(map(len, log_probabilities))", "len(log_probabilities)"),
    "unroll": ("h[-1] @ W_h.T + b", "h[-1] @ W_h + b"),
    "numerical-gradient": ("(above - f(x)) / (2 * step)", "(above - f(x)) / step"),
    "clipping": ("min(1, max_norm / norm)", "max_norm / norm"),
    "adam": ("(1 - 0.999**step)) + 1e-8)", "(1 - 0.999**step) + 1e-8))"),
    "beam-search": ("pair[0] / len(pair[1])", "pair[0]"),
    "rouge-l": ("2.44 * P * R / (R + 1.44 * P)", "2 * P * R / (R + P)"),
}


def answers_with(right="", wrong=""):
    assert SOURCE.count(right) == 1 or not right, right
    namespace = {}
    exec(compile(SOURCE.replace(right, wrong), "answers.py", "exec"), namespace)
    return namespace
