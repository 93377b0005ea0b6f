"""A student's plain functions, dressed as a cell, an attention or a time loop of the model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from minimtvc.backend import Array
from minimtvc.layers import (
    AdditiveAttention,
    Cell,
    Init,
    Packing,
    Parameter,
    Recurrent,
    Shares,
    StepGradients,
)
from minimtvc.layers.attention import AttentionGradients, Memory, MemoryCache, sum_over_steps
from minimtvc.layers.shares import add_shares
from minimtvc.layers.through_time import CellType, State


def _values(weights: dict[str, Parameter]) -> dict[str, Array]:
    return {name: weight.value for name, weight in weights.items()}


def _shares(weights: dict[str, Parameter], gradients: dict[str, Array]) -> Shares:
    return Shares(*((weight, gradients[name]) for name, weight in weights.items()))


@dataclass(frozen=True)
class CellPart:
    """For `forward(z_x, h_previous, ..., weights)`, which returns the next h, or (h, c)."""

    blocks: int
    state_names: tuple[str, ...]
    weight_shapes: Callable[[int], dict[str, tuple[int, ...]]]  # given H

    def __call__(self, name: str, forward: Any, backward: Any) -> type:
        shapes, previous_names = self.weight_shapes, [f"{n}_previous" for n in self.state_names]

        class OwnCell(Cell):
            blocks, state_names = self.blocks, self.state_names

            def __init__(self, hidden_size: int, init: Init) -> None:
                self.own = {name: init(*shape) for name, shape in shapes(hidden_size).items()}

            def step(self, z_x: Array, previous: State) -> tuple[State, Any]:
                inputs = dict(zip(previous_names, (part.copy() for part in previous), strict=True))
                output, cache = forward(z_x=z_x.copy(), **inputs, **_values(self.own))
                parts = output if len(previous) > 1 else [output]
                return tuple(np.asarray(part, z_x.dtype) for part in parts), cache

            def step_backward(self, d_state: State, cache: Any) -> StepGradients:
                copies = tuple(part.copy() for part in d_state)  # the answer may write on them
                found = backward(copies if len(copies) > 1 else copies[0], cache)
                return StepGradients(
                    d_input=found["z_x"],
                    d_previous=tuple(found[name] for name in previous_names),
                    shares=_shares(self.own, found),
                )

        OwnCell.__name__ = name
        return OwnCell


class OwnAttentionCache(NamedTuple):
    cache: Any
    forward: Any
    inputs: dict[str, Array]

    @property
    def weights(self) -> Array:
        """With one-hot vectors as the values, the context is the attention weights."""
        B, S, _ = self.inputs["keys"].shape
        return self.forward(**self.inputs | {"values": np.tile(np.eye(S), (B, 1, 1))})[0]


@dataclass(frozen=True)
class AttentionPart:
    """For `forward(query, keys, values, lengths, weights)`, which returns the context."""

    weight_names: tuple[str, ...]  # among the library's: W_d and w

    def __call__(self, name: str, forward: Any, backward: Any) -> type:
        names = self.weight_names

        class OwnAttention(AdditiveAttention):
            def __init__(self, memory_size: int, hidden_size: int, init: Init) -> None:
                super().__init__(memory_size, hidden_size, init)
                inherited = {name: vars(self).pop(name) for name in ("W_d", "w")}
                self.own = {name: inherited[name] for name in names}

            def step(self, query: Array, memory: Memory) -> tuple[Array, Any]:
                inputs = {"query": query, "keys": memory.keys, "values": memory.values}
                inputs |= {"lengths": memory.is_real.sum(axis=1), **_values(self.own)}
                context, cache = forward(**{name: value.copy() for name, value in inputs.items()})
                return np.asarray(context, query.dtype), OwnAttentionCache(cache, forward, inputs)

            def step_backward(self, d_context: Array, cache: Any) -> AttentionGradients:
                found = backward(d_context.copy(), cache.cache)
                shares = _shares(self.own, found)
                return AttentionGradients(found["query"], found["keys"], found["values"], shares)

            def remember_backward(self, steps: Sequence[Any], cache: MemoryCache) -> Array:
                """The student's d_values are whole arrays, and not two factors."""
                d_keys = sum_over_steps([step.d_keys for step in steps])[cache.slots]
                d_values = sum_over_steps([step.value_factors for step in steps])[cache.slots]
                return d_values + self.key.backward(d_keys, cache.key)

        OwnAttention.__name__ = name
        return OwnAttention


@dataclass(frozen=True)
class LoopPart:
    """For `forward(x, h_0, ..., W_x, W_h, b)`, which runs a padded batch and returns every h."""

    blocks: int
    first_state: tuple[str, ...]  # the names of those arguments

    def __call__(self, name: str, forward: Any, backward: Any) -> type:
        blocks, first_state = self.blocks, self.first_state

        class OwnLoop(Recurrent):
            def __init__(
                self, input_size: int, hidden_size: int, init: Init, cell: CellType
            ) -> None:
                self.hidden_size = H = hidden_size
                self.state_size = len(cell(1, Init()).state_names)  # of the decoder that it starts
                shapes = {
                    "W_h": (blocks * H, H),
                    "W_x": (blocks * H, input_size),
                    "b": (blocks * H,),
                }
                self.own = {name: init(*shape) for name, shape in shapes.items()}

            def forward(self, x: Array, packing: Packing, initial: State | None = None) -> Any:
                # Padding comes after a sequence's real steps, so it changes none of them.
                zeros = np.zeros((len(packing.lengths), self.hidden_size), x.dtype)
                inputs = {name: zeros.copy() for name in first_state} | _values(self.own)
                padded, cache = forward(x=packing.unpack(x), **inputs)
                h = packing.pack(np.asarray(padded, x.dtype))
                # The student's loop returns no c, so the final state has h and then zeros.
                return (h, (h[packing.last], *[zeros] * (self.state_size - 1))), (cache, packing)

            def backward(self, d_output: tuple[Array, State | None], cache: Any) -> Any:
                (d_h, d_final), (own_cache, packing) = d_output, cache
                d_h = d_h.copy()
                if d_final is not None:
                    d_h[packing.last] += d_final[0]
                found = backward(packing.unpack(d_h), own_cache)
                add_shares([_shares(self.own, found)])
                return packing.pack(np.asarray(found["x"], d_h.dtype)), ()

        OwnLoop.__name__ = name
        return OwnLoop
