"""Getting a student's definitions out of a `.py` file or a notebook."""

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
from typing import Any

from minimtvc.data.tables import read_text
from minimtvc.errors import InputError


def load_answer(path: Path, names: Iterable[str]) -> dict[str, Any]:
    return (
        run_definitions(path, set(names)) if path.suffix.lower() == ".ipynb" else run_module(path)
    )


def run_module(path: Path) -> dict[str, Any]:
    with _importing_from(path.parent):
        return runpy.run_path(str(path), run_name=path.stem.replace(".", "_") + "_answer")


def run_definitions(path: Path, names: set[str]) -> dict[str, Any]:
    """Run only the statements that these names depend on, in the notebook's order.

    A lesson's notebook also trains models and holds other answers. None of that can slow this
    answer down or break it.
    """
    statements = [
        code
        for number, cell in enumerate(code_cells(path), 1)
        for code in _statements(cell, f"{path.name}, cell {number}", names)
    ]
    needed, chosen = set(names), set[int]()
    while new := [k for k, c in enumerate(statements) if k not in chosen and _binds(c, needed)]:
        chosen.update(new)
        needed.update(name for k in new for name in _reads(statements[k]))
    namespace: dict[str, Any] = {"__name__": "notebook"}
    with _importing_from(path.parent):
        for k in sorted(chosen):
            exec(statements[k], namespace)
    return namespace


def code_cells(path: Path) -> list[str]:
    try:
        cells = json.loads(read_text(path))["cells"]
        return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    except (json.JSONDecodeError, KeyError, TypeError):
        raise InputError(f"{path} is not a whole Jupyter notebook. Save it again.") from None


def defines(text: str, name: str) -> bool:
    start = rf"(def|class) +{name}\b|{name} *=|from .* import .*\b{name}\b"
    return re.search(f"^({start})", text, re.MULTILINE) is not None


def _statements(cell: str, label: str, names: set[str]) -> list[CodeType]:
    linecache.cache[label] = (len(cell), None, cell.splitlines(keepends=True), label)
    # IPython's own lines, such as %time and !pip, are not Python.
    python = re.sub(r"^( *)(%%?[A-Za-z]|![^=]).*$", r"\1pass", cell, flags=re.MULTILINE)
    try:
        nodes = ast.parse(python, label).body
        return [compile(ast.Module([node], []), label, "exec") for node in nodes]
    except SyntaxError:
        if any(defines(cell, name) for name in names):
            raise
        return []


def _binds(code: CodeType, names: set[str]) -> bool:
    is_star_import = ("*",) in code.co_consts
    stored = {op.argval for op in dis.Bytecode(code) if op.opname == "STORE_NAME"}
    return is_star_import or bool(stored & names)


def _reads(code: CodeType) -> Iterator[str]:
    yield from (op.argval for op in dis.Bytecode(code) if op.opname in ("LOAD_NAME", "LOAD_GLOBAL"))
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _reads(inner)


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
