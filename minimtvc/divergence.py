"""Saying where a NaN or an infinity first appeared in an update."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from minimtvc.backend import Array, to_host
from minimtvc.errors import InputError


def diverged(
    task: str, update: int, parameters: Mapping[str, Any], cache: Any, loss: float
) -> InputError:
    return InputError(
        f"Training diverged at update {update} of {task}: {_culprit(parameters, cache, loss)}. "
        "The weights are as they were before it. Lower the learning rate, or check the features."
    )


def _culprit(parameters: Mapping[str, Any], cache: Any, loss: float) -> str:
    """Looks at the weights, the forward pass in the order of its cache, the loss, the gradients."""
    gradients = {f"the gradient of {name}": to_host(p.grad) for name, p in parameters.items()}
    suspects = [
        *((f"the weight {name}", parameter.value) for name, parameter in parameters.items()),
        *((f"the activation {path}", array) for path, array in _activations(cache, "cache")),
        ("the loss", np.array(loss)),
        *gradients.items(),
    ]
    for name, array in suspects:
        if not np.isfinite(to_host(array)).all():
            return f"{name} is NaN or infinite"
    return (
        f"{max(gradients, key=lambda name: np.abs(gradients[name]).max())} is too large to square"
    )


def _activations(value: Any, path: str) -> Iterator[tuple[str, Array]]:
    if hasattr(value, "dtype"):
        yield path, value
    elif isinstance(value, tuple | list):
        for name, part in zip(getattr(value, "_fields", range(len(value))), value, strict=True):
            yield from _activations(part, f"{path}.{name}")
