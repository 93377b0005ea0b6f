"""Getting a student's definitions out of a `.py` file or a notebook."""

import runpy
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from minimtvc.course.exercises.notebook_answers import run_definitions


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
