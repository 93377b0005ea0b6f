"""Only the library's own, unedited layers are recorded.

A replay runs no Python. A counter, a `print` or a changing global in somebody's cell would be
frozen in silence, and no trial could show that there is none.
"""

import functools
import itertools
import sys
from collections.abc import Iterator
from types import FunctionType
from typing import Any

import numpy as np

from minimtvc.layers import Layer, Parameter
from minimtvc.layers.packing import Pairs, Sequences
from minimtvc.layers.parameter import HeldArray
from minimtvc.models import encoder, predictor, seq2seq, word_decoder
from minimtvc.seeds import digest
from minimtvc.speed import grouping
from minimtvc.speed.standin import plain_of, source_of

# After an edit to any function of MODULES, tests/test_replay.py prints the new digest.
WRITTEN_FOR = "07066a570f"
MODULES = [own for name, own in sorted(sys.modules.items()) if name.startswith("minimtvc.layers.")]
MODULES += [encoder, predictor, seq2seq, word_decoder, grouping]
FUNCTIONS = (FunctionType, staticmethod, classmethod)


@functools.cache
def _is_standard(value: Any) -> bool:
    return str(value.__module__).partition(".")[0] in sys.stdlib_module_names


def _functions() -> list[tuple[str, Any]]:
    """All that MODULES and their classes hold now, since a notebook can replace any of them."""
    classes = {
        own: 0 for module in MODULES for own in vars(module).values() if isinstance(own, type)
    }
    return [
        (name, plain_of(getattr(own, "__func__", own)))
        for holder in (*MODULES, *itertools.filterfalse(_is_standard, classes))
        for name, own in vars(holder).items()
        if type(own) in FUNCTIONS
    ]


def code_digest() -> str:
    files = {module.__file__ for module in MODULES}

    def is_pythons(name: str, function: Any) -> bool:  # such code differs between its versions
        is_generated = name.startswith("__") and function.__code__.co_filename not in files
        return is_generated or name.startswith("__annotate") or _is_standard(function)

    return digest(
        [(name, source_of(own)) for name, own in _functions() if not is_pythons(name, own)]
    )


@functools.lru_cache(maxsize=1)
def _is_unedited(*_codes: object) -> bool:
    return code_digest() == WRITTEN_FOR


def makeup(value: Any) -> Iterator[Any]:
    """The classes, settings and arrays of a graph: all that a recording of it takes as fixed."""
    if isinstance(value, Layer | HeldArray):
        yield type(value)
        value = (value.value, value.grad) if isinstance(value, Parameter) else vars(value)
    if isinstance(value, dict | tuple | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from makeup(part)
    else:
        yield value


def graph_obstacle(parts: list[Any]) -> str | None:
    """Why a graph with this `makeup` cannot be recorded, or None if it can."""
    for part in filter(callable, parts):
        if not isinstance(part, type) or sys.modules.get(part.__module__) not in MODULES:
            return f"{getattr(part, '__name__', part)} is not one of the library's own layers"
    codes = (getattr(function, "__code__", None) for _, function in _functions())
    return None if _is_unedited(*codes) else "a layer has been edited"


def batch_obstacle(part: Any) -> str | None:
    """Why a batch cannot go through a recording, or None if it can."""
    if type(part) not in (Pairs, Sequences, grouping.Repeated):
        return None if type(part) is np.ndarray else "the batch is not a Pairs of NumPy arrays"
    if obstacle := next(filter(None, map(batch_obstacle, part)), None):
        return obstacle
    if type(part) is Sequences and not 1 <= min(part.lengths) <= max(part.lengths) <= len(part[0]):
        return "the batch's lengths do not fit its values"
    return None
