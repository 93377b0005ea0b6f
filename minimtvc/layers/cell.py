"""What the time loop asks of a recurrent cell: one step forward, and that step backward."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from minimtvc.backend import Array, Indices
from minimtvc.layers.parameter import Init, Layer
from minimtvc.layers.shares import Shares

# What one step hands to the next, one row a sequence: (h,) or (h, c). h always comes first.
State: TypeAlias = tuple[Array, ...]


def take(state: State, rows: Indices | slice) -> State:
    """Pick the same rows from every part of a state."""
    return tuple(part[rows] for part in state)


@dataclass(frozen=True)
class StepGradients:
    """All that one step sends back."""

    d_input: Array  # to this step's input
    d_previous: State  # to the state of the step before
    shares: Shares  # to the weights, which every step uses


class Cell(Layer, ABC):
    """One step of a recurrence.

    Its input z_x = W_x x_t + b, (B, G*H), does not depend on the previous step, so it
    arrives already projected: the layer around the cell does that for all steps at once.
    """

    blocks: int = 1  # G
    state_names: tuple[str, ...] = ("h",)

    @abstractmethod
    def step(self, z_x: Array, previous: State, /) -> tuple[State, Any]:
        """Return the next state, and a cache for `step_backward`."""

    @abstractmethod
    def step_backward(self, d_state: State, cache: Any, /) -> StepGradients:
        """Carry the gradient of the next state back through the step, changing nothing."""


# A cell class: called with (hidden_size, init).
CellType: TypeAlias = Callable[[int, Init], Cell]
