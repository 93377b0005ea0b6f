"""Comparing a student's result with the answer key's."""

from typing import Any

import numpy as np

from minimtvc.gradcheck.trees import leaves


def difference(found: Any, expected: Any) -> str | None:
    """Say how `found` differs, or return None. Tuples and dicts are compared part by part."""
    if isinstance(expected, tuple | dict):
        if list(leaves(found)) != list(leaves(expected)) and not _same_keys(found, expected):
            kind = type(expected).__name__
            return f"It must be a {kind} of {len(expected)}, and is {_sketch(found)}."
        keys = expected if isinstance(expected, dict) else range(len(expected))
        problems = ((key, difference(found[key], expected[key])) for key in keys)
        return next((f"Part {key}: {problem}" for key, problem in problems if problem), None)
    if isinstance(expected, list):
        same = isinstance(found, list | tuple | np.ndarray) and np.array_equal(found, expected)
        return None if same else f"It is {_sketch(found)}, and must be {expected}."
    if np.asarray(found).dtype.kind not in "fiub" or np.shape(found) != np.shape(expected):
        return f"It must have shape {np.shape(expected)}, and is {_sketch(found)}."
    found, expected = np.asarray(found), np.asarray(expected)
    wrong = ~np.isclose(found, expected, rtol=1e-7, atol=1e-9)
    if not wrong.any():
        return None
    index = tuple(map(int, np.argwhere(wrong)[0]))
    place = f"{wrong.sum()} of {wrong.size} values differ. At {index} it" if index else "It"
    return f"{place} is {found[index]:.9g}, and must be {expected[index]:.9g}."


def _same_keys(found: Any, expected: Any) -> bool:
    return isinstance(found, dict) and isinstance(expected, dict) and set(found) == set(expected)


def _sketch(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of shape {value.shape}"
    return repr(value) if len(repr(value)) < 60 else f"a {type(value).__name__}"
