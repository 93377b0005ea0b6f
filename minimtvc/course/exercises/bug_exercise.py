"""Find the bug: a layer's real source, with one line changed in a way chosen by a seed."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any

import numpy as np

from minimtvc.course.exercises.comparing import difference
from minimtvc.course.exercises.exercise import Answer, Attempt, Exercise
from minimtvc.gradcheck import check_layer
from minimtvc.gradcheck.catalogue import Example, layer_examples
from minimtvc.gradcheck.trees import leaves
from minimtvc.seeds import derive_seed


@dataclass(frozen=True, kw_only=True)
class BugExercise(Exercise):
    layer: type
    example: str  # its name in the checker's catalogue
    bugs: Sequence[tuple[str, str]]  # (right text, wrong text)
    time_axis: int | None = None
    kind: str = "find the bug"

    @property
    def answer_names(self) -> tuple[str, ...]:
        return (self.layer.__name__,)

    def code(self, student: str) -> str:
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
        wrt = list(check_layer(ours.layer, *ours.arguments, method="directions").findings)
        report = check_layer(theirs, *arguments, wrt=wrt, time_axis=self.time_axis, seed=seed)
        # All or nothing, since the untouched file has most gradients right.
        return Attempt({"mended": report.ok}, report=report)

    def rehearse(self, answer: Answer, generator: np.random.Generator) -> None:
        layer, arguments = self._theirs(answer, 0)
        layer.backward(*layer.forward(*arguments))

    def is_shortcut(self, code: CodeType) -> bool:
        is_original = code.co_filename == inspect.getfile(self.layer)
        return is_original and "backward" in code.co_name

    def _theirs(self, answer: Answer, seed: int) -> Example:
        substitutes: dict[type, Any] = {self.layer: answer[self.layer.__name__]}
        return layer_examples(seed, substitutes)[self.example]
