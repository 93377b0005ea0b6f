"""Handing a failed check to the debugger."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from minimtvc.backend import Array
from minimtvc.debugger.crash import crash_location
from minimtvc.debugger.locate import locate_backward, locate_forward, quietly
from minimtvc.debugger.location import Location
from minimtvc.debugger.program import OUTPUT, Passes, Results, Truth
from minimtvc.gradcheck.numerical import Measurement, Probes, plain_slopes
from minimtvc.gradcheck.subject import Subject
from minimtvc.trees import leaves, map_leaves, reachable_arrays

MAX_ENTRIES = 20_000  # in all the inputs


def wrong_line(
    subject: Subject,
    upstream: Array,
    probes: Mapping[str, Probes],
    measured: Mapping[str, Measurement],
) -> Location | None:
    if sum(subject.inputs[name].size for name in subject.wrt) > MAX_ENTRIES:
        return None
    truth = {OUTPUT: _exactly(subject.base)}
    for name in subject.wrt:
        known = measured.get(name)
        values = known.numeric if known else plain_slopes(subject, name, probes[name]) @ upstream
        floor = 10 * subject.precision.tolerance * np.abs(values).max() + 1e-9
        allowance = floor + (known.allowance if known else 0)
        truth[name] = Truth(probes[name].value.shape, probes[name].project, values, allowance)
    kept = _lasting_cache(subject, upstream)

    def run(scale: float, between: Callable[[], object] | None) -> Results:
        output, cache = subject.base, map_leaves(lambda _, leaf: leaf, kept)  # new dicts and lists
        if between is not None or kept is None:
            call = subject.forward()
            output, cache = subject.flat(call.output), call.cache
            (between or bool)()
        return subject.backward(subject.d_output(scale * upstream), cache) | {OUTPUT: output}

    return quietly(locate_backward, Passes(run, lambda: float(subject.output() @ upstream), truth))


def _lasting_cache(subject: Subject, upstream: Array) -> Any:
    """One cache of plain arrays can serve every run, unless backward writes on it."""
    cache, plain = subject.forward().cache, np.ndarray | np.generic | float | int
    if (
        subject.is_strict
        or cache is None
        or not all(isinstance(x, plain) for x in leaves(cache).values())
    ):
        return None
    cache = copy.deepcopy(cache)
    for array in reachable_arrays(cache):
        array.flags.writeable = False
    try:
        first, second = (subject.backward(subject.d_output(upstream), cache) for _ in range(2))
    except Exception:
        return None
    return (
        cache if all(np.array_equal(first[name], second.get(name, ())) for name in first) else None
    )


def wrong_forward_line(forward: Callable[[], Any], expected: Any) -> Location | None:
    """For a forward pass whose right output is known."""

    def run(_scale: float, _between: object) -> Results:
        return {name: np.asarray(leaf) for name, leaf in leaves(forward()).items()}

    return quietly(
        locate_forward, Passes(run, float, {n: _exactly(x) for n, x in leaves(expected).items()})
    )


def raising_line(call: Callable[[], Any]) -> Location | None:
    """With no true result to compare with, no edit can be shown to mend it."""
    passes = Passes(lambda *_: call(), float, {})
    return quietly(lambda program: crash_location(program, None), passes)


def _exactly(value: Any) -> Truth:
    return Truth(np.shape(value), np.ravel, np.ravel(value), 1e-6 * np.abs(np.ravel(value)) + 1e-9)
