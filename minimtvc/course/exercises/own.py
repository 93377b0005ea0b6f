"""Homework that cannot be copied: a forward pass for each student, drawn from their name."""

import linecache
import re
import textwrap
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, Self, TypeVar

import numpy as np

from minimtvc.course.exercises.kinds import GradientExercise
from minimtvc.errors import InputError
from minimtvc.seeds import derive_seed

Option = TypeVar("Option")
# By formula of z: its slope, in terms of z and of its output y.
GATES = {
    "1 / (1 + np.exp(-{z}))": "{y} * (1 - {y})",
    "0.5 + 0.5 * np.tanh({z})": "2 * {y} * (1 - {y})",
    "0.5 + 0.5 * np.sin({z})": "0.5 * cos({z})",
    "0.5 + np.arctan({z}) / np.pi": "1 / (pi * (1 + {z}**2))",
    "0.5 + 0.5 * {z} / np.sqrt(1 + {z}**2)": "0.5 / (1 + {z}**2) ** 1.5",
}
SQUASHES = {
    "np.tanh({z})": "1 - {y}**2",
    "np.sin({z})": "cos({z})",
    "np.arctan({z})": "1 / (1 + {z}**2)",
    "{z} / np.sqrt(1 + {z}**2)": "1 / (1 + {z}**2) ** 1.5",
    "2 / (1 + np.exp(-{z})) - 1": "(1 - {y}**2) / 2",
}
# How a block's input x and its recurrent part r are joined, with a constant k.
JOINS = (
    "{x} + {r} + {k} * {x} * {r}",
    "{x} + {r} - {k} * {x} * {r}",
    "{x} * (1 + {k} * {r}) - {r}",
)


def name_words(student: str) -> list[str]:
    """So that "Zoë Smith" and "smith, zoe" are one student."""
    plain = unicodedata.normalize("NFKD", student.casefold())
    return sorted(re.findall(r"[^\W_]+", "".join(c for c in plain if not unicodedata.combining(c))))


def is_same_student(one: str, other: str) -> bool:
    """Canvas writes "smithzoe", so the letters may come in any order. Numbers must agree."""
    a, b = ("".join(name_words(name)) for name in (one, other))
    return sorted(a) == sorted(b) and sorted(re.findall(r"\d+", one)) == sorted(
        re.findall(r"\d+", other)
    )


class Recipe(ABC):
    """The lines of one forward pass, and the slopes of the functions in them."""

    def __init__(self, seed: int) -> None:
        # Not NumPy's generator, whose draws may differ between the student's and the grader's.
        self.draws = (derive_seed(seed, k) for k in count())
        self.lines, self.slopes = list[str](), list[str]()

    @abstractmethod
    def source(self, name: str) -> str:
        """The text of the function."""

    def _pick(self, options: Iterable[Option]) -> Option:
        listed = list(options)
        return listed[next(self.draws) % len(listed)]

    def _either(self, gate: str) -> str:
        return self._pick([gate, f"(1 - {gate})"])

    def _join(self, block: str, joins: tuple[str, ...], g: str = "") -> None:
        k = self._pick(range(31, 90)) / 100
        self.lines.append(
            f"z_{block} = " + self._pick(joins).format(x=f"x_{block}", r=f"r_{block}", k=k, g=g)
        )

    def _apply(self, y: str, z: str, functions: dict[str, str]) -> None:
        formula = self._pick(functions)
        self.lines.append(f"{y} = {formula.format(z=z)}")
        self.slopes.append(f"d{y}/d{z} = {functions[formula].format(y=y, z=z)}")

    def _function(self, name: str, inputs: list[str], about: list[str], output: str) -> str:
        docstring = [
            *about,
            "\nThe slopes of its functions are:\n",
            *(f"    {line}" for line in self.slopes),
            f"\nReturns ({output}, cache). The cache is a dict of all its variables.\n",
        ]
        lines = ['"""' + "\n".join(docstring) + '"""', *self.lines]
        body = "\n".join([*lines, f"return {output}, dict(locals())\n"])
        return f"def {name}({', '.join(inputs)}):\n{textwrap.indent(body, '    ')}"


def _not_drawn_yet(**_: Any) -> Any:
    raise InputError("This exercise is different for each student.")


@dataclass(frozen=True, kw_only=True)
class OwnExercise(GradientExercise):
    recipe: Callable[[int], Recipe]  # from a seed
    forward: Callable[..., tuple[Any, Any]] = _not_drawn_yet
    student: str = ""
    class_seed: int = 0

    def for_student(self, student: str, class_seed: int) -> Self:
        seed = derive_seed(self.name, class_seed, *name_words(student))
        source = self.recipe(seed).source(self.answer_names[0])
        file, namespace = f"<{self.name} {derive_seed(source)}>", {"np": np}
        linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
        exec(compile(source, file, "exec"), namespace)
        forward: Any = namespace[self.answer_names[0]]
        return replace(self, forward=forward, student=student, class_seed=class_seed)

    def for_answer(self, answer: Mapping[str, Any]) -> Self:
        if self.student:
            return self
        if not isinstance(answer.get("STUDENT"), str):
            raise InputError("The answer must keep the lines that set STUDENT and CLASS_SEED.")
        return self.for_student(answer["STUDENT"], answer.get("CLASS_SEED", 0))

    @property
    def wanted_names(self) -> tuple[str, ...]:
        return (*self.answer_names, "STUDENT", "CLASS_SEED")

    def code(self, student: str, class_seed: int = 0) -> str:
        starter = GradientExercise.code(self.for_student(student, class_seed), student)
        return starter.replace(
            "as np\n", f"as np\n\nSTUDENT = {student!r}\nCLASS_SEED = {class_seed}\n", 1
        )
