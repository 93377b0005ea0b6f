"""Turning our functions into the text of a student's file."""

import ast
import inspect
import linecache
import textwrap
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from minimtvc.errors import InputError


def unwritten(name: str, parameters: Iterable[str], docstring: str) -> str:
    closing = '\n"""' if "\n" in docstring else '"""'
    body = f'"""{docstring}{closing}\nraise NotImplementedError\n'
    return f"def {name}({', '.join(parameters)}):\n{textwrap.indent(body, '    ')}"


def without_body(name: str, function: Callable[..., Any]) -> str:
    """The signature and the docstring, which are the task. The body is the answer key."""
    return unwritten(name, inspect.signature(function).parameters, inspect.getdoc(function) or "")


def with_body(name: str, function: Callable[..., Any]) -> str:
    """The whole function, less its type annotations, whose names the student's file lacks."""
    source = textwrap.dedent(inspect.getsource(function.__code__))
    node = ast.parse(source).body[0]
    assert isinstance(node, ast.FunctionDef)
    for argument in (*node.args.args, *node.args.kwonlyargs):
        argument.annotation = None
    body = "".join(source.splitlines(keepends=True)[node.body[0].lineno - 1 :])
    return f"def {name}({ast.unparse(node.args)}):\n{body}"


def surroundings(function: Callable[..., Any]) -> str:
    """The imports, constants and functions of its own file that an instructor's function needs."""
    text = "".join(linecache.getlines(function.__code__.co_filename))
    statements, chosen = ast.parse(text).body, set[int]()
    needed = _names(ast.parse(with_body("_", function)), ast.Load) - {function.__name__}
    while new := [k for k, s in enumerate(statements) if k not in chosen and _binds(s) & needed]:
        chosen.update(new)
        needed = needed.union(*(_names(statements[k], ast.Load) for k in new))
    lines = text.splitlines(keepends=True)
    kept = (statements[k] for k in sorted(chosen))
    spans = (
        (min(n.lineno for n in [s, *getattr(s, "decorator_list", ())]), s.end_lineno) for s in kept
    )
    return "\n\n".join("".join(lines[first - 1 : last]) for first, last in dict.fromkeys(spans))


def _names(root: ast.AST, context: type) -> set[str]:
    """Those that it reads or writes at the top level of its module."""
    names = [node for node in ast.walk(root) if isinstance(node, ast.Name)]
    functions = [node for node in ast.walk(root) if isinstance(node, ast.FunctionDef)]
    inner = [node for function in functions for part in function.body for node in ast.walk(part)]
    local = {node.id for node in names if node in inner and isinstance(node.ctx, ast.Store)}
    return {node.id for node in names if isinstance(node.ctx, context)} - local


def _binds(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names}
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    return _names(statement, ast.Store)


def literal(value: Any) -> str:
    """Python's text for arrays and numbers, within any tuples, lists and dicts."""
    if isinstance(value, np.ndarray | np.generic):
        return f"np.array({literal(value.tolist())}, {value.dtype.name!r})"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(k)}: {literal(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        items = ", ".join(map(literal, value))
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    if isinstance(value, float) and not np.isfinite(value):
        return f"float('{value}')"
    if not isinstance(value, int | float | str | None):
        raise InputError(f"A {type(value).__name__} cannot be written into a starter's examples.")
    return repr(value)


def module_text(helpers: Iterable[Callable[..., Any]], *functions: str) -> str:
    """Helpers from the library are imported, and an instructor's own are copied in."""
    imports, copies = "import numpy as np\n", []
    for helper in helpers:
        if helper.__module__.startswith("minimtvc."):
            imports += f"\nfrom {helper.__module__} import {helper.__name__}\n"
        else:
            copies.append(with_body(helper.__name__, helper))
    return "\n\n".join([imports, *copies, *functions])
