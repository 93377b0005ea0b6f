"""Parameters, and the layers that hold them. To share a weight, hold the same object."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from types import ModuleType
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from minimtvc.backend import Array, array_module, to_host


class HeldArray:
    """An array that a layer holds. Training changes it only if it is a `Parameter`."""

    def __init__(self, value: Array) -> None:
        self.value = value


class Parameter(HeldArray):
    """A weight array and its gradient. Every use of the weight adds into `grad`."""

    @cached_property
    def grad(self) -> Array:
        # Made at first use, so that a model that only decodes never pays for it.
        return array_module(self.value).zeros_like(self.value)

    def __repr__(self) -> str:
        return f"Parameter(shape={self.value.shape}, dtype={self.value.dtype})"


class Init:
    """Makes parameters, uniform in [-scale, scale]: `Init(seed=0)(3, 4)` is a 3 x 4 weight."""

    def __init__(
        self, seed: int | Sequence[int] = 0, scale: float = 0.08, dtype: DTypeLike = float
    ) -> None:
        self.generator = np.random.default_rng(seed)
        self.scale = scale
        self.dtype = dtype

    def __call__(self, *shape: int) -> Parameter:
        if self.scale == 0:
            return Parameter(np.zeros(shape, self.dtype))
        return Parameter(self.generator.uniform(-self.scale, self.scale, shape).astype(self.dtype))


class Layer:
    """Holds parameters and other layers as attributes, and never keeps an activation."""

    def parameters(self) -> dict[str, Parameter]:
        """Every parameter by its dotted path. A shared one appears once, under its first path."""
        return named_parameters(self)

    def zero_grad(self) -> None:
        """Clear the gradients. `backward` only ever adds, so call this before each update."""
        for parameter in self.parameters().values():
            parameter.grad.fill(0)

    def to(self, xp: ModuleType, dtype: DTypeLike | None = None) -> Self:
        """Move the weights to numpy or cupy, or to another dtype. Gradients are dropped."""
        for held in {held for _, held in _walk(self, "")}:
            held.value = xp.asarray(to_host(held.value), dtype=dtype)
            vars(held).pop("grad", None)
        return self


def named_parameters(*holders: object) -> dict[str, Parameter]:
    """Find the parameters in layers, dicts and lists, and name each by its first path."""
    paths: dict[Parameter, str] = {}
    for holder in holders:
        for path, held in _walk(holder, ""):
            if isinstance(held, Parameter):
                paths.setdefault(held, path)
    return {path: parameter for parameter, path in paths.items()}


def _walk(holder: object, path: str) -> Iterator[tuple[str, HeldArray]]:
    if isinstance(holder, HeldArray):
        yield path.lstrip("."), holder
    elif isinstance(holder, Layer):
        yield from _walk(vars(holder), path)
    elif isinstance(holder, list | tuple):
        yield from _walk(dict(enumerate(holder)), path)
    elif isinstance(holder, dict):
        for name, child in holder.items():
            yield from _walk(child, f"{path}.{name}")
