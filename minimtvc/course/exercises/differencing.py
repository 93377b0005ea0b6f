"""Telling a backward pass that measures its gradients from one that derives them.

It goes by what the code does, and not by how it is written. Any one of three signs is enough.
"""

import copy
import sys
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np

from minimtvc.debugger.tracing import INSTALLED
from minimtvc.trees import is_float, leaves, map_leaves

WATCHED_LINES = 20_000
NEAR_COPIES = 10  # of the output. A pass that recomputes the forward one makes a few at most
# Rounding moves a derived gradient by about 1e-15, and a difference quotient by 1e-16 / step.
JITTER, MOST_NOISE = 4e-16, 1e-12


def differentiates_numerically(
    forward: Callable[..., Any],
    backward: Callable[..., Any],
    inputs: dict[str, Any],
    generator: np.random.Generator,
) -> bool:
    output, cache = forward(**copy.deepcopy(inputs))
    d_output = map_leaves(
        lambda _, leaf: np.array(generator.uniform(0.5, 1.5, np.shape(leaf))), output
    )
    watcher = Watcher([np.array(leaf) for leaf in leaves(output).values()])
    watcher.watch(lambda: backward(copy.deepcopy(d_output), cache))
    if watcher.saw_other_numbers or len(watcher.near_copies) >= NEAR_COPIES:
        return True

    def gradients(jitter: float) -> Any:
        moved = {
            name: value + jitter * generator.uniform(-1, 1, value.shape)
            if is_float(value) and np.ndim(value)
            else value
            for name, value in copy.deepcopy(inputs).items()
        }
        found = backward(copy.deepcopy(d_output), forward(**moved)[1])
        return np.concatenate(
            [np.ravel(found[name]) for name in inputs if found.get(name) is not None]
        )

    first, again = gradients(0), gradients(0)
    noise = max(np.abs(gradients(JITTER) - first).max() for _ in range(3)) / max(
        np.abs(first).max(), 1
    )
    return bool(np.array_equal(first, again) and noise > MOST_NOISE)


class Watcher:
    """Looks at every value that the student's functions hold or return."""

    def __init__(self, outputs: list[Any]) -> None:
        self.outputs = outputs
        self.saw_other_numbers = False  # complex, or so exact that a tiny step is safe
        self.near_copies: set[bytes] = set()  # outputs at nudged inputs
        self.lines = 0

    def watch(self, call: Callable[[], object]) -> None:
        previous = sys.gettrace()
        sys.settrace(self._enter)
        try:
            call()
        finally:
            sys.settrace(previous)

    def _enter(self, frame: FrameType, event: str, value: Any) -> Any:
        file = frame.f_code.co_filename
        if self.lines > WATCHED_LINES or any(map(Path(file).is_relative_to, INSTALLED)):
            return None
        self.saw_other_numbers |= any(
            isinstance(constant, complex) for constant in frame.f_code.co_consts
        )
        return self._look

    def _look(self, frame: FrameType, event: str, returned: Any) -> Any:
        self.lines += 1
        held = [returned, *frame.f_locals.values()]
        for value in (
            part
            for variable in held
            for part in (variable if type(variable) is tuple else [variable])
        ):
            self.saw_other_numbers |= isinstance(value, Decimal | Fraction)
            if isinstance(value, np.ndarray | np.generic | complex):
                self._inspect(np.asarray(value))
        return self._look if self.lines <= WATCHED_LINES else None

    def _inspect(self, value: Any) -> None:
        self.saw_other_numbers |= value.dtype.kind == "c"
        for output in self.outputs:
            if value.shape == output.shape and value.dtype.kind == "f":
                is_filled, is_near = output != 0, np.abs(value - output) < 1e-3 * np.abs(output)
                # An array that is filled in step by step has zeros where it differs.
                if is_near[is_filled].mean() >= 0.5 and value[is_filled].all():
                    self.near_copies.add(value.tobytes())
