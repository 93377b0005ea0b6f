"""What the stepper draws, read from the caches and per-step gradients of a real run."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from minimtvc.backend import Array
from minimtvc.data import Pairs, Vocabulary
from minimtvc.errors import InputError
from minimtvc.layers import RNN, BiLSTM, Dropout, Init, Packing, Recurrent, RNNCell
from minimtvc.layers.attentive_cell import AttentiveCell
from minimtvc.layers.shares import sum_shares
from minimtvc.layers.through_time import Unrolled, backprop_through_time, only_through
from minimtvc.models.seq2seq import Seq2Seq
from minimtvc.tokens import START
from minimtvc.trees import leaves


@dataclass(frozen=True)
class Trace:
    """One sequence's run. Every array has a row a step, in the order of the steps."""

    activations: dict[str, Array]  # by name: states, gates, attention weights
    from_loss: Array  # (T, H): the gradient that reaches h_t from outside the loop
    from_next: Array  # (T, H x parts): the carry that reaches the state from the next step
    arriving: dict[str, Array]  # by part of the state: the two, added
    weight: str
    shares: Array  # (T, out, in)
    inputs: Sequence[str] = field(default=())
    outputs: Sequence[str] = field(default=())


def trace_layer(
    layer: RNN | Recurrent | BiLSTM, x: Array, d_h: Array, direction: str, weight: str | None
) -> Trace:
    layer, x, d_h = copy.deepcopy(layer).to(np), np.asarray(x), np.asarray(d_h, float)
    recurrent = _as_recurrent(layer, direction)
    width = recurrent.hidden_size * (2 if isinstance(layer, BiLSTM) else 1)
    wanted = (len(x), recurrent.input.W.value.shape[1]), (len(x), width)
    if (x.shape, d_h.shape) != wanted:
        raise InputError(
            f"The stepper shows one sequence: x must be {wanted[0]} and d_h {wanted[1]}, "
            f"not {x.shape} and {d_h.shape}."
        )
    packing, times = Packing([len(x)]), np.arange(1, len(x) + 1)
    if isinstance(layer, BiLSTM):
        cache = layer.forward(x, packing)[1]
        is_left = direction == "leftward"
        unrolled = (cache.leftward if is_left else cache.rightward).unrolled
        d_h = np.hsplit(d_h, 2)[is_left]
        times, d_h = (times[::-1], d_h[::-1]) if is_left else (times, d_h)
    else:
        unrolled = recurrent.forward(x, packing)[1].unrolled
    trace = _trace(unrolled, d_h, weight)
    return replace(trace, inputs=[f"x{t}" for t in times], outputs=["loss"] * len(x))


def trace_decoder(graph: Seq2Seq, pair: Pairs, vocabulary: Vocabulary, weight: str | None) -> Trace:
    if len(pair.target.lengths) != 1:
        raise InputError("The stepper shows one sentence: give it a batch of one pair.")
    graph = copy.deepcopy(graph).to(np)
    decoder, cache = graph.decoder, graph.forward(pair)[1].decoder
    d_dropped = decoder.output.backward(decoder.loss.backward(1.0, cache.loss), cache.output)
    trace = _trace(cache.unrolled, Dropout.backward(d_dropped, cache.output_dropout), weight)
    words = [vocabulary.words[k] for k in [START, *pair.target.values[: pair.target.lengths[0], 0]]]
    return replace(trace, inputs=words[:-1], outputs=words[1:])


def _as_recurrent(layer: Any, direction: str) -> Recurrent:
    if direction not in ("rightward", "leftward"):
        raise InputError(f"The direction is rightward or leftward, not {direction!r}.")
    if isinstance(layer, BiLSTM):
        return layer.leftward if direction == "leftward" else layer.rightward
    if isinstance(layer, Recurrent):
        return layer
    if not isinstance(layer, RNN):
        raise InputError(f"A {type(layer).__name__} is no RNN, LSTM, BiLSTM or Recurrent layer.")
    # The plain loop keeps no per-step gradients, so its weights run in the general one.
    general = Recurrent(1, len(layer.b.value), Init(), RNNCell)
    general.input.W, general.input.b = layer.W_x, layer.b
    vars(general.cell)["W_h"] = layer.W_h
    return general


def _trace(unrolled: Unrolled, d_h: Array, weight: str | None) -> Trace:
    cell, _, states, caches = unrolled
    d_outputs = only_through(0, d_h, states)
    gradients = backprop_through_time(d_outputs, unrolled)

    weights = {name.removeprefix("cell."): p for name, p in cell.parameters().items()}
    weights = {name: p for name, p in weights.items() if p in gradients.steps[0].shares}
    weight = weight or next(iter(weights))
    if weight not in weights:
        raise InputError(f"The steps share no weight {weight!r}, only {', '.join(weights)}.")
    shares = [sum_shares([step.shares[weights[weight]]]) for step in gradients.steps]

    activations = dict(zip(cell.state_names, states, strict=True))
    for path in (path for path in leaves(caches[0]) if path.endswith("_gate")):
        name = path.rpartition(".")[2].replace("_", " ")
        activations[name] = np.concatenate([leaves(step)[path] for step in caches])
    if isinstance(cell, AttentiveCell):
        activations["attention"] = np.concatenate([*map(cell.attention_weights, caches)])
    return Trace(
        activations=activations,
        from_loss=d_h,
        from_next=np.hstack(gradients.d_states) - np.hstack(d_outputs),
        arriving=dict(zip(cell.state_names, gradients.d_states, strict=True)),
        weight=weight,
        shares=np.array([np.atleast_2d(share) for share in shares]),
    )
