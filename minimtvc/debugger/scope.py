"""The variables that a line could see when it ran, so that other versions of it can be tried."""

import ast
import copy
import functools
import itertools
from collections.abc import Iterator
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any, NamedTuple, Self

import numpy as np

from minimtvc.debugger.slips import ATOMS, Scope, Value
from minimtvc.debugger.tracing import Site
from minimtvc.trees import is_integer_array, map_leaves

MAX_VALUES = 40


class Snapshot(NamedTuple):
    variables: dict[str, Any]
    namespace: dict[str, Any]  # those, and the function's globals

    @classmethod
    def of(cls, site: Site, variables: dict[str, Any]) -> Self:
        def kept(_: str, leaf: Any) -> Any:
            if isinstance(leaf, SimpleNamespace):
                return copy.deepcopy(leaf)
            return leaf.copy() if isinstance(leaf, np.ndarray) else leaf

        copies = map_leaves(kept, dict(variables))
        return cls(copies, {"np": np} | site.function.live.__globals__ | copies)


def evaluate(text: str, snapshot: Snapshot) -> Any:
    """None if it cannot be computed there."""
    try:
        value = eval(_compiled(text), snapshot.namespace)
        return list(itertools.islice(value, 100)) if isinstance(value, Iterator | range) else value
    except Exception:
        return None


@functools.lru_cache(maxsize=4)
def _compiled(text: str) -> CodeType:
    return compile(f"({text})", "<edit>", "eval")


def scope_of(site: Site, moments: list[tuple[Snapshot, Snapshot]]) -> Scope:
    """moments: the variables under d_output and under twice that, at some runs of the line."""

    @functools.cache
    def value_of(text: str) -> Value | None:
        pairs = [[evaluate(text, scope) for scope in pair] for pair in moments]
        first = pairs[0][0] if pairs[0][0] is not None else pairs[-1][0]
        if (
            not isinstance(first, np.ndarray | np.floating | float)
            or np.asarray(first).dtype.kind not in "fb"
        ):
            return None
        return Value(text, np.shape(first), any(not np.array_equal(*pair) for pair in pairs))

    variables = moments[-1][0].variables
    nodes = list(ast.walk(site.function.node))
    texts = [*variables, *(ast.unparse(node) for node in nodes if isinstance(node, ATOMS))]
    for name, held in variables.items():
        if isinstance(held, dict):
            texts += [f"{name}[{key!r}]" for key in held]
        elif isinstance(held, list) and held and isinstance(held[0], dict):
            texts += [f"{name}[{end}][{key!r}]" for key in held[0] for end in (0, -1)]
        elif isinstance(held, tuple):
            texts += [f"{name}.{field}" for field in getattr(held, "_fields", ())]
            texts += [f"{name}[{k}]" for k in range(len(held))]
        elif not callable(held):
            texts += [f"{name}.{field}" for field in getattr(held, "__dict__", ())]
    integers = [n for n, x in variables.items() if type(x) is int or isinstance(x, np.integer)]
    steps = [name for name in site.loop_variables if name in integers]
    sequences = [
        name
        for name, held in variables.items()
        if isinstance(held, list) or np.ndim(held if isinstance(held, np.ndarray) else 0) > 2
    ]
    texts += [
        f"{name}[{t}{shift}]" for name in sequences for t in steps for shift in ("", " + 1", " - 1")
    ]

    values: dict[Any, Value] = {}
    for value in filter(None, map(value_of, dict.fromkeys(texts))):
        if not value.text.endswith(".T"):
            content = tuple(
                np.asarray(evaluate(value.text, moment)).tobytes() for moment, _ in moments
            )
            values.setdefault((value.shape, content), value)
    # A list that is stored could come to hold itself, and NumPy never finishes reading one.
    is_stored = isinstance(site.statement, ast.Expr) or site.name.endswith("]")
    iterable = range if is_stored else range | list
    return Scope(
        values=list(values.values())[:MAX_VALUES],
        names=list(variables),
        integers=integers,
        iterables=[name for name, held in variables.items() if isinstance(held, iterable)],
        indices=[
            written
            for written in dict.fromkeys(texts)
            if _is_index(evaluate(written, moments[-1][0]))
        ],
        containers=[
            name
            for name, held in variables.items()
            if isinstance(held, tuple | dict | SimpleNamespace)
        ],
        calls=sorted(_call_patterns(site, moments[0][0])),
        slices=sorted({ast.unparse(node) for node in nodes if isinstance(node, ast.Slice)}),
        describe=lambda node: (
            None
            if isinstance(node, ast.Constant | ast.Slice | ast.Starred)
            else value_of(ast.unparse(node))
        ),
    )


def _is_index(value: Any) -> bool:
    return (
        all(map(is_integer_array, value)) and len(value) > 0
        if type(value) is tuple
        else is_integer_array(value)
    )


def _call_patterns(site: Site, snapshot: Snapshot) -> set[str]:
    """Each call of a helper in the same file, with a gap in place of its first argument."""
    patterns = set()
    for node in ast.walk(_module("".join(site.function.lines))):
        if (
            isinstance(node, ast.Call)
            and isinstance(node.func, ast.Name)
            and 0 < len(node.args) < 3
        ):
            is_helper = isinstance(snapshot.namespace.get(node.func.id), FunctionType)
            if is_helper and not node.func.id.endswith(("forward", "backward")):
                rest = [
                    ast.unparse(argument).rpartition(".")[2]
                    for argument in node.args[1:]
                    if isinstance(argument, ast.Name | ast.Attribute)
                ]
                rests = [
                    rest,
                    *(
                        [name]
                        for name, held in snapshot.variables.items()
                        if rest and is_integer_array(held)
                    ),
                ]
                patterns |= {f"{node.func.id}({', '.join(['{}', *rest])})" for rest in rests}
    return patterns


_module = functools.lru_cache(maxsize=4)(ast.parse)
