"""An exercise in writing one function, whose results are compared with a key's."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from minimtvc.course.exercises import starters
from minimtvc.course.exercises.comparing import difference
from minimtvc.course.exercises.exercise import Answer, Attempt, Exercise, called_like


@dataclass(frozen=True, kw_only=True)
class ValueExercise(Exercise):
    key: Callable[..., Any]  # the student gets its signature and docstring, and not its body
    draw: Callable[[np.random.Generator], dict[str, Any]]  # its arguments, by name
    trials: int = 30

    @property
    def answer_names(self) -> tuple[str, ...]:
        return (self.identifier,)

    def code(self, student: str) -> str:
        return starters.module_text([], starters.without_body(self.identifier, self.key))

    def attempt(self, answer: Answer, generator: np.random.Generator) -> Attempt:
        arguments = self.draw(generator)
        found = called_like(self.key, answer[self.identifier])(**copy.deepcopy(arguments))
        problem = difference(found, self.key(**copy.deepcopy(arguments)))
        with np.printoptions(precision=3, threshold=20):
            shown = [f"{name} = {v!r}" for name, v in arguments.items() if not callable(v)]
        feedback = "\n  ".join([f"The result is wrong. {problem} The arguments were:", *shown])
        return Attempt({"result": problem is None}, feedback if problem else "")

    def rehearse(self, answer: Answer, generator: np.random.Generator) -> None:
        called_like(self.key, answer[self.identifier])(**self.draw(generator))
