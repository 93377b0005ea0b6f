"""Multi-task video captioning (Pasunuru and Bansal, 2017), with every gradient written by hand.

    captioning   frames    -> video encoder   -> word decoder  -> a caption
    prediction   frames    -> video encoder   -> frame decoder -> the frames that come next
    entailment   a premise -> premise encoder -> word decoder  -> a sentence that follows from it

Run this file. It checks its gradients, learns all three tasks on toy clips, and captions new ones.

`d_x` is the gradient of the loss with respect to x, and has the shape of x. Each backward pass is
its forward pass read from the bottom up, with one more rule: a value that was used twice gets the
sum of two gradients. The paper's dropout and beam search are left to the library.

Time comes first in every array. A batch has B sequences, padded to one length: S steps for what is
read, and T for what is written. A mask is True on the real steps. States are H wide.
"""

import numpy as np

xp = np  # for a GPU, make this line: import cupy as xp
random = np.random.default_rng(0)

# ------------------------------------------------------------------------------------- Weights


class Parameter:
    """A weight. Every use of it, at any step and in any task, adds into `grad`."""

    def __init__(self, *shape):
        self.value = xp.asarray(random.uniform(-0.2, 0.2, shape))
        self.grad = xp.zeros(shape)


def parameters(layer):
    """All the parameters that a layer holds, however deep. A shared one is listed once."""
    if isinstance(layer, Parameter):
        return [layer]
    parts = getattr(layer, "__dict__", {}).values()
    return list(dict.fromkeys(weight for part in parts for weight in parameters(part)))


class Linear:
    """y = W x + b, along the last axis of x."""

    def __init__(self, inputs, outputs, bias=True):
        self.W = Parameter(outputs, inputs)
        self.b = Parameter(outputs) if bias else None

    def forward(self, x):
        return x @ self.W.value.T + (self.b.value if self.b else 0)

    def backward(self, d_y, x):
        # Every row of x met the same W and b, so their gradients are sums over the rows.
        d_rows, rows = d_y.reshape(-1, d_y.shape[-1]), x.reshape(-1, x.shape[-1])
        self.W.grad += d_rows.T @ rows
        if self.b:
            self.b.grad += d_rows.sum(axis=0)
        return d_y @ self.W.value


class Embedding:
    """A table with one row for each word."""

    def __init__(self, words, width):
        self.W = Parameter(words, width)

    def forward(self, ids):
        return self.W.value[ids]

    def backward(self, d_rows, ids):
        xp.add.at(self.W.grad, ids, d_rows)  # `grad[ids] +=` would count a repeated word only once


def sigmoid(z):
    return (1 + xp.tanh(z / 2)) / 2  # 1 / (1 + exp(-z)), in a form that cannot overflow


def softmax(scores, axis):
    exponentials = xp.exp(scores - scores.max(axis=axis, keepdims=True))
    return exponentials / exponentials.sum(axis=axis, keepdims=True)


# ------------------------------------------------------------------------------------ The LSTM


class LSTM:
    """One step: from an input and the state (h, c) to the next state."""

    def __init__(self, inputs, H):
        self.input, self.recurrent = Linear(inputs, 4 * H), Linear(H, 4 * H, bias=False)

    def forward(self, x, h, c):
        z_i, z_f, z_g, z_o = xp.split(self.input.forward(x) + self.recurrent.forward(h), 4, axis=1)
        i, f, g, o = sigmoid(z_i), sigmoid(z_f), xp.tanh(z_g), sigmoid(z_o)
        c_next = f * c + i * g  # keep some of the memory, and let some news in
        tanh_c = xp.tanh(c_next)
        return o * tanh_c, c_next, (x, h, c, i, f, g, o, tanh_c)

    def backward(self, d_h_next, d_c_next, cache):
        """Returns d_x, d_h and d_c."""
        x, h, c, i, f, g, o, tanh_c = cache
        d_c_next = d_c_next + d_h_next * o * (1 - tanh_c**2)  # c_next was also used to make h_next
        d_z_i = d_c_next * g * i * (1 - i)
        d_z_f = d_c_next * c * f * (1 - f)
        d_z_g = d_c_next * i * (1 - g**2)
        d_z_o = d_h_next * tanh_c * o * (1 - o)
        d_z = xp.concatenate([d_z_i, d_z_f, d_z_g, d_z_o], axis=1)
        # Going back, the memory's gradient is only multiplied by f. That is why it travels far.
        return self.input.backward(d_z, x), self.recurrent.backward(d_z, h), d_c_next * f


def unroll(lstm, x, mask, times):
    """Run an LSTM over x: (S, B, E) in the order of `times`. Returns each h, and the last state."""
    h = c = xp.zeros((x.shape[1], lstm.recurrent.W.value.shape[1]))
    outputs, caches = xp.zeros((len(x), *h.shape)), []
    for t in times:
        h_next, c_next, cache = lstm.forward(x[t], h, c)
        real = mask[t, :, None]  # on padding, the state passes through unchanged
        h, c = xp.where(real, h_next, h), xp.where(real, c_next, c)
        outputs[t] = h
        caches.append((t, real, cache))
    return outputs, h, c, caches


def backpropagate_through_time(lstm, d_outputs, d_h, d_c, caches):
    """The same loop, last step first. d_h and d_c carry the gradient from step to step."""
    d_x = [None] * len(caches)
    for t, real, cache in reversed(caches):
        d_h = d_h + d_outputs[t]  # h was used twice: by the next step, and as an output
        d_x[t], d_h_before, d_c_before = lstm.backward(d_h * real, d_c * real, cache)
        d_h, d_c = xp.where(real, d_h_before, d_h), xp.where(real, d_c_before, d_c)
    return xp.stack(d_x)


class Encoder:
    """Embeds frames or words, and reads them with a BiLSTM: one LSTM for each direction."""

    def __init__(self, embedding, E, H):
        self.embedding, self.rightward, self.leftward = embedding, LSTM(E, H), LSTM(E, H)

    def forward(self, source, mask):
        """Returns the outputs: (S, B, 2H), and the last h and c: (B, 2H) each."""
        x, times = self.embedding.forward(source), range(len(source))
        *right, right_caches = unroll(self.rightward, x, mask, times)
        *left, left_caches = unroll(self.leftward, x, mask, reversed(times))
        encoding = [xp.concatenate(pair, axis=-1) for pair in zip(right, left, strict=True)]
        return encoding, (source, right_caches, left_caches)

    def backward(self, d_encoding, cache):
        source, right_caches, left_caches = cache
        d_right, d_left = zip(*(xp.split(d, 2, axis=-1) for d in d_encoding), strict=True)
        d_x = backpropagate_through_time(self.rightward, *d_right, right_caches)
        d_x += backpropagate_through_time(self.leftward, *d_left, left_caches)  # both read x
        self.embedding.backward(d_x, source)


# ----------------------------------------------------------------------------------- Attention


class Attention:
    """A weighted mean of the encoder's outputs v_i. The decoder's h chooses the weights."""

    def __init__(self, H):
        self.key, self.query = Linear(2 * H, H), Linear(H, H, bias=False)
        self.score = Linear(H, 1, bias=False)

    def forward(self, h, values, mask):
        """h: (B, H). values: (S, B, 2H). Returns the context: (B, 2H)."""
        hidden = xp.tanh(self.key.forward(values) + self.query.forward(h))
        scores = xp.where(mask[:, :, None], self.score.forward(hidden), -np.inf)  # Eq. 5
        alpha = softmax(scores, axis=0)  # Eq. 4. Padding gets exp(-inf) = 0
        return (alpha * values).sum(axis=0), (h, values, hidden, alpha)  # Eq. 3

    def backward(self, d_context, cache):
        """Returns d_h and d_values."""
        h, values, hidden, alpha = cache
        d_alpha = (values * d_context).sum(axis=2, keepdims=True)
        d_scores = alpha * (d_alpha - (alpha * d_alpha).sum(axis=0))  # back through the softmax
        d_sum = self.score.backward(d_scores, hidden) * (1 - hidden**2)
        d_h = self.query.backward(d_sum.sum(axis=0), h)  # the one query was added to all S keys
        # Each v_i was used twice: it is part of the mean, and it made a key.
        return d_h, alpha * d_context + self.key.backward(d_sum, values)


class Decoder:
    """The layers that write: embed the last word or frame, step an LSTM, and give the next."""

    def __init__(self, embedding, E, H, outputs):
        self.embedding, self.lstm, self.output = embedding, LSTM(E + 2 * H, H), Linear(H, outputs)


# ----------------------------------------------------------------------------- The three tasks


class Task:
    """Joins an encoder to a decoder. Those two may be shared, and all else is the task's alone."""

    def __init__(self, encoder, decoder, H):
        self.encoder, self.decoder, self.attention = encoder, decoder, Attention(H)
        self.first_h, self.first_c = Linear(2 * H, H), Linear(2 * H, H)

    def begin(self, source, mask):
        """Read the source. Returns what to attend to, and the decoder's first state."""
        (values, h, c), cache = self.encoder.forward(source, mask)
        return (values, mask), (self.first_h.forward(h), self.first_c.forward(c)), (h, c, cache)

    def step(self, previous, state, memory):
        """From the previous word or frame to the next one's scores or features (Eq. 2 and 7)."""
        context, attention_cache = self.attention.forward(state[0], *memory)
        x = xp.concatenate([self.decoder.embedding.forward(previous), context], axis=1)
        h, c, lstm_cache = self.decoder.lstm.forward(x, *state)
        return self.decoder.output.forward(h), (h, c), (previous, attention_cache, lstm_cache, h)

    def backward(self, d_outputs, caches, first_cache, feeds_back):
        """Back through every `step`, and then through `begin`."""
        d_h = d_c = d_values = d_previous = 0
        for d_output, cache in zip(reversed(d_outputs), reversed(caches), strict=True):
            previous, attention_cache, lstm_cache, h = cache
            if feeds_back:  # then this output was also the next step's input
                d_output = d_output + d_previous
            d_h = d_h + self.decoder.output.backward(d_output, h)
            d_x, d_h, d_c = self.decoder.lstm.backward(d_h, d_c, lstm_cache)
            d_embedded, d_context = xp.split(d_x, [d_x.shape[1] - 2 * h.shape[1]], axis=1)
            d_previous = self.decoder.embedding.backward(d_embedded, previous)
            d_query, d_values_now = self.attention.backward(d_context, attention_cache)
            d_h = d_h + d_query  # the LSTM and attention both read h
            d_values = d_values + d_values_now  # every step read the same values
        h, c, encoder_cache = first_cache
        d_last = self.first_h.backward(d_h, h), self.first_c.backward(d_c, c)
        self.encoder.backward((d_values, *d_last), encoder_cache)


class Describing(Task):
    """Captioning and entailment: write a sentence about the source."""

    def loss_and_gradients(self, source, source_mask, words, mask):
        """The mean of -log p(word). Each step reads the true word before it: teacher forcing."""
        memory, state, first_cache = self.begin(source, source_mask)
        previous, loss, d_outputs, caches = xp.full_like(words[0], START), 0, [], []
        for word, weight in zip(words, mask / mask.sum(), strict=True):
            scores, state, cache = self.step(previous, state, memory)
            p, is_word = softmax(scores, axis=1), word[:, None] == xp.arange(scores.shape[1])
            loss -= (weight * xp.log((p * is_word).sum(axis=1))).sum()
            d_outputs.append(weight[:, None] * (p - is_word))  # through the log and the softmax
            caches.append(cache)
            previous = word
        self.backward(d_outputs, caches, first_cache, feeds_back=False)
        return float(loss)

    def greedy(self, source, mask, limit=12):
        """With no true words to read, each step reads the likeliest word of the step before."""
        memory, state, _ = self.begin(source, mask)
        words = [xp.full(mask.shape[1], START)]
        for _ in range(limit):
            scores, state, _ = self.step(words[-1], state, memory)
            words.append(scores.argmax(axis=1))
        sentences = (" ".join(WORDS[k] for k in ids) for ids in xp.stack(words[1:]).T.tolist())
        return [sentence.partition(" <end>")[0] for sentence in sentences]


class Predicting(Task):
    """Video prediction: each step reads the frame that the step before predicted."""

    def loss_and_gradients(self, seen, seen_mask, future, mask):
        """The squared error, summed over a clip's frames and averaged over the clips (Eq. 6)."""
        memory, state, first_cache = self.begin(seen, seen_mask)
        B, loss, d_outputs, caches = mask.shape[1], 0, [], []
        frame = seen[seen_mask.sum(axis=0) - 1, xp.arange(B)]  # the last one of each clip
        for true_frame, real in zip(future, mask, strict=True):
            frame, state, cache = self.step(frame, state, memory)
            error = (frame - true_frame) * real[:, None]
            loss += (error**2).sum() / B
            d_outputs.append(2 * error / B)
            caches.append(cache)
        self.backward(d_outputs, caches, first_cache, feeds_back=True)
        return float(loss)


def build_tasks(F, V, E, H):
    """Frames are F wide, there are V words, and embeddings are E wide. To share is to hold."""
    frames, words = Linear(F, E), Embedding(V, E)
    video_encoder, word_decoder = Encoder(frames, E, H), Decoder(words, E, H, V)
    return {
        "captioning": Describing(video_encoder, word_decoder, H),
        "prediction": Predicting(video_encoder, Decoder(frames, E, H, F), H),
        "entailment": Describing(Encoder(words, E, H), word_decoder, H),
    }


# ------------------------------------------------------------------------------------ Training


class Adam:
    """Each task has its own, so that none sets the size of another's steps."""

    def __init__(self, weights):
        self.averages = {weight: xp.zeros((2, *weight.value.shape)) for weight in weights}
        self.steps = 0

    def step(self, learning_rate, max_norm=10):
        self.steps += 1
        norm = float(sum((weight.grad**2).sum() for weight in self.averages)) ** 0.5
        for weight, (mean, square) in self.averages.items():
            grad = weight.grad * max_norm / max(norm, max_norm)  # an exploded one is shortened
            mean += 0.1 * (grad - mean)
            square += 0.001 * (grad**2 - square)
            spread = xp.sqrt(square / (1 - 0.999**self.steps)) + 1e-8
            weight.value -= learning_rate * mean / (1 - 0.9**self.steps) / spread
            weight.grad[...] = 0


def train(tasks, cycles, mixing):
    """The tasks take turns. `mixing` says how many batches in a row each one gets."""
    optimizers, losses = {name: Adam(parameters(task)) for name, task in tasks.items()}, {}
    for cycle in range(1, cycles + 1):
        for name, batches in mixing.items():
            for _ in range(batches):
                losses[name] = tasks[name].loss_and_gradients(*batch_of(name, 32))
                optimizers[name].step(learning_rate=0.01 * min(1, 2.1 - 2 * cycle / cycles))
        if cycle % 40 == 0:
            print(f"cycle {cycle:3}", *(f"  {name} {loss:.3f}" for name, loss in losses.items()))


def gradient_error(task, batch, nudge=1e-5):
    """Move each weight a little in a random direction. The loss must move as its gradient says."""
    for weight in parameters(task):  # with small weights attention is flat, and hides its mistakes
        weight.value, weight.grad = 4 * weight.value, 0 * weight.grad
    task.loss_and_gradients(*batch)
    gradients, errors = {weight: weight.grad.copy() for weight in parameters(task)}, []
    for weight, gradient in gradients.items():
        start, direction, losses = weight.value, xp.asarray(random.normal(size=gradient.shape)), []
        for sign in (1, -1):
            weight.value = start + sign * nudge * direction
            losses.append(task.loss_and_gradients(*batch))
        weight.value = start
        measured, derived = (losses[0] - losses[1]) / (2 * nudge), (gradient * direction).sum()
        errors.append(float(abs(measured - derived) / (abs(measured) + abs(derived) + 1e-5)))
    return max(errors)


# ----------------------------------------------------------------------------------- Toy clips

COLOURS = ["red", "green", "blue"]
MOVES = {"left": (-1, 0), "right": (1, 0), "up": (0, 1), "down": (0, -1)}
WORDS = ["<pad>", "<start>", "<end>", "a", "ball", "goes", "then", "something", *COLOURS, *MOVES]
START = WORDS.index("<start>")


def toy_clip():
    """One or two balls move in turn. A frame has a colour and a place, but shows no direction."""
    frames, events = [], []
    for colour in random.permutation(3)[: random.integers(1, 3)]:
        move, start = random.choice(list(MOVES)), random.uniform(-0.5, 0.5, 2)
        for t in range(random.integers(3, 6)):
            frames.append([*np.eye(3)[colour], *(start + 0.5 * (t - 2) * np.array(MOVES[move]))])
        events.append(f"a {COLOURS[colour]} ball goes {move}")
    return np.array(frames), " then ".join(events), f"something goes {move}"


def padded(sequences):
    """Returns one array, with time first and zeros as padding, and its mask."""
    lengths = np.array([len(sequence) for sequence in sequences])
    mask, rows = np.arange(lengths.max()) < lengths[:, None], np.concatenate(sequences)
    batch = np.zeros((*mask.shape, *rows.shape[1:]), rows.dtype)
    batch[mask] = rows
    return xp.asarray(batch.swapaxes(0, 1)), xp.asarray(mask.T)


def ids_of(sentences):
    return padded([[WORDS.index(word) for word in f"{text} <end>".split()] for text in sentences])


def batch_of(name, size):
    """Fresh examples for a task: the source and its mask, and then the target and its mask."""
    clips, captions, hypotheses = zip(*(toy_clip() for _ in range(size)), strict=True)
    if name == "captioning":
        return *padded(clips), *ids_of(captions)
    if name == "entailment":
        return *ids_of(captions), *ids_of(hypotheses)
    starts, ends = zip(*(np.split(clip, [len(clip) * 4 // 5]) for clip in clips), strict=True)
    return *padded(starts), *padded(ends)


if __name__ == "__main__":
    for name in ("captioning", "prediction", "entailment"):
        error = gradient_error(build_tasks(F=5, V=len(WORDS), E=4, H=4)[name], batch_of(name, 3))
        print(f"The gradients of {name} are {'right' if error < 1e-4 else 'WRONG'}: {error:.0e}")
    tasks = build_tasks(F=5, V=len(WORDS), E=16, H=32)
    train(tasks, cycles=200, mixing={"prediction": 1, "entailment": 1, "captioning": 4})
    clips, captions, _ = zip(*(toy_clip() for _ in range(100)), strict=True)
    said = tasks["captioning"].greedy(*padded(clips))
    for caption, follows in zip(
        said[:4], tasks["entailment"].greedy(*ids_of(said[:4])), strict=True
    ):
        print(f"{caption}  =>  {follows}")
    print(f"{sum(map(str.__eq__, said, captions))} of 100 new clips get exactly the right caption.")
