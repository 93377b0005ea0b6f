"""A student's answers to the practice ladder: plain arrays, and nothing from the library.

planted_bugs.py edits this file's text, so keep the lines that it quotes.
"""

import numpy as np


def sigmoid(z):
    return np.exp(-np.logaddexp(0, -z))


def linear_forward(x, W, b):
    return np.einsum("nd,hd->nh", x, W) + b, (x, W)


def linear_backward(d_y, cache):
    x, W = cache
    return {"x": d_y @ W, "W": d_y.T @ x, "b": d_y.sum(0)}


def cross_entropy_forward(logits, targets):
    log_p = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    one_hot = np.eye(logits.shape[1])[targets]
    return -(log_p * one_hot).sum(1).mean(), (np.exp(log_p), one_hot)


def cross_entropy_backward(d_loss, cache):
    p, one_hot = cache
    return {"logits": d_loss * (p - one_hot) / len(p)}


def embedding_forward(ids, W):
    return np.eye(len(W))[ids] @ W, (ids, W)


def embedding_backward(d_rows, cache):
    ids, W = cache
    d_table = np.zeros_like(W)
    np.add.at(d_table, ids, d_rows)
    return {"W": d_table}


def dropout_forward(x, kept, rate):
    return np.where(kept, x, 0) / (1 - rate), (kept, rate)


def dropout_backward(d_y, cache):
    kept, rate = cache
    return {"x": d_y * kept / (1 - rate)}


def rnn_step_forward(z_x, h_previous, W_h):
    h = np.tanh(z_x + h_previous.dot(W_h.T))
    return h, (h, h_previous, W_h)


def rnn_step_backward(d_h, cache):
    h, h_previous, W_h = cache
    d_a = d_h - d_h * h * h
    return {"z_x": d_a, "h_previous": d_a @ W_h, "W_h": d_a.T @ h_previous}


def rnn_through_time_forward(x, h_0, W_x, W_h, b):
    h = [h_0]
    for x_t in x:
        h.append(np.tanh(x_t @ W_x.T + h[-1] @ W_h.T + b))
    return np.array(h[1:]), (x, h, W_x, W_h)


def rnn_through_time_backward(d_h, cache):
    x, h, W_x, W_h = cache
    d_x, d_W_x, d_W_h, d_b, carry = np.zeros_like(x), 0, 0, 0, 0
    for t in range(len(x) - 1, -1, -1):
        d_a = (d_h[t] + carry) * (1 - h[t + 1] ** 2)
        d_W_x += d_a.T @ x[t]
        d_W_h += d_a.T @ h[t]
        d_b += d_a.sum(0)
        d_x[t], carry = d_a @ W_x, d_a @ W_h
    return {"x": d_x, "h_0": carry, "W_x": d_W_x, "W_h": d_W_h, "b": d_b}


def unroll(x, h_0, W_x, W_h, b):
    return rnn_through_time_forward(x, h_0, W_x, W_h, b)[0]


def lstm_step_forward(z_x, h_previous, c_previous, W_h):
    a = np.hsplit(z_x + h_previous @ W_h.T, 4)
    i, f, g, o = sigmoid(a[0]), sigmoid(a[1]), np.tanh(a[2]), sigmoid(a[3])
    c = f * c_previous + i * g
    return (o * np.tanh(c), c), (i, f, g, o, c, h_previous, c_previous, W_h)


def lstm_step_backward(d_output, cache):
    (d_h, d_c), (i, f, g, o, c, h_previous, c_previous, W_h) = d_output, cache
    d_c = d_c + d_h * o * (1 - np.tanh(c) ** 2)
    d_i = d_c * g * (i - i * i)
    d_f = d_c * c_previous * (f - f * f)
    d_g = d_c * i * (1 - g * g)
    d_o = d_h * np.tanh(c) * (o - o * o)
    d_z = np.hstack([d_i, d_f, d_g, d_o])
    return {"z_x": d_z, "h_previous": d_z @ W_h, "c_previous": d_c * f, "W_h": d_z.T @ h_previous}


def lstm_through_time_forward(x, h_0, c_0, W_x, W_h, b):
    state, h, steps = (h_0, c_0), [], []
    for x_t in x:
        state, step = lstm_step_forward(x_t @ W_x.T + b, *state, W_h)
        h.append(state[0])
        steps.append(step)
    return np.array(h), (x, W_x, steps)


def lstm_through_time_backward(d_h, cache):
    x, W_x, steps = cache
    d_z, d_recurrent, h_carry, c_carry = [], 0, 0, 0
    for t in reversed(range(len(x))):
        step = lstm_step_backward((d_h[t] + h_carry, c_carry), steps[t])
        h_carry, c_carry = step["h_previous"], step["c_previous"]
        d_recurrent += step["W_h"]
        d_z.insert(0, step["z_x"])
    weights = {
        "W_x": np.einsum("tbg,tbd->gd", d_z, x),
        "W_h": d_recurrent,
        "b": np.sum(d_z, (0, 1)),
    }
    return {"x": np.array(d_z) @ W_x, "h_0": h_carry, "c_0": c_carry, **weights}


def flip(sequences, lengths):
    flipped = sequences.copy()
    for b, n in enumerate(lengths):
        flipped[:n, b] = sequences[:n, b][::-1]
    return flipped


def bilstm_forward(x, lengths, W_x_right, W_h_right, b_right, W_x_left, W_h_left, b_left):
    zeros = [np.zeros((x.shape[1], W_h_left.shape[1]))] * 2
    right, right_cache = lstm_through_time_forward(x, *zeros, W_x_right, W_h_right, b_right)
    left, left_cache = lstm_through_time_forward(
        flip(x, lengths), *zeros, W_x_left, W_h_left, b_left
    )
    real = (np.arange(len(x))[:, None] < lengths)[:, :, None]
    return np.dstack([right, flip(left, lengths)]) * real, (right_cache, left_cache, real, lengths)


def bilstm_backward(d_h, cache):
    right_cache, left_cache, real, lengths = cache
    d_right, d_left = np.dsplit(d_h * real, 2)
    right = lstm_through_time_backward(d_right, right_cache)
    left = lstm_through_time_backward(flip(d_left, lengths), left_cache)
    found = {"x": right["x"] + flip(left["x"], lengths)}
    for name in ("W_x", "W_h", "b"):
        found |= {f"{name}_right": right[name], f"{name}_left": left[name]}
    return found


def attention_forward(query, keys, values, lengths, W_d, w):
    u = np.tanh(keys + (query @ W_d.T)[:, None])
    real = np.arange(keys.shape[1]) < lengths[:, None]
    e = np.where(real, u @ w, -np.inf)
    alpha = np.exp(e - np.logaddexp.reduce(e, axis=1, keepdims=True))
    return (alpha[:, :, None] * values).sum(1), (query, values, W_d, w, u, alpha)


def attention_backward(d_context, cache):
    query, values, W_d, w, u, alpha = cache
    d_alpha = (values * d_context[:, None]).sum(2)
    d_e = alpha * (d_alpha - (alpha * d_alpha).sum(1, keepdims=True))
    d_keys = d_e[:, :, None] * w * (1 - u * u)
    d_q = d_keys.sum(1)
    found = {"query": d_q @ W_d, "keys": d_keys, "values": alpha[:, :, None] * d_context[:, None]}
    return found | {"W_d": d_q.T @ query, "w": np.einsum("bs,bsa->a", d_e, u)}


def attentive_decoder_forward(z_x, h_0, keys, values, source_lengths, W_d, w, W_c, W_h):
    h, steps = [h_0], []
    for z_t in z_x:
        context, attended = attention_forward(h[-1], keys, values, source_lengths, W_d, w)
        h_t, stepped = rnn_step_forward(z_t + context @ W_c.T, h[-1], W_h)
        h.append(h_t)
        steps.append((context, attended, stepped))
    return np.array(h[1:]), (steps, W_c)


def attentive_decoder_backward(d_h, cache):
    steps, W_c = cache
    total, d_z, carry = dict.fromkeys(["keys", "values", "W_d", "w", "W_c", "W_h"], 0), [], 0
    for d_h_t, (context, attended, stepped) in zip(d_h[::-1], steps[::-1], strict=True):
        cell = rnn_step_backward(d_h_t + carry, stepped)
        looked = attention_backward(cell["z_x"] @ W_c, attended)
        carry = cell["h_previous"] + looked["query"]
        shares = looked | cell | {"W_c": cell["z_x"].T @ context}
        total = {name: total[name] + shares[name] for name in total}
        d_z.insert(0, cell["z_x"])
    return total | {"z_x": np.array(d_z), "h_0": carry}


def prediction_forward(frame_0, h_0, steps, W_x, W_h, W_y):
    frames, h = [frame_0], [h_0]
    for _ in range(steps):
        h.append(np.tanh(frames[-1] @ W_x.T + h[-1] @ W_h.T))
        frames.append(h[-1] @ W_y.T)
    return np.array(frames[1:]), (frames, h, W_x, W_h, W_y)


def prediction_backward(d_frames, cache):
    frames, h, W_x, W_h, W_y = cache
    found = dict.fromkeys(["frame_0", "h_0", "W_x", "W_h", "W_y"], 0)
    for t in reversed(range(len(d_frames))):
        d_frame = d_frames[t] + found["frame_0"]
        d_a = (d_frame @ W_y + found["h_0"]) * (1 - h[t + 1] ** 2)
        found["W_y"] += d_frame.T @ h[t + 1]
        found["W_x"] += d_a.T @ frames[t]
        found["W_h"] += d_a.T @ h[t]
        found["frame_0"], found["h_0"] = d_a @ W_x, d_a @ W_h
    return found


def shared_parameter_forward(x_a, x_b, W, U_a, U_b):
    h_a, h_b = np.tanh(x_a @ W.T), np.tanh(x_b @ W.T)
    return (h_a @ U_a.T, h_b @ U_b.T), (W, (x_a, h_a, U_a), (x_b, h_b, U_b))


def shared_parameter_backward(d_output, cache):
    W, *tasks = cache
    found = {"W": 0}
    for task, d_y, (x, h, U) in zip("ab", d_output, tasks, strict=True):
        d_a = d_y @ U * (1 - h * h)
        found["W"] += d_a.T @ x
        found[f"x_{task}"], found[f"U_{task}"] = d_a @ W, d_y.T @ h
    return found


def smoothing(counts, k):
    return (counts + k) / (counts.sum(1, keepdims=True) + k * counts.shape[1])


def perplexity(log_probabilities):
    return np.e ** (-sum(map(sum, log_probabilities)) / sum(map(len, log_probabilities)))


def numerical_gradient(f, x, step):
    gradient = np.zeros_like(x)
    for index in np.ndindex(x.shape):
        x[index] += step
        above = f(x)
        x[index] -= 2 * step
        gradient[index] = (above - f(x)) / (2 * step)
        x[index] += step
    return gradient


def clipping(gradients, max_norm):
    norm = np.sqrt(sum((g**2).sum() for g in gradients.values()))
    return {name: gradients[name] * min(1, max_norm / norm) for name in sorted(gradients)[::-1]}


def adam(value, grad, mean, square, step, learning_rate):
    mean, square = 0.9 * mean + 0.1 * grad, 0.999 * square + 0.001 * grad**2
    move = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
    return value - learning_rate * move, mean, square


def beam_search(next_log_p, end, width, max_words):
    live, done = [(0, ())], []
    for _ in range(max_words):
        longer = [(s + p, (*w, v)) for s, w in live for v, p in enumerate(next_log_p(w))]
        kept = sorted(longer, reverse=True)[: width - len(done)]
        live = [pair for pair in kept if pair[1][-1] != end]
        done += [pair for pair in kept if pair[1][-1] == end]
    return list(max(done or live, key=lambda pair: pair[0] / len(pair[1]))[1])


def rouge_l(prediction, references):
    def common(a, b):
        if not a or not b:
            return 0
        return 1 + common(a[1:], b[1:]) if a[0] == b[0] else max(common(a[1:], b), common(a, b[1:]))

    P = max(common(prediction, r) / len(prediction) for r in references)
    R = max(common(prediction, r) / len(r) for r in references)
    return P and 2.44 * P * R / (R + 1.44 * P)
