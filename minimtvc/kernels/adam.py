"""The twin of training/adam.py's update: each of the four arrays is read once."""

from minimtvc.backend import Array
from minimtvc.kernels.kernel import Elementwise
from minimtvc.kernels.twin import Twin

UPDATE = Elementwise(
    "adam_update",
    "T grad, T mean_rate, T square_rate, T step_size, T floor_of_spread",
    "T value, T mean, T square",
    """
    mean += mean_rate * (grad - mean);
    square += square_rate * (grad * grad - square);
    value -= step_size * mean / (sqrt(square) + floor_of_spread);
    """,
)


def _update(
    value: Array,
    grad: Array,
    mean: Array,
    square: Array,
    step: int,
    learning_rate: float,
    beta1: float,
    beta2: float,
    epsilon: float,
) -> tuple[()]:
    root = (1 - beta2**step) ** 0.5
    scalars = (1 - beta1, 1 - beta2, learning_rate * root / (1 - beta1**step), epsilon * root)
    UPDATE(grad, *map(value.dtype.type, scalars), value, mean, square)
    return ()


ADAM_UPDATE = Twin(_update, lambda draw: (draw(35), draw(35), draw(35), draw(35) ** 2, 3, 0.5))
