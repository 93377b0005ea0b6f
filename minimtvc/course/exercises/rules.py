"""The rules from which every backward pass is put together, each as a one-line exercise."""

import ast
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from minimtvc.backend import Array, Indices
from minimtvc.course.exercises.keys import arrays, sizes
from minimtvc.course.exercises.kinds import GradientExercise
from minimtvc.debugger.location import Location

RULES = {
    "sum": "Each term of a sum gets the sum's gradient, unchanged.",
    "product": "Each factor gets the product's gradient, times the other factor.",
    "function": "Multiply the gradient by the function's slope, entry by entry.",
    "used-twice": "A value that is used more than once gets the sum of a gradient for each use.",
    "broadcast": "Copying along an axis and summing along it are each other's backward pass.",
    "matrix-product": "Each matrix gets the product's gradient, times the other one transposed.",
    "slice": "Each entry's gradient goes back to the place that the entry came from.",
    "gather": "A row that is looked up several times gets the sum of their gradients.",
    "mask": "Where a mask threw a value away, that value gets no gradient.",
}
OPERATORS: dict[type, str] = {
    ast.Add: "sum",
    ast.Sub: "sum",
    ast.Mult: "product",
    ast.MatMult: "matrix-product",
}
CALLS = {"where": "mask", "sum": "broadcast", "split": "slice", "concatenate": "slice"}
CALLS |= dict.fromkeys(["tanh", "sigmoid", "exp", "log"], "function")


def pointer(rule: str) -> str:
    return f"{RULES[rule]} (Lesson 0, rule-{rule}.)"


def broken_rule(location: Location) -> str | None:
    """The rule that this slip goes against, where its kind and its line leave no doubt."""
    line, detail = location.listing.get(location.line or 0, ""), location.detail.lower()
    if "occurs twice" in detail:
        return "gather"
    if location.slip == "missing_factor":
        if "constant" in detail:
            return None
        is_mask = any(word in detail for word in ("mask", "real", "kept"))
        return (
            "mask" if is_mask else "function" if "slope" in detail or "1 -" in detail else "product"
        )
    if location.slip in ("wrong_value", "extra_factor"):
        return (
            "matrix-product"
            if "@" in line or "dot(" in line
            else "product"
            if "*" in line
            else None
        )
    if location.slip in ("swapped", "wrong_index"):
        return "slice" if any(word in line for word in ("concatenate", "stack", ":,")) else None
    by_slip = {"wrong_slope": "function", "transposed": "matrix-product", "wrong_axis": "broadcast"}
    return (by_slip | dict.fromkeys(["missing_term", "overwritten"], "used-twice")).get(
        location.slip or ""
    )


def rules_of_use(statement: ast.Assign, name: str, values: dict[str, Any]) -> list[str]:
    """The rules by which this line of a forward pass sends gradient back to `name`."""
    rules = []
    for node in ast.walk(statement.value):  # from the outside in, as the gradient goes
        if not any(isinstance(part, ast.Name) and part.id == name for part in ast.walk(node)):
            continue
        if isinstance(node, ast.BinOp):
            rules.append(OPERATORS.get(type(node.op), "function"))
        elif isinstance(node, ast.Call):
            rules.append(CALLS.get(ast.unparse(node.func).rpartition(".")[2], ""))
    result = values.get(ast.unparse(statement.targets[0]), values[name])
    if set(rules) <= {"sum", "product"} and np.size(result) > np.size(values[name]):
        rules.append("broadcast")
    return [rule for rule in dict.fromkeys(rules) if rule]


def rule_sum(a: Array, b: Array) -> Any:
    """a, b: (N, D)."""
    return a + b, None


def rule_product(a: Array, b: Array) -> Any:
    """a, b: (N, D), multiplied entry by entry."""
    return a * b, (a, b)


def rule_function(x: Array) -> Any:
    """x: (N, D). The slope of tanh at x is 1 - y**2."""
    y = np.tanh(x)
    return y, y


def rule_broadcast(x: Array, b: Array) -> Any:
    """x: (N, D). b: (D,), which NumPy adds to every row."""
    return x + b, None


def rule_matrix_product(A: Array, B: Array) -> Any:
    """A: (N, D). B: (D, H)."""
    return A @ B, (A, B)


def rule_used_twice(x: Array, a: Array) -> Any:
    """x, a: (N, D)."""
    return a * x + x, (x, a)


def rule_slice(x: Array, a: Array) -> Any:
    """x: (N, 5). a: (N, 4). The output is (N, 6)."""
    return np.concatenate([a, x[:, 3:]], axis=1), x


def rule_gather(W: Array, ids: Indices) -> Any:
    """W: (V, E). ids: (N,) row numbers, of which some repeat."""
    return W[ids], (W, ids)


def rule_mask(x: Array, kept: Array) -> Any:
    """x: (N, D). kept: (N, D) booleans."""
    return np.where(kept, x, 0.0), kept


def _draw(rule: str, generator: Generator) -> dict[str, Any]:
    N, D, H = sizes(generator, 3)
    if rule == "gather":
        return arrays(generator, W=(N, D)) | {"ids": generator.integers(N - 1, size=N + 2)}
    if rule == "mask":
        kept = generator.permutation(np.arange(N * D) % 3 > 0).reshape(N, D)
        return arrays(generator, x=(N, D)) | {"kept": kept}
    shapes: dict[str, Any] = {
        "function": {"x": (N, D)},
        "broadcast": {"x": (N, D), "b": D},
        "matrix-product": {"A": (N, D), "B": (D, H)},
        "used-twice": {"x": (N, D), "a": (N, D)},
        "slice": {"x": (N, 5), "a": (N, 4)},
    }
    return arrays(generator, **shapes.get(rule, {"a": (N, D), "b": (N, D)}))


EXERCISES = tuple(
    GradientExercise(
        name=f"rule-{rule}",
        title=f"The rule for: {rule.replace('-', ' ')}",
        kind="rule",
        forward=globals()[f"rule_{rule.replace('-', '_')}"],
        draw=partial(_draw, rule),
        hints=[statement],
    )
    for rule, statement in RULES.items()
)
