"""Learning-rate schedules: long steps to get near a minimum, and short ones to settle in it."""

from collections.abc import Callable
from typing import TypeAlias

# From the number of steps done to the factor by which the learning rate is multiplied.
Schedule: TypeAlias = Callable[[int], float]


def linear_decay(steps: int, floor: float = 0.1) -> Schedule:
    """A straight line from 1 down to `floor` after `steps` steps, where it stays."""
    return lambda step: 1 - (1 - floor) * min(step / steps, 1)
