"""A small, ragged example of every layer and task graph, to check or to play with."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from minimtvc import layers
from minimtvc.layers.packing import Pairs, Sequences
from minimtvc.models import Architecture, Model
from minimtvc.models.multitask import TASKS
from minimtvc.models.self_critical import Rewarded, SelfCritical
from minimtvc.tokens import END, NEVER_SAID

# At the paper's 0.08 an attention gradient can be 1e-13, which no check can tell from zero.
INIT_RANGE = 0.8
TINY = Architecture(
    vocabulary_size=7, feature_size=4, embedding_size=3, hidden_size=2, init_range=INIT_RANGE
)


class Example(NamedTuple):
    layer: Any
    arguments: tuple[Any, ...]  # of its forward


def tiny_batch(task: str, generator: np.random.Generator) -> Pairs:
    """Three pairs for a TINY model. Sources and targets sort into different orders."""

    def frames(*lengths: int) -> Sequences:
        return Sequences.of(generator.normal(size=(n, TINY.feature_size)) for n in lengths)

    def words(*lengths: int) -> Sequences:
        drawn = (generator.integers(END + 1, TINY.vocabulary_size, n - 1) for n in lengths)
        return Sequences.of([*ids, END] for ids in drawn)

    source = words(3, 4, 2) if task == "entailment" else frames(3, 4, 2)
    return Pairs(source, frames(2, 1, 3) if task == "prediction" else words(3, 2, 4))


def layer_examples(seed: int = 0, substitutes: Mapping[type, Any] = {}) -> dict[str, Example]:
    """substitutes: classes to build in place of the library's, with the same weights."""
    generator, init = np.random.default_rng([seed, 1]), layers.Init(seed, INIT_RANGE)
    packing = layers.Packing([2, 4, 1])
    N, B, D, H = 7, 3, 4, 2

    def new(kind: type, *settings: Any) -> Any:
        return substitutes.get(kind, kind)(*settings)

    def normal(*shape: int) -> Any:
        return generator.normal(size=shape)

    ids, is_real = np.array([1, 3, 1, 0, 3, 1, 2]), np.arange(N) < 5
    x, h, c, may_see = normal(N, D), normal(B, H), normal(B, H), np.tri(3, dtype=bool)
    return {
        "linear": Example(new(layers.Linear, D, H, init), (x,)),
        "embedding": Example(new(layers.Embedding, 5, H, init), (ids,)),
        "dropout": Example(new(layers.Dropout, 0.5, seed), (x,)),
        "softmax": Example(new(layers.Softmax), (x,)),
        "cross-entropy": Example(new(layers.CrossEntropy), (x, ids, is_real)),
        "label smoothing": Example(new(layers.SmoothedCrossEntropy, 0.2), (x, ids, is_real)),
        "squared error": Example(new(layers.SquaredError), (x, normal(N, D), B, is_real)),
        "RNN, plain loop": Example(new(layers.RNN, D, H, init), (normal(5, B, D), h)),
        "RNN cell": Example(new(layers.Recurrent, D, H, init, layers.RNNCell), (x, packing, (h,))),
        "LSTM": Example(new(layers.LSTM, D, H, init), (x, packing, (h, c))),
        "BiLSTM": Example(new(layers.BiLSTM, D, H, init), (x, packing)),
        "attention": Example(new(layers.AdditiveAttention, D, H, init), (h, x, packing)),
        "layer norm": Example(new(layers.LayerNorm, D, init), (x,)),
        "self-attention": Example(new(layers.SelfAttention, D, 2, init), (x[:6], may_see)),
        "Transformer block": Example(new(layers.TransformerBlock, D, 2, init), (x[:6], may_see)),
    }


def graph_examples(seed: int = 0, **parts: Any) -> dict[str, Example]:
    """Each task with attention and without, with dropout on."""
    generator, examples = np.random.default_rng(seed), {}
    for attention, suffix in ((True, ""), (False, ", no attention")):
        model = Model(replace(TINY, attention=attention), seed=seed, dtype=float, **parts)
        for task in TASKS:
            arguments = (tiny_batch(task, generator), layers.Dropout(0.25, seed))
            examples[task + suffix] = Example(model.tasks[task], arguments)
    source, target = tiny_batch("captioning", generator)
    said = Sequences(
        np.where(np.isin(target.values, NEVER_SAID), END, target.values), target.lengths
    )
    rewarded = Rewarded(Pairs(source, said), generator.normal(size=3))
    graph = SelfCritical(Model(TINY, seed=seed, dtype=float, **parts).tasks["captioning"])
    examples["self-critical"] = Example(graph, (rewarded, layers.Dropout(0.25, seed)))
    return examples


def part_examples(kind: str, make: Any, seed: int = 0) -> dict[str, Example]:
    """A user's part by itself, where a cause is easiest to find, and then inside a captioner."""
    generator, init = np.random.default_rng([seed, 2]), layers.Init(seed, INIT_RANGE)
    packing, H = layers.Packing([2, 4, 1]), 4
    x, h = generator.normal(size=(7, 2 * H)), generator.normal(size=(3, H))
    alone = {
        "cell": lambda: Example(layers.Recurrent(2 * H, H, init, make), (x, packing)),
        "attention": lambda: Example(make(2 * H, H, init), (h, x, packing)),
        "encoder": lambda: Example(make(2 * H, 2 * H, init), (x, packing)),
    }
    sizes = replace(TINY, embedding_size=2 * H, hidden_size=H)
    graph = Model(sizes, ["captioning"], seed=seed, dtype=float, **{kind: make}).tasks["captioning"]
    inside = Example(graph, (tiny_batch("captioning", generator), layers.Dropout(0)))
    return ({kind: alone[kind]()} if kind in alone else {}) | {f"{kind}, in a captioner": inside}
