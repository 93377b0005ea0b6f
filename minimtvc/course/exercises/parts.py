"""A student's plain functions, dressed as a part of the model or of its training."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from minimtvc.backend import Array, Indices
from minimtvc.decoding import Hypothesis, Speaker
from minimtvc.decoding.hypothesis import allowed_words
from minimtvc.layers import (
    AdditiveAttention,
    Cell,
    Init,
    Layer,
    Packing,
    Parameter,
    Recurrent,
    Shares,
    StepGradients,
)
from minimtvc.layers.attention import AttentionGradients, Memory, sum_over_steps
from minimtvc.layers.packing import Sequences
from minimtvc.layers.shares import add_shares
from minimtvc.layers.through_time import CellType, State
from minimtvc.tokens import END, START
from minimtvc.training import Adam


def _hold(layer: Layer, shapes: dict[str, tuple[int, ...]], init: Init) -> None:
    """Under the names that the library's layer gives them, so that either opens the other's run."""
    vars(layer).update({name: init(*shape) for name, shape in shapes.items()})


def _weights(layer: Layer) -> dict[str, Parameter]:
    return {name: held for name, held in vars(layer).items() if isinstance(held, Parameter)}


def _values(layer: Layer) -> dict[str, Array]:
    return {name: weight.value for name, weight in _weights(layer).items()}


def _shares(layer: Layer, gradients: dict[str, Array]) -> Shares:
    return Shares(*((weight, gradients[name]) for name, weight in _weights(layer).items()))


@dataclass(frozen=True)
class CellPart:
    """For `forward(z_x, h_previous, ..., weights)`, which returns the next h, or (h, c)."""

    blocks: int
    state_names: tuple[str, ...]
    weight_shapes: Callable[[int], dict[str, tuple[int, ...]]]  # given H

    def __call__(self, forward: Any, backward: Any) -> type:
        shapes, previous_names = self.weight_shapes, [f"{n}_previous" for n in self.state_names]

        class AnswerCell(Cell):
            blocks, state_names = self.blocks, self.state_names

            def __init__(self, hidden_size: int, init: Init) -> None:
                _hold(self, shapes(hidden_size), init)

            def step(self, z_x: Array, previous: State) -> tuple[State, Any]:
                inputs = dict(zip(previous_names, (part.copy() for part in previous), strict=True))
                output, cache = forward(z_x=z_x.copy(), **inputs, **_values(self))
                parts = output if len(previous) > 1 else [output]
                return tuple(np.asarray(part, z_x.dtype) for part in parts), cache

            def step_backward(self, d_state: State, cache: Any) -> StepGradients:
                copies = tuple(part.copy() for part in d_state)  # the answer may write on them
                found = backward(copies if len(copies) > 1 else copies[0], cache)
                return StepGradients(
                    d_input=found["z_x"],
                    d_previous=tuple(found[name] for name in previous_names),
                    shares=_shares(self, found),
                )

        return AnswerCell


@dataclass(frozen=True)
class AttentionPart:
    """For `forward(query, keys, values, lengths, weights)`, which returns the context."""

    weight_names: tuple[str, ...]  # among the library's: W_d and w

    def __call__(self, forward: Any, backward: Any) -> type:
        names = self.weight_names

        class AnswerAttention(AdditiveAttention):
            def __init__(self, memory_size: int, hidden_size: int, init: Init) -> None:
                super().__init__(memory_size, hidden_size, init)
                for unused in _weights(self).keys() - names:
                    delattr(self, unused)

            def step(self, query: Array, memory: Memory) -> tuple[Array, Any]:
                inputs = {"query": query, "keys": memory.keys, "values": memory.values}
                inputs |= {"lengths": memory.is_real.sum(axis=1), **_values(self)}
                context, cache = forward(**{name: value.copy() for name, value in inputs.items()})
                return np.asarray(context, query.dtype), cache

            def step_backward(self, d_context: Array, cache: Any) -> AttentionGradients:
                found = backward(d_context.copy(), cache)
                shares = _shares(self, found)
                return AttentionGradients(found["query"], found["keys"], found["values"], shares)

            def add_up(self, steps: Sequence[AttentionGradients]) -> tuple[Array, Array]:
                """The student's d_values are whole arrays, and not two factors."""
                d_values = sum_over_steps([step.value_factors for step in steps])
                return d_values, sum_over_steps([step.d_keys for step in steps])

        return AnswerAttention


@dataclass(frozen=True)
class LoopPart:
    """For `forward(x, h_0, ..., W_x, W_h, b)`, which runs a padded batch and returns every h."""

    blocks: int
    first_state: tuple[str, ...]  # the names of those arguments

    def __call__(self, forward: Any, backward: Any) -> type:
        blocks, first_state = self.blocks, self.first_state

        class AnswerLoop(Recurrent):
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
                _hold(self, shapes, init)

            def forward(self, x: Array, packing: Packing, initial: State | None = None) -> Any:
                # Padding comes after a sequence's real steps, so it changes none of them.
                zeros = np.zeros((len(packing.lengths), self.hidden_size), x.dtype)
                inputs = {name: zeros.copy() for name in first_state} | _values(self)
                padded, cache = forward(x=packing.unpack(x), **inputs)
                h = packing.pack(np.asarray(padded, x.dtype))
                # The student's loop returns no c, so the final state has h and then zeros.
                return (h, (h[packing.last], *[zeros] * (self.state_size - 1))), (cache, packing)

            def backward(self, d_output: tuple[Array, State | None], cache: Any) -> Any:
                (d_h, d_final), (answer_cache, packing) = d_output, cache
                d_h = d_h.copy()
                if d_final is not None:
                    d_h[packing.last] += d_final[0]
                found = backward(packing.unpack(d_h), answer_cache)
                add_shares([_shares(self, found)])
                return packing.pack(np.asarray(found["x"], d_h.dtype)), ()

        return AnswerLoop


def loss_part(forward: Any, backward: Any) -> type:
    """For `forward(logits, targets)`, which returns the mean loss and knows of no padding."""

    class AnswerLoss(Layer):
        def forward(self, logits: Array, targets: Indices, is_real: Array | None = None) -> Any:
            rows = np.arange(len(logits)) if is_real is None else np.flatnonzero(is_real)
            loss, cache = forward(logits=np.asarray(logits[rows]), targets=targets[rows])
            return loss, (cache, rows, np.zeros_like(logits))

        def backward(self, d_loss: Array, cache: Any) -> Array:
            answer_cache, rows, zeros = cache
            d_logits = zeros.copy()
            d_logits[rows] = backward(d_loss, answer_cache)["logits"]
            return d_logits

    return AnswerLoss


def adam_part(adam: Any) -> type:
    """For `adam(value, grad, mean, square, step, learning_rate)`, which returns three arrays."""

    class AnswerAdam(Adam):
        def update(self, value: Array, grad: Array, /, *buffers: Array) -> None:
            mean, square = buffers
            arrays = {"value": value, "grad": grad, "mean": mean, "square": square}
            copies = {name: np.array(array) for name, array in arrays.items()}
            found = adam(**copies, step=self.updates, learning_rate=self.learning_rate)
            value[...], mean[...], square[...] = found

    return AnswerAdam


def search_part(beam_search: Any) -> Callable[..., list[Hypothesis]]:
    """For `beam_search(next_log_p, end, width, max_words)`, which searches for one source."""

    def search_one(speaker: Speaker, first_state: Any, width: int, max_words: int) -> Hypothesis:
        @functools.cache
        def after(words: tuple[int, ...]) -> tuple[Array, Any]:
            state, word = (after(words[:-1])[1], words[-1]) if words else (first_state, START)
            log_p, state = speaker.advance(state, np.array([word]))
            return allowed_words(log_p, len(words))[0], state

        def next_log_p(words: Sequence[int]) -> Array:
            return after(tuple(map(int, words)))[0].astype(float)

        found = beam_search(next_log_p=next_log_p, end=END, width=width, max_words=max_words)
        words = tuple(map(int, found))
        return Hypothesis(words, sum(next_log_p(words[:t])[word] for t, word in enumerate(words)))

    def search(speaker: Speaker, source: Sequences, **limits: int) -> list[Hypothesis]:
        state, rows = speaker.begin(source), np.arange(len(source.lengths))[:, None]
        return [search_one(speaker, speaker.select(state, row), **limits) for row in rows]

    return search
