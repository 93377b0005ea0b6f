"""A student's plain functions, dressed as a cell or an attention for the real model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from minimtvc.backend import Array
from minimtvc.layers import AdditiveAttention, Cell, Init, Parameter, Shares, StepGradients
from minimtvc.layers.attention import AttentionGradients, Memory, MemoryCache, sum_over_steps
from minimtvc.layers.through_time import State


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
