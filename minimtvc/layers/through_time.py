"""Backpropagation through time for any cell: what a cell is, the time loop, and the way back.

B counts the sequences that are still running, and N the packed rows of all the steps. H is a
state's width. `xp` is the array library, which you can read as `np`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from minimtvc.backend import Array, Indices, array_module, join_rows
from minimtvc.layers.linear import Linear, LinearCache
from minimtvc.layers.packing import Packing
from minimtvc.layers.parameter import Init, Layer, Parameter
from minimtvc.layers.shares import Share, add_shares

# What one step hands to the next: (h,) or (h, c), each (B, H). h always comes first.
State: TypeAlias = tuple[Array, ...]


def take(state: State, rows: Indices | slice) -> State:
    """Pick the same rows from every part of a state."""
    return tuple(part[rows] for part in state)


@dataclass(frozen=True)
class StepGradients:
    """All that one step sends back."""

    d_input: Array  # to this step's input
    d_previous: State  # to the state of the step before
    shares: Mapping[Parameter, Share]  # to the weights, which every step uses


class Cell(Layer, ABC):
    """One step of a recurrence.

    Its input z_x = W_x x_t + b, (B, G*H), does not depend on the previous step, so it
    arrives already projected: the layer around the cell does that for all steps at once.
    """

    blocks: int = 1  # G: how many H-wide blocks z_x has, which is 4 for an LSTM
    state_names: tuple[str, ...] = ("h",)

    @abstractmethod
    def step(self, z_x: Array, previous: State, /) -> tuple[State, Any]:
        """Return the next state, and a cache for `step_backward`."""

    @abstractmethod
    def step_backward(self, d_state: State, cache: Any, /) -> StepGradients:
        """Carry the gradient of the next state back through the step, changing nothing."""


# A cell class: called with (hidden_size, init).
CellType: TypeAlias = Callable[[int, Init], Cell]


class Unrolled(NamedTuple):
    """A cell's run over a batch: all that the backward pass needs."""

    cell: Cell
    packing: Packing
    states: State  # each part (N, H): the state after every step
    caches: list[Any]  # one for each step


class GradientsThroughTime(NamedTuple):
    steps: list[StepGradients]  # what each step sent back, in time order
    d_states: State  # each part (N, H): all that arrived at each step's state
    d_inputs: Array  # (N, G*H)
    d_initial: State  # each part (B, H), in batch order


def unroll(cell: Cell, inputs: Array, packing: Packing, initial: State) -> Unrolled:
    """Apply the one cell at every step. inputs: (N, G*H). initial: each part (B, H)."""
    state = take(initial, packing.order)
    states, caches = [], []
    for rows in packing.steps:
        live = slice(rows.stop - rows.start)  # sequences that have ended drop off the bottom
        state, cache = cell.step(inputs[rows], take(state, live))
        states.append(state)
        caches.append(cache)
    stacked = tuple(join_rows(part) for part in zip(*states, strict=True))
    return Unrolled(cell, packing, stacked, caches)


def backprop_through_time(d_outputs: State, unrolled: Unrolled) -> GradientsThroughTime:
    """Walk the steps in reverse. Nothing is changed: the caller adds the weights' shares.

    d_outputs: each part (N, H), the gradient that reaches each state from outside the loop.
    """
    cell, packing, _, caches = unrolled
    d_states = tuple(part.copy() for part in d_outputs)
    steps: list[StepGradients] = []
    for rows, cache in zip(reversed(packing.steps), reversed(caches), strict=True):
        d_state = take(d_states, rows)  # views, so adding to them adds to d_states
        if steps:
            # A state is used twice, as an output and by the next step, so two gradients add.
            # A sequence that ends here has no next step, and gets no carry.
            next_step = steps[-1]
            for total, carry in zip(d_state, next_step.d_previous, strict=True):
                total[: len(carry)] += carry
        steps.append(cell.step_backward(d_state, cache))
    steps.reverse()
    d_inputs = join_rows([step.d_input for step in steps])
    return GradientsThroughTime(steps, d_states, d_inputs, take(steps[0].d_previous, packing.place))


def only_through(part: int, gradient: Array, states: State) -> State:
    """The `d_outputs` of a run of which the loss reads just one part of the state. Part 0 is h."""
    xp = array_module(gradient)
    return tuple(gradient if k == part else xp.zeros_like(s) for k, s in enumerate(states))


class RecurrentCache(NamedTuple):
    input: LinearCache
    unrolled: Unrolled


class Recurrent(Layer):
    """A recurrent layer: a linear layer on the inputs, and then any cell in the time loop."""

    def __init__(self, input_size: int, hidden_size: int, init: Init, cell: CellType) -> None:
        self.hidden_size = hidden_size
        self.cell = cell(hidden_size, init)
        self.input = Linear(input_size, self.cell.blocks * hidden_size, init)

    def forward(
        self, x: Array, packing: Packing, initial: State | None = None
    ) -> tuple[tuple[Array, State], RecurrentCache]:
        """x: (N, D), packed. initial: each part (B, H), zeros by default.

        Returns h: (N, H), and each sequence's final state: each part (B, H).
        """
        z_x, input_cache = self.input.forward(x)  # W_x x_t + b, for every t in one product
        if initial is None:
            zeros = array_module(z_x).zeros((len(packing.lengths), self.hidden_size), z_x.dtype)
            initial = (zeros,) * len(self.cell.state_names)
        unrolled = unroll(self.cell, z_x, packing, initial)
        h, final = unrolled.states[0], take(unrolled.states, packing.last)
        return (h, final), RecurrentCache(input_cache, unrolled)

    def gradients_through_time(
        self, d_output: tuple[Array, State | None], cache: RecurrentCache
    ) -> GradientsThroughTime:
        """Every step's gradients, with nothing added to the weights yet."""
        d_h, d_final = d_output
        d_states = only_through(0, d_h.copy(), cache.unrolled.states)
        if d_final is not None:  # the final state is a second use of each sequence's last row
            for d_part, d_final_part in zip(d_states, d_final, strict=True):
                d_part[cache.unrolled.packing.last] += d_final_part
        return backprop_through_time(d_states, cache.unrolled)

    def backward(
        self, d_output: tuple[Array, State | None], cache: RecurrentCache
    ) -> tuple[Array, State]:
        """d_output: (d_h, d_final), with None for an unused final state.

        Returns d_x: (N, D) and d_initial: each part (B, H).
        """
        gradients = self.gradients_through_time(d_output, cache)
        add_shares(step.shares for step in gradients.steps)
        return self.input.backward(gradients.d_inputs, cache.input), gradients.d_initial

    def backward_to_x(self, d_output: tuple[Array, State | None], cache: RecurrentCache) -> Array:
        """For a run that started from zeros, whose gradient nobody needs."""
        return self.backward(d_output, cache)[0]


# A class with a time loop in it: called with (input_size, hidden_size, init, cell).
LoopType: TypeAlias = Callable[[int, int, Init, CellType], Recurrent]
