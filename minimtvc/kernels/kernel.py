"""Kernels as text, handed to CuPy only when called. `T` stands for the arrays' float type."""

import functools
import importlib
from types import ModuleType
from typing import Any, NamedTuple

from minimtvc.backend import Array


class Elementwise(NamedTuple):
    """CUDA C for one entry. Inputs broadcast. Outputs may follow them, to be written in place."""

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
