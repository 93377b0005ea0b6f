"""Homework that cannot be copied: a recurrent cell for each student, drawn from their name.

All cells of one level have the same number of gates, products and paths. They differ in their
functions, their constants, how the parts are joined, and the order of the blocks.
"""

import linecache
import re
import textwrap
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, permutations
from typing import Any, Self, TypeVar

import numpy as np
from numpy.random import Generator

from minimtvc.course.exercises.keys import arrays, sizes
from minimtvc.course.exercises.kinds import GradientExercise
from minimtvc.course.exercises.parts import CellPart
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
# The same for the candidate, whose recurrent part goes through a gate g.
GATED_JOINS = (
    "{x} + {k} * {g} * {r}",
    "{x} + {k} * (1 - {g}) * {r}",
    "{x} - {k} * {g} * {r}",
    "{x} - {k} * (1 - {g}) * {r}",
)
BLOCKS = {1: "un", 2: "vun", 3: "ifon"}
TITLES = {1: "with one gate", 2: "with two gates", 3: "with three gates and a cell state"}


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


class Recipe:
    """The lines of one cell's forward pass, and the slopes of the functions in them."""

    def __init__(self, level: int, seed: int) -> None:
        # Not NumPy's generator, whose draws may differ between the student's and the grader's.
        self.draws, self.slopes = (derive_seed(seed, k) for k in count()), list[str]()
        self.has_c, blocks = level == 3, list(BLOCKS[level])
        self.lines: list[str] = []
        for part, whole in (("x", "z_x"), ("r", "h_previous @ W_h.T")):
            names = ", ".join(f"{part}_{block}" for block in self._pick(permutations(blocks)))
            self.lines.append(f"{names} = np.split({whole}, {len(blocks)}, axis=1)")
        for gate in blocks[:-1]:
            self._join(gate, JOINS)
            self._apply(gate, f"z_{gate}", GATES)
        self._join("n", GATED_JOINS, g=blocks[0])
        self._apply("n", "z_n", SQUASHES)
        if self.has_c:
            self.lines.append(f"c = {self._either('f')} * c_previous + {self._either('i')} * n")
            self._apply("s", "c", SQUASHES)
            self.lines.append(f"h = {self._either('o')} * s")
        else:
            kept, written = self._pick(permutations(["u", "(1 - u)"]))
            self.lines.append(f"h = {kept} * h_previous + {written} * n")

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

    def source(self, name: str) -> str:
        G, state = self.lines[0].count("x_"), ["h_previous", *["c_previous"] * self.has_c]
        output = "(h, c)" if self.has_c else "h"
        equations = [line.replace("np.", "") for line in self.lines[2:]]
        docstring = [
            '"""One step of your own cell. z_x = W_x x + b has been computed for you.\n',
            f"z_x is cut into {G} blocks x_..., and W_h h_previous into {G} blocks r_.... Then:\n",
            *(f"    {line}" for line in equations),
            "\nThe slopes of its functions are:\n",
            *(f"    {line}" for line in self.slopes),
            f"\nz_x: (B, {G}H). {', '.join(state)}: (B, H). W_h: ({G}H, H).",
            f'Returns ({output}, cache). The cache is a dict of all its variables.\n"""',
        ]
        body = "\n".join([*docstring, *self.lines, f"return {output}, dict(locals())\n"])
        return f"def {name}(z_x, {', '.join(state)}, W_h):\n{textwrap.indent(body, '    ')}"


@dataclass(frozen=True, kw_only=True)
class OwnCell(GradientExercise):
    level: int
    student: str = ""
    class_seed: int = 0

    def for_student(self, student: str, class_seed: int) -> Self:
        seed = derive_seed(self.name, class_seed, *name_words(student))
        source = Recipe(self.level, seed).source(self.answer_names[0])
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


def _draw(level: int, generator: Generator) -> dict[str, Any]:
    (B, H), G = sizes(generator, 2), len(BLOCKS[level])
    state = dict.fromkeys(["h_previous", *["c_previous"] * (level == 3)], (B, H))
    return arrays(generator, z_x=(B, G * H), **state, W_h=(G * H, H))


def _weight_shapes(blocks: int, H: int) -> dict[str, tuple[int, ...]]:
    return {"W_h": (blocks * H, H)}


def _not_drawn_yet(**_: Any) -> Any:
    raise InputError("This exercise is different for each student.")


EXERCISES = tuple(
    OwnCell(
        name=f"own-cell-{level}",
        title=f"Your own cell, {TITLES[level]}",
        level=level,
        forward=_not_drawn_yet,
        draw=partial(_draw, level),
        part=CellPart(
            len(blocks), ("h", "c")[: 1 + (level == 3)], partial(_weight_shapes, len(blocks))
        ),
        hints=(
            "Undo the forward lines from the last to the first, one gradient on each line.",
            "Count each value's uses in forward. Its gradient has one term for each.",
            "The blocks of z_x and those of the product may be in different orders.",
        ),
    )
    for level, blocks in BLOCKS.items()
)
