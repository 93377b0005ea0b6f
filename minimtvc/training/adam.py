"""Adam (Kingma and Ba, 2015), and clipping by the global norm."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

from minimtvc.backend import Array, array_module
from minimtvc.layers.parameter import Parameter


def global_norm(parameters: Iterable[Parameter]) -> Array:
    """The length of all the gradients, taken as one long vector."""
    return sum(parameter.grad.ravel() @ parameter.grad.ravel() for parameter in parameters) ** 0.5


def clip_gradients(parameters: Iterable[Parameter], norm: float, max_norm: float) -> None:
    """Shorten the gradient to `max_norm`. One factor for all tensors keeps its direction.

    A gradient that has exploded on its way back through time would throw the weights far away.
    """
    if norm > max_norm:
        for parameter in parameters:
            parameter.grad *= max_norm / norm


def adam_update(
    value: Array,
    grad: Array,
    mean: Array,
    square: Array,
    step: int,
    learning_rate: float,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
) -> None:
    """Update number `step`, counted from 1. Changes value, mean and square in place."""
    mean += (1 - beta1) * (grad - mean)
    square += (1 - beta2) * (grad * grad - square)
    # Both averages start at 0, so at first they are too small by the factor 1 - beta ** step.
    spread = array_module(value).sqrt(square / (1 - beta2**step)) + epsilon
    # Dividing by the gradient's usual size gives every weight steps of about the learning rate.
    value -= learning_rate / (1 - beta1**step) * mean / spread


class Optimizer(ABC):
    """Moves weights against their gradients. `buffers` names what it keeps for each weight."""

    buffers: tuple[str, ...] = ()

    def __init__(self, parameters: Mapping[str, Parameter], learning_rate: float = 1e-3) -> None:
        self.parameters = dict(parameters)
        self.learning_rate = learning_rate
        self.updates = 0
        self.state = {
            parameter: [
                array_module(parameter.value).zeros_like(parameter.value) for _ in self.buffers
            ]
            for parameter in self.parameters.values()
        }

    def step(self) -> None:
        """Move every parameter against its `.grad`."""
        self.updates += 1
        for parameter, buffers in self.state.items():
            self.update(parameter.value, parameter.grad, *buffers)

    @abstractmethod
    def update(self, value: Array, grad: Array, /, *buffers: Array) -> None:
        """Change one weight and its buffers, in place."""


class Adam(Optimizer):
    buffers = ("mean", "square")  # running averages of the gradient and of its square

    def update(self, value: Array, grad: Array, /, *buffers: Array) -> None:
        mean, square = buffers
        adam_update(value, grad, mean, square, self.updates, self.learning_rate)


# An optimiser class: called with (parameters, learning_rate).
OptimizerType: TypeAlias = Callable[[Mapping[str, Parameter], float], Optimizer]
