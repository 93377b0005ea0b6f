"""A recurrent cell for each student.

All cells of one level have the same number of gates, products and paths. They differ in their
functions, their constants, how the parts are joined, and the order of the blocks.
"""

from functools import partial
from itertools import permutations
from typing import Any

from numpy.random import Generator

from minimtvc.course.exercises.keys import arrays, sizes
from minimtvc.course.exercises.own import GATES, JOINS, SQUASHES, OwnExercise, Recipe
from minimtvc.course.exercises.parts import CellPart

# As JOINS, for the candidate, whose recurrent part goes through a gate g.
GATED_JOINS = (
    "{x} + {k} * {g} * {r}",
    "{x} + {k} * (1 - {g}) * {r}",
    "{x} - {k} * {g} * {r}",
    "{x} - {k} * (1 - {g}) * {r}",
)
BLOCKS = {1: "un", 2: "vun", 3: "ifon"}
TITLES = {1: "with one gate", 2: "with two gates", 3: "with three gates and a cell state"}


class CellRecipe(Recipe):
    def __init__(self, level: int, seed: int) -> None:
        super().__init__(seed)
        self.has_c, blocks = level == 3, list(BLOCKS[level])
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

    def source(self, name: str) -> str:
        G, state = self.lines[0].count("x_"), ["h_previous", *["c_previous"] * self.has_c]
        output = "(h, c)" if self.has_c else "h"
        docstring = [
            "One step of your own cell. z_x = W_x x + b has been computed for you.\n",
            f"z_x is cut into {G} blocks x_..., and W_h h_previous into {G} blocks r_.... Then:\n",
            *(f"    {line.replace('np.', '')}" for line in self.lines[2:]),
            f"\nz_x: (B, {G}H). {', '.join(state)}: (B, H). W_h: ({G}H, H).",
        ]
        return self._function(name, ["z_x", *state, "W_h"], docstring, output)


def _draw(level: int, generator: Generator) -> dict[str, Any]:
    (B, H), G = sizes(generator, 2), len(BLOCKS[level])
    state = dict.fromkeys(["h_previous", *["c_previous"] * (level == 3)], (B, H))
    return arrays(generator, z_x=(B, G * H), **state, W_h=(G * H, H))


def _weight_shapes(blocks: int, H: int) -> dict[str, tuple[int, ...]]:
    return {"W_h": (blocks * H, H)}


EXERCISES = tuple(
    OwnExercise(
        name=f"own-cell-{level}",
        title=f"Your own cell, {TITLES[level]}",
        recipe=partial(CellRecipe, level),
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
