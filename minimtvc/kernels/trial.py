"""Does a faster part still do what the plain one does? Somebody may have edited the plain one."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from minimtvc.backend import Array, to_host
from minimtvc.gradcheck.catalogue import TINY, tiny_batch
from minimtvc.kernels.recorder import Recorder
from minimtvc.kernels.replay import Replayed
from minimtvc.layers.dropout import NO_DROPOUT, Dropout
from minimtvc.layers.packing import Sequences
from minimtvc.models import Model
from minimtvc.training import Adam

TOLERANCE = 1e-9
KINDS = ("cell", "loop", "attention", "encoder", "loss", "optimizer")  # that `trained` takes


def trained(
    xp: Any, optimizer: Any = Adam, wrap: Callable[[Any], Any] = lambda graph: graph, **parts: Any
) -> Iterator[Array]:
    """The losses, gradients and weights of a tiny captioner's first updates, in float64."""
    graph = wrap(Model(TINY, ["captioning"], dtype=float, **parts).to(xp).tasks["captioning"])
    adam, generator = optimizer(graph.parameters(), 0.1), np.random.default_rng(0)
    # A clip or a floor would show only on large or small gradients, or on saturated gates.
    for d_loss, growth in ((1.0, 1), (1e-6, 1), (1e6, 4), (1.0, None)):
        graph.zero_grad()
        loss, cache = graph.forward(tiny_batch("captioning", generator), NO_DROPOUT)
        graph.backward(d_loss, cache)
        yield np.array(float(loss))
        yield np.concatenate([to_host(weight.grad).ravel() for weight in adam.state])
        if growth:
            adam.step()
            for weight in adam.state:
                yield to_host(weight.value).copy()
                weight.value *= growth


def replayed(cupy: Any, **parts: Any) -> Iterator[Array]:
    recorder = Recorder(cupy)
    with recorder.giving_way():
        yield from trained(cupy, wrap=lambda graph: Replayed(graph, recorder), **parts)
    if recorder.has_given_up:
        raise ValueError("a tiny model could not be recorded")


def kept_share(xp: Any, dropout: Dropout) -> Iterator[Array]:
    """Two streams of masks differ, but not in how much they keep."""
    yield (to_host(dropout.forward(xp.ones(10_000))[0]) != 0).mean().round(1)


def searched(xp: Any, search: Any) -> Iterator[Array]:
    """The sentences that a tiny captioner finds, and their probabilities."""
    graph = Model(TINY, ["captioning"], dtype=float).to(xp).tasks["captioning"]
    normal = np.random.default_rng(0).normal
    clips = Sequences.of(normal(size=(1 + k % 4, TINY.feature_size)) for k in range(16))
    for found in search(graph, clips, width=3, max_words=4):
        yield np.array([found.log_probability, *found.words])


def difference(fast: Iterator[Array], plain: Iterator[Array]) -> str | None:
    """Say how the faster part's results differ, or return None."""

    def compare() -> Iterator[None]:
        for found, expected in zip(fast, plain, strict=True):
            gap = np.abs(found - expected).max() if found.shape == expected.shape else np.inf
            if not gap <= TOLERANCE * np.abs(expected).max():
                raise ValueError(f"their results differ by {gap:.1g}")
            yield

    return failure(compare())


def failure(trial: Iterator[Any]) -> str | None:
    """Run a trial, and say why it failed. A kernel that does not compile must not stop a run."""
    try:
        list(trial)
    except Exception as error:
        return str(error).partition("\n")[0].rstrip(".") or type(error).__name__
    return None
