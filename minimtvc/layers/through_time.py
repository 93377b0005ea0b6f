"""The time loop, and backpropagation through it. Every cell in the model runs here."""

from typing import Any, NamedTuple

from minimtvc.backend import Array, array_module
from minimtvc.layers.cell import Cell, State, StepGradients, take
from minimtvc.layers.packing import Packing


class Unrolled(NamedTuple):
    """A cell's run over a batch: all that the backward pass needs."""

    cell: Cell
    packing: Packing
    states: State  # each part (N, H): the state after every step
    caches: list[Any]  # one a step


class GradientsThroughTime(NamedTuple):
    steps: list[StepGradients]  # what each step sent back, in time order
    d_states: State  # each part (N, H): all that arrived at each step's state
    d_inputs: Array  # (N, G*H)
    d_initial: State  # each part (B, H), in batch order


def unroll(cell: Cell, inputs: Array, packing: Packing, initial: State) -> Unrolled:
    """Apply the one cell at every step. inputs: (N, G*H). initial: (B, H) a part."""
    state = take(initial, packing.order)
    states, caches = [], []
    for rows in packing.steps:
        live = slice(rows.stop - rows.start)  # sequences that have ended drop off the bottom
        state, cache = cell.step(inputs[rows], take(state, live))
        states.append(state)
        caches.append(cache)
    xp = array_module(inputs)
    stacked = tuple(xp.concatenate(part) for part in zip(*states, strict=True))
    return Unrolled(cell, packing, stacked, caches)


def backprop_through_time(d_outputs: State, unrolled: Unrolled) -> GradientsThroughTime:
    """Walk the steps in reverse. Nothing is changed: the caller adds the weights' shares.

    d_outputs: (N, H) a part, the gradient that reaches each state from outside the loop.
    """
    cell, packing, _, caches = unrolled
    d_states = tuple(part.copy() for part in d_outputs)
    steps: list[StepGradients] = []
    for rows, cache in zip(reversed(packing.steps), reversed(caches), strict=True):
        d_state = take(d_states, rows)
        if steps:
            # A state is used twice, as an output and by the next step, so two gradients add.
            # A sequence that ends here has no next step, and gets no carry.
            for total, carry in zip(d_state, steps[-1].d_previous, strict=True):
                total[: len(carry)] += carry
        steps.append(cell.step_backward(d_state, cache))
    steps.reverse()
    d_inputs = array_module(d_states[0]).concatenate([step.d_input for step in steps])
    return GradientsThroughTime(steps, d_states, d_inputs, take(steps[0].d_previous, packing.place))


def only_through(part: int, gradient: Array, states: State) -> State:
    """The `d_outputs` of a run of which the loss reads just one part of the state, such as h."""
    xp = array_module(gradient)
    return tuple(gradient if k == part else xp.zeros_like(s) for k, s in enumerate(states))
