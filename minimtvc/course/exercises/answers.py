"""Getting a student's definitions out of a `.py` file or a notebook.

Of a notebook, only what the answer depends on is run. A lesson also trains models, and holds
other answers and abandoned cells. None of that should slow this answer down or break it.
"""

import ast
import asyncio
import dis
import inspect
import linecache
import re
import runpy
import sys
import tokenize
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple
from unittest.mock import Mock

from minimtvc.data.tables import read_text
from minimtvc.errors import InputError


def load_answer(path: Path, names: Iterable[str], cells: list[str] | None = None) -> dict[str, Any]:
    """`cells` are a notebook's code cells, if they have been read already."""
    if path.suffix.lower() != ".ipynb":
        return run_module(path)
    with _importing_from(path.parent):
        return run_definitions(path, cells or code_cells(path), set(names))


def run_module(path: Path) -> dict[str, Any]:
    with _importing_from(path.parent):
        return runpy.run_path(str(path), run_name=path.stem.replace(".", "_") + "_answer")


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """Let an answer import the student's earlier ones, as they are on disk now."""
    folder, before = folder.resolve(), set(sys.modules)
    sys.path.append(str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        for name in set(sys.modules) - before:
            if Path(getattr(sys.modules[name], "__file__", None) or "").parent == folder:
                del sys.modules[name]


# The magics whose argument is Python code that may define something.
RUNS_PYTHON = {"time", "capture", "prun"}


class Statement(NamedTuple):
    node: ast.stmt
    code: CodeType

    @property
    def binds(self) -> set[str]:
        return {op.argval for op in dis.Bytecode(self.code) if op.opname == "STORE_NAME"}

    def may_bind(self, names: set[str]) -> bool:
        is_star = isinstance(self.node, ast.ImportFrom) and self.node.names[0].name == "*"
        return is_star or bool(self.binds & names)


def code_cells(path: Path) -> list[str]:
    """Each code cell as plain Python, with its lines numbered as in the notebook."""
    import nbformat
    from IPython.core.inputtransformer2 import TransformerManager

    try:
        cells = nbformat.reads(read_text(path), as_version=4).cells  # type: ignore[no-untyped-call]
        sources = [cell.source for cell in cells if cell.cell_type == "code"]
    except (ValueError, AttributeError, KeyError, TypeError, nbformat.ValidationError):
        raise InputError(f"{path} is not a whole Jupyter notebook. Save it again.") from None

    def plain(source: str) -> str:
        try:
            python: str = TransformerManager().transform_cell(source)  # type: ignore[no-untyped-call]
        except (SyntaxError, RuntimeError, tokenize.TokenError):
            return source
        blank_lines = source[: len(source) - len(source.lstrip())].count("\n")
        return "\n" * blank_lines + re.sub(
            r"(?m)^get_ipython\(\)\.run_\w+_magic\((.*)\)$", unwrapped, python
        )

    def unwrapped(call: re.Match[str]) -> str:
        """`%time x = 1` and a cell under `%%time` define things as plain code does."""
        name, *arguments = ast.literal_eval(call[1])
        if name not in RUNS_PYTHON:
            return "pass"
        return "\n" * (len(arguments) - 1) + plain(arguments[-1]).rstrip("\n")

    return list(map(plain, sources))


def defines(text: str, name: str) -> bool:
    start = rf"(def|class) +{name}\b|{name} *=|from .* import .*\b{name}\b"
    return re.search(f"^({start})", text, re.MULTILINE) is not None


def is_written(text: str, name: str) -> bool:
    """Whether the text defines this name as more than the starter does, even if it cannot run."""
    try:
        nodes = [node for node in ast.parse(text).body if getattr(node, "name", None) == name]
    except (SyntaxError, ValueError, RecursionError):
        nodes = []
    return defines(text, name) and not (nodes and all(map(_is_stub, nodes)))


def run_definitions(path: Path, cells: list[str], names: set[str]) -> dict[str, Any]:
    statements = _statements(path, cells, names)
    needed, chosen = set(names), set[int]()
    while new := [k for k, s in enumerate(statements) if k not in chosen and s.may_bind(needed)]:
        chosen.update(new)
        needed.update(name for k in new for name in _reads(statements[k].code))

    # IPython offers these two in every notebook. Here they do nothing.
    namespace: dict[str, Any] = {"__name__": "notebook", "display": Mock(), "get_ipython": Mock()}
    answered_at = max((k for k in chosen if statements[k].binds & names), default=0)
    for k in sorted(chosen):
        node, code = statements[k]
        is_reuse = statements[k].binds <= set(namespace) and not isinstance(node, ast.FunctionDef)
        if k > answered_at and is_reuse:
            continue  # a later cell has taken a helper's name for something else
        if _is_stub(node) and statements[k].binds <= set(namespace):
            continue  # the starter, left below the answer
        try:
            if inspect.iscoroutine(waiting := eval(code, namespace)):  # it has an `await`
                with ThreadPoolExecutor(
                    1
                ) as thread:  # a notebook's own loop is running in this one
                    thread.submit(asyncio.run, waiting).result()
        except ImportError:
            if statements[k].binds:  # a `from x import *` may never have been needed
                raise
    return namespace


def _is_stub(node: ast.stmt) -> bool:
    is_function = isinstance(node, ast.FunctionDef)
    lines = [
        ast.unparse(statement)
        for statement in getattr(node, "body", ())
        if not isinstance(statement, ast.Expr)
    ]
    return is_function and len(lines) == 1 and lines[0].startswith("raise NotImplementedError")


def _statements(path: Path, cells: list[str], names: set[str]) -> list[Statement]:
    statements = []
    for number, cell in enumerate(cells, start=1):
        label = f"{path.name}, cell {number}"
        linecache.cache[label] = (len(cell), None, cell.splitlines(keepends=True), label)
        try:
            nodes = ast.parse(cell, label).body
            singles = [single for node in nodes for single in _one_import_each(node)]
            statements += [
                Statement(
                    n, compile(ast.Module([n], []), label, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
                )
                for n in singles
            ]
        except SyntaxError:
            later = cells[number:]  # a starter among those does not make this one abandoned
            if any(defines(cell, n) and not any(is_written(c, n) for c in later) for n in names):
                raise
    return statements


def _one_import_each(node: ast.stmt) -> list[ast.stmt]:
    if not isinstance(node, ast.Import):
        return [node]
    return [ast.copy_location(ast.Import([alias]), node) for alias in node.names]


def _reads(code: CodeType) -> Iterator[str]:
    yield from (op.argval for op in dis.Bytecode(code) if op.opname in ("LOAD_NAME", "LOAD_GLOBAL"))
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _reads(inner)
