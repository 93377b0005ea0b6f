"""The code under test, seen as a function from named arrays to one long output vector."""

import copy
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from minimtvc.backend import Array
from minimtvc.errors import InputError, a_few
from minimtvc.gradcheck.trees import is_float, leaves, map_leaves


class Call(NamedTuple):
    inputs: dict[str, Any]  # the copies that forward was given
    output: Any
    cache: Any


class Subject:
    def __init__(
        self,
        forward: Callable[..., Any],
        backward: Callable[[Any, Any], Any],
        inputs: Mapping[str, Any],
        wrt: Iterable[str] | None,
    ) -> None:
        if not isinstance(inputs, Mapping):
            raise InputError('inputs must be a dict of named arrays, such as {"x": x, "W": W}.')
        self._forward, self._backward = forward, backward
        self.inputs = {name: _promoted(value) for name, value in inputs.items()}
        self.checks_all = wrt is None
        self.wrt = self._checked_names(wrt)
        self.template = self.forward().output
        self.shapes = [np.shape(leaf) for leaf in _float_leaves(self.template)]
        _require_float64(self.template)
        self.base = self.output()
        if not np.isfinite(self.base).all():
            raise InputError("forward returns NaN or infinity here, so there is no gradient.")

    def forward(self, changes: Mapping[str, Any] | None = None) -> Call:
        inputs = self._copies({**self.inputs, **(changes or {})})
        result = self._forward(**inputs)
        if not isinstance(result, tuple) or len(result) != 2:
            raise InputError("forward must return a pair: (output, cache).")
        return Call(inputs, *result)

    def output(self, changes: Mapping[str, Any] | None = None) -> Array:
        """Every float of the output, in one vector."""
        parts = _float_leaves(self.forward(changes).output)
        return np.concatenate([np.ravel(part) for part in parts])

    def at(self, changes: Mapping[str, Any]) -> Self:
        """The same code, at other inputs."""
        moved = copy.copy(self)
        moved.inputs = {**self.inputs, **changes}
        moved.base = moved.output()
        return moved

    def split(self, upstream: Array) -> list[Array]:
        """Views of a long vector, one in the shape of each part of the output."""
        ends = np.cumsum([int(np.prod(shape)) for shape in self.shapes])
        pieces = np.split(upstream, ends[:-1])
        return [piece.reshape(shape) for piece, shape in zip(pieces, self.shapes, strict=True)]

    def d_output(self, upstream: Array) -> Any:
        """A long vector, laid out like the output. What is not a float gets None."""
        parts = iter(self.split(upstream.copy()))
        return map_leaves(lambda _, leaf: next(parts) if is_float(leaf) else None, self.template)

    def backward(self, d_output: Any, cache: Any) -> dict[str, Any]:
        gradients = self._backward(d_output, cache)
        if gradients is None:
            return {}
        if not isinstance(gradients, Mapping):
            raise InputError(
                f"backward must return a dict of gradients named {a_few(self.wrt, 8)}, "
                f"not a {type(gradients).__name__}."
            )
        return {name: np.array(value) for name, value in gradients.items() if value is not None}

    def gradients(
        self, upstream: Array, changes: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """What a fresh forward and backward pass make of this upstream gradient."""
        return self.backward(self.d_output(upstream), self.forward(changes).cache)

    def adopt_numbers(self, upstream: Array) -> None:
        """A plain number, such as a rate, is checked only if `backward` gives it a gradient."""
        numbers = [name for name, value in self.inputs.items() if isinstance(value, float)]
        if self.checks_all and numbers:
            returned = self.gradients(upstream)
            self.wrt = self._checked_names([*self.wrt, *(n for n in numbers if n in returned)])

    def unchecked(self, gradients: Mapping[str, Array]) -> list[str]:
        """Gradients that were returned for inputs that cannot be nudged: integers, or a dict."""
        has_dict = any(isinstance(value, dict) for value in self.inputs.values())
        others = [name for name in gradients if name not in self.wrt and gradients[name].any()]
        return [name for name in others if self.checks_all and (name in self.inputs or has_dict)]

    def overwritten(self, upstream: Array, gradients: Mapping[str, Array]) -> list[str]:
        """The parameters whose earlier `.grad` does not survive. Plain functions have none."""
        return []

    def _copies(self, inputs: dict[str, Any]) -> dict[str, Any]:
        return {
            name: value.copy() if isinstance(value, np.ndarray) else copy.deepcopy(value)
            for name, value in inputs.items()
        }

    def _checked_names(self, wrt: Iterable[str] | None) -> list[str]:
        floats = [name for name, value in self.inputs.items() if is_float(value) and np.size(value)]
        if wrt is None:
            names = [name for name in floats if isinstance(self.inputs[name], np.ndarray)]
        else:
            names = [wrt] if isinstance(wrt, str) else list(wrt)
        if not names or any(name not in floats for name in names):
            raise InputError(
                f"Only float arrays have gradients, and those are: {a_few(floats, 8) or 'none'}. "
                "Name some of them in wrt, or make an input a float array."
            )
        self.inputs |= {name: np.asarray(self.inputs[name]) for name in names}
        return names


def _promoted(value: Any) -> Any:
    """In float32, rounding would drown the small differences that the check is made of."""
    if isinstance(value, list) and value and all(map(np.isscalar, leaves(value).values())):
        value = np.array(value)
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind == "f":
        return np.asarray(value, dtype=float)
    return value


def _float_leaves(output: Any) -> list[Any]:
    return [leaf for leaf in leaves(output).values() if is_float(leaf)]


def _require_float64(output: Any) -> None:
    dtypes = {np.asarray(leaf).dtype for leaf in _float_leaves(output)}
    if not dtypes:
        raise InputError("forward's output holds no floats. It must return (output, cache).")
    if coarse := dtypes - {np.dtype(float)}:
        raise InputError(
            f"forward was given float64 and returned {coarse.pop()}, in which rounding would "
            "drown the differences that the check measures. Let it keep the dtype of its inputs."
        )
