"""Adam (Kingma and Ba, 2015), and clipping by the global norm."""

from collections.abc import Iterable, Mapping
from functools import partial

from minimtvc.backend import Array, array_module
from minimtvc.kernels import twinned
from minimtvc.kernels.adam import ADAM_UPDATE
from minimtvc.layers.parameter import Parameter
from minimtvc.training.pieces import in_pieces


def global_norm(parameters: Iterable[Parameter]) -> Array:
    """The length of all the gradients, taken as one long vector."""
    return sum(parameter.grad.ravel() @ parameter.grad.ravel() for parameter in parameters) ** 0.5


def clip_gradients(parameters: Iterable[Parameter], norm: float, max_norm: float) -> None:
    """Shorten the gradient to `max_norm`. One factor for all tensors keeps its direction."""
    if norm > max_norm:
        for parameter in parameters:
            parameter.grad *= max_norm / norm


@twinned(ADAM_UPDATE)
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
    value -= learning_rate / (1 - beta1**step) * mean / spread


class Adam:
    """Keeps running averages of each parameter's gradient and of its square."""

    def __init__(self, parameters: Mapping[str, Parameter], learning_rate: float = 1e-3) -> None:
        self.parameters = dict(parameters)
        self.learning_rate = learning_rate
        self.updates = 0
        self.means = {name: _zeros_like(p) for name, p in self.parameters.items()}
        self.squares = {name: _zeros_like(p) for name, p in self.parameters.items()}

    def step(self) -> None:
        """Move every parameter against its `.grad`."""
        self.updates += 1
        update = partial(adam_update, step=self.updates, learning_rate=self.learning_rate)
        named = self.parameters.items()
        in_pieces(update, [(p.value, p.grad, self.means[n], self.squares[n]) for n, p in named])


def _zeros_like(parameter: Parameter) -> Array:
    return array_module(parameter.value).zeros_like(parameter.value)
