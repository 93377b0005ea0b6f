"""Getting a student's definitions out of a `.py` file or a notebook.

Of a notebook, only what the answer depends on is run. A lesson also trains models, and holds
other answers and abandoned cells. None of that should slow this answer down or break it.
"""

import ast
import dis
import json
import linecache
import re
import runpy
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

from minimtvc.data.tables import read_text
from minimtvc.errors import InputError


def load_answer(path: Path, names: Iterable[str]) -> dict[str, Any]:
    if path.suffix.lower() != ".ipynb":
        return run_module(path)
    with _importing_from(path.parent):
        return run_definitions(path, set(names))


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


# IPython's own lines: %time, !pip, t = %timeit ..., and np.tanh?
_IPYTHON = re.compile(r"^( *)((\w+ *= *)?(%%?[A-Za-z]|![^=]).*|\?.*|[\w.]+\?+ *)$", re.MULTILINE)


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
    try:
        cells = json.loads(read_text(path))["cells"]
        return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    except (json.JSONDecodeError, KeyError, TypeError):
        raise InputError(f"{path} is not a whole Jupyter notebook. Save it again.") from None


def defines(text: str, name: str) -> bool:
    start = rf"(def|class) +{name}\b|{name} *=|from .* import .*\b{name}\b"
    return re.search(f"^({start})", text, re.MULTILINE) is not None


def run_definitions(path: Path, names: set[str]) -> dict[str, Any]:
    statements = _statements(path, names)
    needed, chosen = set(names), set[int]()
    while new := [k for k, s in enumerate(statements) if k not in chosen and s.may_bind(needed)]:
        chosen.update(new)
        needed.update(name for k in new for name in _reads(statements[k].code))

    namespace: dict[str, Any] = {"__name__": "notebook"}
    answered_at = max((k for k in chosen if statements[k].binds & names), default=0)
    for k in sorted(chosen):
        node, code = statements[k]
        is_reuse = statements[k].binds <= set(namespace) and not isinstance(node, ast.FunctionDef)
        if k > answered_at and is_reuse:
            continue  # a later cell has taken a helper's name for something else
        try:
            exec(code, namespace)
        except ImportError:
            if statements[k].binds:  # a `from x import *` may never have been needed
                raise
    return namespace


def _statements(path: Path, names: set[str]) -> list[Statement]:
    statements, cells = [], code_cells(path)
    for number, cell in enumerate(cells, start=1):
        label = f"{path.name}, cell {number}"
        linecache.cache[label] = (len(cell), None, cell.splitlines(keepends=True), label)
        try:
            nodes = ast.parse(_IPYTHON.sub(r"\1pass", cell), label).body
            singles = [single for node in nodes for single in _one_import_each(node)]
            statements += [
                Statement(n, compile(ast.Module([n], []), label, "exec")) for n in singles
            ]
        except SyntaxError:
            others = "\n".join(cells[number:])
            if any(defines(cell, name) and not defines(others, name) for name in names):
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
