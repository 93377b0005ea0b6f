"""Deriving a backward pass one line at a time, with a verdict on every line."""

import ast
import copy
import inspect
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from html import escape
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

from minimtvc.backend import Array
from minimtvc.course.exercises.rules import pointer, rules_of_use
from minimtvc.debugger.tracing import targets_of
from minimtvc.errors import InputError

STEP = 1e-6
SIGNS = {"right": ("✓", "#2da44e22"), "wrong": ("✗", "#cf222e38"), "blank": ("·", "none")}


class Verdict(NamedTuple):
    name: str
    source: str
    verdict: str  # a key of SIGNS
    note: str = ""


@dataclass(frozen=True, repr=False)
class Derivation:
    lines: list[Verdict]

    @property
    def ok(self) -> bool:
        return all(line.verdict == "right" for line in self.lines)

    def __repr__(self) -> str:
        rows = [
            f"{SIGNS[line.verdict][0]} {line.source}" + f"\n      {line.note}" * bool(line.note)
            for line in self.lines
        ]
        return "\n".join([self._headline(), *rows])

    def _repr_html_(self) -> str:
        rows = []
        for _, source, verdict, note in self.lines:
            sign, colour = SIGNS[verdict]
            rows.append(
                f'<div style="background:{colour};padding:1px 4px;overflow-wrap:anywhere">'
                f'<span style="font-family:monospace">{sign} {escape(source)}</span>'
                f'<div style="margin-left:3em">{escape(note)}</div></div>'
            )
        return f"<p><b>{self._headline()}</b></p>{''.join(rows)}"

    def _headline(self) -> str:
        right = sum(line.verdict == "right" for line in self.lines)
        return f"{right} of {len(self.lines)} lines are right."


def derive(worksheet: Callable[..., Any], **inputs: Any) -> Derivation:
    """Judge each line `d_name = ...` of a function against the numerical gradient of `name`.

    The function holds the forward pass as plain assignments, and then those lines. An argument
    called `d_name` is the gradient that arrives at the output `name`, unless the pass ends in a
    `loss`. An input is a value, or a shape for random numbers. After each verdict the line's
    variable gets its true value, so that one slip does not spoil the lines below it.
    """
    definition: Any = ast.parse(textwrap.dedent(inspect.getsource(worksheet))).body[0]
    body = definition.body[ast.get_docstring(definition) is not None :]
    if odd := [
        statement
        for statement in body
        if not isinstance(statement, ast.Assign | ast.AugAssign | ast.Expr)
    ]:
        raise InputError(
            f"A worksheet takes one assignment on each line, and not: {ast.unparse(odd[0])}"
        )
    start = next(
        (
            k
            for k, statement in enumerate(body)
            if any(name[:2] == "d_" for name in _targets(statement))
        ),
        len(body),
    )
    generator = np.random.default_rng(0)
    drawn = {
        name: generator.uniform(-1, 1, value) if isinstance(value, tuple) else value
        for name, value in inputs.items()
    }
    forward = Forward(body[:start], worksheet.__globals__, drawn)
    for name in inspect.signature(worksheet).parameters:
        if name.startswith("d_"):
            forward.upstream[name[2:]] = generator.uniform(-1, 1, forward.values[name[2:]].shape)
    forward.upstream = forward.upstream or {"loss": np.array(1.0)}
    return Derivation(list(_verdicts(forward, body[start:])))


class Forward:
    """A forward pass in which any named value can be nudged."""

    def __init__(self, lines: list[Any], outer: dict[str, Any], inputs: dict[str, Any]) -> None:
        self.lines, self.outer, self.inputs = lines, outer, inputs
        self.codes = [_compiled(line) for line in lines]
        self.upstream: dict[str, Array] = {}  # by output
        self.values = self.run("", 0)

    def run(self, name: str, nudge: Array) -> dict[str, Any]:
        values = {
            key: value + nudge if key == name else value for key, value in self.inputs.items()
        }
        for code in self.codes:
            before = values.get(name)
            exec(code, self.outer, values)
            if values.get(name) is not before:
                values[name] = values[name] + nudge
        return values

    def gradient(self, name: str) -> Array:
        def loss(nudge: Array) -> float:
            values = self.run(name, nudge)
            return float(sum((values[key] * d).sum() for key, d in self.upstream.items()))

        shape = np.shape(self.values[name])
        nudges = STEP * np.eye(int(np.prod(shape))).reshape(-1, *shape)
        return np.reshape([(loss(step) - loss(-step)) / (2 * STEP) for step in nudges], shape)

    def advice(self, name: str) -> str:
        """Where the value is used, and which rule brings its gradient back from there."""
        uses = [
            line
            for line in self.lines
            for node in ast.walk(line.value)
            if isinstance(node, ast.Name) and node.id == name
        ]
        if not uses:
            return ""
        rules = ["used-twice"] * (len(uses) > 1)
        rules += [rule for line in uses for rule in rules_of_use(line, name, self.values)]
        places = " and in ".join(f"`{ast.unparse(line)}`" for line in dict.fromkeys(uses))
        return f"{name} is used in {places}. {' '.join(map(pointer, dict.fromkeys(rules)))}"


def _verdicts(forward: Forward, lines: list[Any]) -> Iterator[Verdict]:
    values = copy.deepcopy(forward.values) | {
        f"d_{k}": d.copy() for k, d in forward.upstream.items()
    }
    has_blank = False
    for k, line in enumerate(lines):
        source, failure = ast.unparse(line), ""
        try:
            exec(_compiled(line), forward.outer, values)
        except Exception as error:
            failure = f"{type(error).__name__}: {error}."
        later = [target for following in lines[k + 1 :] for target in _targets(following)]
        judged = [
            assigned
            for assigned in _targets(line)
            if assigned[:2] == "d_" and assigned[2:] in forward.values and assigned not in later
        ]
        if failure and not judged:  # in a helping variable, or in a gradient that is not complete
            yield Verdict("", source, "wrong", failure)
        for target in judged:
            true, advice = forward.gradient(target[2:]), forward.advice(target[2:])
            if not failure and values[target] is ...:
                # Only the next blank gets its advice, since a page of it would hide the verdicts.
                note = f"It has the shape {true.shape}. " * bool(true.ndim) + advice
                yield Verdict(target, source, "blank", "" if has_blank else note)
                has_blank = True
            elif problem := failure or _problem(values[target], true):
                yield Verdict(target, source, "wrong", f"{problem} {advice}")
            else:
                yield Verdict(target, source, "right")
            values[target] = true


def _problem(found: Any, true: Array) -> str:
    if isinstance(found, tuple):
        return f"This is {len(found)} values, and not one array. Pick one, as with [0]."
    found = np.asarray(found)
    if found.dtype.kind not in "fiu" or found.shape != true.shape:
        return f"It must be an array of shape {true.shape}, and has the shape {found.shape}."
    if np.allclose(found, true, rtol=1e-5, atol=1e-7):
        return ""
    factor = np.vdot(found, true) / (np.vdot(true, true) or 1)
    is_telling = abs(factor) > 1e-6 and (true.size > 1 or np.isclose(factor, -1))
    if is_telling and np.allclose(found, factor * true, rtol=1e-5, atol=1e-7):
        return (
            "The sign is wrong."
            if np.isclose(factor, -1)
            else f"It is {factor:.3g} times the true gradient."
        )
    return "The shape is right, and the values are not." if true.ndim else "The value is wrong."


def _targets(line: Any) -> list[str]:
    """The variables that a line assigns to, as a whole or in part."""
    parts = (part for target in targets_of(line) for part in getattr(target, "elts", [target]))
    return [ast.unparse(part).partition("[")[0] for part in parts]


def _compiled(line: ast.stmt) -> CodeType:
    return compile(ast.Module([line], []), "<worksheet>", "exec")
