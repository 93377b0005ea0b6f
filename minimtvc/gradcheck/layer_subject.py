"""A layer or a task graph as a subject: its weights become inputs, and `.grad` the result."""

import copy
import inspect
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from minimtvc.backend import Array
from minimtvc.errors import InputError
from minimtvc.gradcheck.subject import Subject
from minimtvc.gradcheck.trees import is_float, leaves, map_leaves
from minimtvc.layers import Dropout
from minimtvc.layers.parameter import Parameter, named_parameters


class LayerSubject(Subject):
    def __init__(self, layer: Any, arguments: Sequence[Any], wrt: Iterable[str] | None) -> None:
        if not hasattr(layer, "forward"):
            raise InputError(
                f"A {type(layer).__name__} has no forward. Check a task graph, such as "
                'model.tasks["captioning"], and check a cell inside a Recurrent layer.'
            )
        self.layer = copy.deepcopy(layer).to(np, float)  # the caller's layer is never touched
        self.parameters: dict[str, Parameter] = named_parameters(self.layer)
        self.arguments = inspect.signature(layer.forward).bind(*arguments).arguments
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
        own = {name: value for name, value in inputs.items() if name not in self.parameters}
        return inputs | super()._copies(own)
