"""Fused kernels. `f * c + i * g` is three calls to a GPU, and a kernel does it in one."""

import functools
import logging
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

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
        result = _built(sys.modules["cupy"], self)(*arguments)
        like_input = next(xp for xp in map(array_module, arguments) if xp is not np).asarray
        return tuple(map(like_input, result)) if isinstance(result, tuple) else like_input(result)

    def build(self, cupy: Any) -> Any:
        return cupy.ElementwiseKernel(self.inputs, self.outputs, self.body, self.name)


class RowSum(NamedTuple):
    """The sum of `term` over the last axis, which is kept, with no array of terms in between."""

    name: str
    inputs: str
    term: str

    def __call__(self, *arguments: Array) -> Array:
        return _built(sys.modules["cupy"], self)(*arguments, axis=-1, keepdims=True)

    def build(self, cupy: Any) -> Any:
        parts = (self.inputs, "T total", self.term, "a + b", "total = a", "0", self.name)
        return cupy.ReductionKernel(*parts)


@functools.cache
def _built(cupy: Any, kernel: Elementwise | RowSum) -> Any:
    return kernel.build(cupy)


class Twin(NamedTuple):
    """The fused version of a function of your own."""

    # Takes the plain function's arguments. Returns its arrays, in order, as one flat tuple.
    fused: Callable[..., tuple[Array, ...]]
    # Makes arguments to compare them on, given draw(*shape), which makes a random array.
    example: Callable[[Callable[..., Array]], tuple[Any, ...]]


def twinned(twin: Twin) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make a function that runs `twin` on a GPU, if the two agree on random arguments."""

    def decorate(plain: Callable[..., Any]) -> Callable[..., Any]:
        def outcome(function: Any, xp: Any, dtype: Any, scale: float) -> tuple[Any, Array]:
            normal = np.random.default_rng(0).normal
            arguments = twin.example(lambda *shape: xp.asarray(normal(0, scale, shape), dtype))
            result = function(*arguments)  # which may also answer by changing its arguments
            return result, np.concatenate([*map(np.ravel, _on_host((result, arguments)))])

        @functools.cache
        def trial(xp: Any, dtype: Any) -> list[Any]:
            """[a result of the plain function] if the twin agrees with it, and [] if not."""
            try:
                for case in ((kind, scale) for kind in (float, dtype) for scale in (1e-6, 1, 30)):
                    result, expected = outcome(plain, xp, *case)
                    gap = np.abs(outcome(twin.fused, xp, *case)[1] - expected).max()
                    if not gap <= np.finfo(case[0]).eps ** 0.6 * np.abs(expected).max():
                        raise ValueError(f"their results differ by {gap:.1g}.")
            except Exception as error:  # a kernel that does not compile must not stop a run
                message = "%s runs as written, without its fused twin: %s"
                logging.getLogger(__name__).warning(message, plain.__name__, error)
                return []
            return [result]

        @functools.wraps(plain)
        def either(*arguments: Any, **named: Any) -> Any:
            xp = np if named else array_module(arguments[0])
            if xp is not np and (like := trial(xp, arguments[0].dtype)):
                return _nested_like(like[0], iter(twin.fused(*arguments)))
            return plain(*arguments, **named)

        return either

    return decorate


def _on_host(value: Any) -> list[Array]:
    if isinstance(value, tuple):
        return [array for part in value for array in _on_host(part)]
    return [to_host(value)] if hasattr(value, "shape") else []


def _nested_like(pattern: Any, arrays: Any) -> Any:
    """Put bare arrays into the tuples and named caches that the plain function returns."""
    if not isinstance(pattern, tuple):
        return None if pattern is None else next(arrays)
    return getattr(pattern, "_make", tuple)([_nested_like(part, arrays) for part in pattern])
