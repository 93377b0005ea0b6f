"""Short trainings for the lessons, in memory, through the real trainer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from minimtvc.backend import Array, Indices
from minimtvc.data import Descriptions, Vocabulary
from minimtvc.data.shapes import Event, World
from minimtvc.decoding import Speaker, describe
from minimtvc.models import Architecture
from minimtvc.models.multitask import Graph
from minimtvc.training import Task, Trainer
from minimtvc.training.trainer import Examples


@dataclass(frozen=True)
class Listed:
    """Examples in a list. `collate` makes a batch of some of them."""

    items: Sequence[Any]
    collate: Callable[[list[Any]], Any]

    def __len__(self) -> int:
        return len(self.items)

    def batch(self, indices: Indices) -> Any:
        return self.collate([self.items[index] for index in indices])


def fit(
    graph: Graph, examples: Examples, steps: int, learning_rate: float = 0.01, **settings: Any
) -> list[float]:
    """Train one graph with Adam. Returns each update's loss."""
    trainer = Trainer([Task("lesson", graph, examples)], learning_rate=learning_rate, **settings)
    return [update.loss for update in trainer.run(steps)]


def small(vocabulary: Vocabulary, feature_size: int = 768, **changes: Any) -> Architecture:
    """The paper's architecture, at a size that learns the shapes world in seconds."""
    sizes: dict[str, Any] = {"embedding_size": 32, "hidden_size": 48, "init_range": 0.2}
    return Architecture(
        vocabulary_size=len(vocabulary), feature_size=feature_size, **sizes | changes
    )


def single_events(world: World, split: str) -> list[tuple[Array, Event]]:
    """The split's clips, cut into their events: (frames, what happens in them)."""
    features = world.captioning.require_features()
    return [
        (features.frames(clip)[world.frame_events[clip] == index], event)
        for clip in world.captioning.table(split)
        for index, event in enumerate(world.stories[clip])
    ]


def captions(speaker: Speaker, examples: Descriptions, beam: int = 5) -> dict[str, str]:
    """A sentence for each clip or premise of the examples."""
    return dict(describe(speaker, examples.sources, examples.references, beam=beam))


def true_share(world: World, captions: dict[str, str]) -> float:
    """The share of captions that are right in every word and in the order of events."""
    return float(np.mean([world.is_true(clip, text) for clip, text in captions.items()]))
