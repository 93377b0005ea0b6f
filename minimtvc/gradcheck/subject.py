"""The code under test, seen as a function from named arrays to one long output vector."""

import copy
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from minimtvc.backend import Array, to_host
from minimtvc.errors import InputError, a_few
from minimtvc.gradcheck.trees import is_float, leaves, map_leaves
from minimtvc.layers import Dropout
from minimtvc.layers.parameter import Parameter, named_parameters


class Call(NamedTuple):
    inputs: dict[str, Any]  # the copies that forward was given
    output: Any
    cache: Any


class Subject:
    is_strict = False  # whether it is held to all of the layers' contract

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
        self.inputs = {name: _promoted(to_host(value)) for name, value in inputs.items()}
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


class LayerSubject(Subject):
    """A layer or a task graph: its weights become inputs, and `.grad` the result."""

    is_strict = True

    def __init__(self, layer: Any, arguments: Sequence[Any], wrt: Iterable[str] | None) -> None:
        if not hasattr(layer, "forward"):
            raise InputError(
                f"A {type(layer).__name__} has no forward. Check a task graph, such as "
                'model.tasks["captioning"], and check a cell inside a Recurrent layer.'
            )
        self.layer = copy.deepcopy(layer).to(np, float)  # the caller's layer is never touched
        self.parameters: dict[str, Parameter] = named_parameters(self.layer)
        on_host = map_leaves(lambda _, leaf: to_host(leaf), tuple(arguments))
        self.arguments = inspect.signature(layer.forward).bind(*on_host).arguments
        self.prefill = 0.0
        arrays = {k: v for k, v in leaves(self.arguments).items() if isinstance(v, np.ndarray)}
        self.floats = [name for name, array in arrays.items() if is_float(array)]
        weights = {name: parameter.value for name, parameter in self.parameters.items()}
        super().__init__(self._run_forward, self._run_backward, arrays | weights, wrt)
        if wrt is None:
            # Later arguments, and a batch, may be data, for which backward returns nothing.
            returned = self.gradients(np.ones_like(self.base))
            first = next(iter(self.arguments), None)
            self.wrt = [name for name in self.wrt if name in returned or name == first]

    def overwritten(self, upstream: Array, gradients: Mapping[str, Array]) -> list[str]:
        names = [name for name in self.wrt if name in self.parameters]
        self.prefill = 1.0 + max((np.abs(gradients[name]).max() for name in names), default=0)
        after, expected = self.gradients(upstream), self.prefill
        self.prefill = 0.0
        losses = {name: np.abs(after[name] - gradients[name] - expected).max() for name in names}
        return [name for name in names if losses[name] > 1e-6 * expected]

    def _run_forward(self, /, **inputs: Array) -> tuple[Any, Any]:
        for name, parameter in self.parameters.items():
            parameter.value = inputs[name]

        def argument(path: str, leaf: Any) -> Any:
            # A copy of a dropout stream draws the same masks as the last copy did.
            return copy.deepcopy(leaf) if isinstance(leaf, Dropout) else inputs.get(path, leaf)

        layer = copy.deepcopy(self.layer) if isinstance(self.layer, Dropout) else self.layer
        result: tuple[Any, Any] = layer.forward(**map_leaves(argument, self.arguments))
        return result

    def _run_backward(self, d_output: Any, cache: Any) -> dict[str, Array]:
        for parameter in self.parameters.values():
            parameter.grad = np.full(parameter.value.shape, self.prefill)
        returned = leaves(self.layer.backward(d_output, cache)).values()
        gradients = dict(zip(self.floats, returned, strict=False))
        return gradients | {name: parameter.grad for name, parameter in self.parameters.items()}

    def _copies(self, inputs: dict[str, Any]) -> dict[str, Any]:
        # The weights are copies already, and a full-size model's are too large to copy again.
        arguments = {name: value for name, value in inputs.items() if name not in self.parameters}
        return inputs | super()._copies(arguments)
