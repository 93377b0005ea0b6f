"""Find the bug: a layer's real source, with one line changed in a way chosen by a seed."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from types import CodeType
from typing import Any

import numpy as np

from minimtvc import layers
from minimtvc.course.exercises.exercise import Answer, Attempt, Exercise
from minimtvc.course.exercises.kinds import difference
from minimtvc.gradcheck import check_layer
from minimtvc.gradcheck.catalogue import Example, layer_examples
from minimtvc.seeds import derive_seed
from minimtvc.trees import leaves


@dataclass(frozen=True, kw_only=True)
class BugExercise(Exercise):
    layer: type
    example: str  # its name in the checker's catalogue
    bugs: Sequence[tuple[str, str]]  # (right text, wrong text)
    time_axis: int | None = None
    kind: str = "find the bug"
    shows_line: bool = False

    @property
    def answer_names(self) -> tuple[str, ...]:
        return (self.layer.__name__,)

    def code(self, student: str, class_seed: int = 0) -> str:
        right, wrong = self.bugs[
            derive_seed(self.name, student.strip().casefold()) % len(self.bugs)
        ]
        module = inspect.getmodule(self.layer)
        assert module is not None
        # The module's docstring, which has the equations, becomes a comment.
        _, docstring, source = inspect.getsource(module).split('"""', 2)
        comment = "".join(f"# {line}".rstrip() + "\n" for line in docstring.strip().splitlines())
        return comment + source.removeprefix("\n").replace(right, wrong, 1)

    def attempt(self, answer: Answer, generator: np.random.Generator) -> Attempt:
        seed = int(generator.integers(2**32))
        ours, (theirs, arguments) = layer_examples(seed)[self.example], self._theirs(answer, seed)
        found, expected = theirs.forward(*arguments)[0], ours.layer.forward(*ours.arguments)[0]
        if problem := difference(leaves(found), leaves(expected)):
            return Attempt({"mended": False}, f"The forward pass was right, and is not. {problem}")
        wrt = list(
            check_layer(ours.layer, *ours.arguments, method="directions", locate=False).findings
        )
        report = check_layer(
            theirs, *arguments, wrt=wrt, time_axis=self.time_axis, seed=seed, locate=False
        )
        # All or nothing, since the untouched file has most gradients right.
        return Attempt({"mended": report.ok}, report=report, locate=report.search)

    def rehearse(self, answer: Answer, generator: np.random.Generator) -> None:
        layer, arguments = self._theirs(answer, 0)
        layer.backward(*layer.forward(*arguments))

    def is_shortcut(self, code: CodeType) -> bool:
        is_original = code.co_filename == inspect.getfile(self.layer)
        return is_original and "backward" in code.co_name

    def _theirs(self, answer: Answer, seed: int) -> Example:
        substitutes: dict[type, Any] = {self.layer: answer[self.layer.__name__]}
        return layer_examples(seed, substitutes)[self.example]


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
            ("d_logits[xp.arange(len(targets)), targets]", "d_logits[:, targets]"),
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
            ("d_x_left[reverse]", "d_x_left"),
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
            ("d_values + self.key", "self.key"),
            ("(1 - hidden**2) * w", "(1 - hidden**2)"),
        ],
    ),
)
