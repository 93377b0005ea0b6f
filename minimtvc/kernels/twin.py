"""Kernels as text, and letting one stand in for a plain function that gives the same answers."""

import functools
import importlib
import inspect
import itertools
import logging
import os
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np

from minimtvc.backend import Array, array_module, to_host


class Elementwise(NamedTuple):
    """CUDA C for entry `i`, in which `T` stands for the arrays' float type.

    The inputs broadcast. The outputs may follow them in a call, to be written in place.
    """

    name: str
    inputs: str
    outputs: str
    body: str

    def __call__(self, *arguments: Array) -> Any:
        return _built(importlib.import_module("cupy"), self)(*arguments)

    def build(self, cupy: ModuleType) -> Any:
        return cupy.ElementwiseKernel(self.inputs, self.outputs, self.body, self.name)


class RowSum(NamedTuple):
    """The sum of `term` over the last axis, which is kept, with no array of terms in between."""

    name: str
    inputs: str
    term: str

    def __call__(self, *arguments: Array) -> Array:
        kernel = _built(importlib.import_module("cupy"), self)
        return kernel(*arguments, axis=-1, keepdims=True)

    def build(self, cupy: ModuleType) -> Any:
        parts = (self.inputs, "T total", self.term, "a + b", "total = a", "0", self.name)
        return cupy.ReductionKernel(*parts)


@functools.cache
def _built(cupy: ModuleType, kernel: Elementwise | RowSum) -> Any:
    return kernel.build(cupy)


SWITCH = "MINIMTVC_KERNELS"
# Real arguments can hide a difference: at the first step c is 0, and the forget gate has no say.
# So the two are compared on random ones, of sizes from Adam's epsilon up to a saturated tanh.
SCALES = (1e-6, 1.0, 30.0)

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Twin(NamedTuple):
    # Takes the plain function's arguments. Returns its arrays, in order, as one flat tuple.
    fused: Callable[..., tuple[Array, ...]]
    # Makes arguments to compare them on, given draw(*shape), which makes a random array.
    example: Callable[[Callable[..., Array]], tuple[Any, ...]]


def twinned(twin: Twin) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """On a GPU, run `twin` in the function's place, if they agree on random arguments."""

    def decorate(plain: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        signature = inspect.signature(plain)

        def fused(*arguments: Any, **named: Any) -> tuple[Array, ...]:
            bound = signature.bind(*arguments, **named)
            bound.apply_defaults()  # the plain function's, so that an edit to one counts too
            return twin.fused(*bound.args)

        @functools.cache
        def trial(xp: ModuleType, dtype: Any, _code: object) -> list[Any]:
            """[one result of the plain function] if the twin agrees with it, and [] if not."""
            try:
                # Float64 shows a difference that float32's rounding would hide.
                trials = itertools.product(dict.fromkeys([dtype, np.dtype(float)]), SCALES)
                return [_compared(plain, fused, twin, xp, *trial) for trial in trials][:1]
            except Exception as error:  # a kernel that does not compile must not stop a run
                logging.getLogger(__name__).warning(
                    "%s runs as written, without its fused twin: %s", plain.__name__, error
                )
                return []

        @functools.wraps(plain)
        def either(*arguments: Arguments.args, **named: Arguments.kwargs) -> Any:
            first: Array = arguments[0] if arguments else None
            if may_fuse(first) and (
                like := trial(array_module(first), first.dtype, plain.__code__)
            ):
                return _nested_like(like[0], iter(fused(*arguments, **named)))
            return plain(*arguments, **named)

        return either

    return decorate


def may_fuse(array: Array) -> bool:
    is_float = array_module(array) is not np and array.dtype in (np.float32, np.float64)
    return is_float and os.environ.get(SWITCH) != "0"


def _compared(plain: Any, fused: Any, twin: Twin, xp: ModuleType, dtype: Any, scale: float) -> Any:
    """Run both on equal arguments, and raise if they differ. Returns the plain result."""

    def outcome(function: Any) -> tuple[Any, list[Array]]:
        normal = np.random.default_rng(0).normal
        arguments = twin.example(lambda *shape: xp.asarray(normal(0, scale, shape), dtype))
        result = function(*arguments)
        # The arguments count as well, because Adam answers by changing them.
        return result, [to_host(array) for array in _arrays_in((result, arguments))]

    (result, expected), (_, found) = outcome(plain), outcome(fused)
    tolerance = np.finfo(dtype).eps ** 0.6  # float32: 7e-5
    for own, theirs in zip(expected, found, strict=True):
        gap = np.abs(own.astype(float) - theirs).max() if own.shape == theirs.shape else np.inf
        if not gap <= tolerance * np.abs(own).max():
            raise ValueError(f"their results differ by {gap:.1g}.")
    return result


def _arrays_in(value: Any) -> list[Array]:
    if isinstance(value, tuple):
        return [array for part in value for array in _arrays_in(part)]
    return [value] if hasattr(value, "shape") else []


def _nested_like(pattern: Any, arrays: Iterator[Array]) -> Any:
    """Put bare arrays into the tuples and named caches that the plain function returns."""
    if not isinstance(pattern, tuple):
        return None if pattern is None else next(arrays)
    parts = [_nested_like(part, arrays) for part in pattern]
    return getattr(pattern, "_make", tuple)(parts)
