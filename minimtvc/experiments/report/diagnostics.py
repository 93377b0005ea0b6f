"""What a report measures on a trained run, beyond its log."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from minimtvc.backend import Array, to_host
from minimtvc.data import Dataset
from minimtvc.evaluation import Scorer
from minimtvc.evaluation.statistics import corpus_score
from minimtvc.layers import Parameter
from minimtvc.layers.dropout import NO_DROPOUT
from minimtvc.models import Model
from minimtvc.runs.run import Run
from minimtvc.runs.run_data import task_examples
from minimtvc.runs.validation import shuffled_pairing
from minimtvc.training import Task

COSINE_BATCHES = 6
SHUFFLES = 5


class Scored(NamedTuple):
    sentences: dict[str, str]
    scores: dict[str, float]
    shuffled: dict[str, float]  # with every clip given another clip's sentence
    by_clip: dict[str, float]  # CIDEr-D


def scored(
    sentences: dict[str, str], references: Mapping[str, list[str]], scorer: Scorer
) -> Scored:
    statistics, keys = scorer.statistics(sentences, references), list(references)
    scores = {
        name: float(corpus_score(name, counts.sum(axis=0))) for name, counts in statistics.items()
    }
    # A sentence depends on its own clip alone, so shuffling the clips is shuffling the sentences.
    generator, trials = np.random.default_rng(0), []
    for _ in range(SHUFFLES):
        swapped = {
            key: sentences[other] for key, other in shuffled_pairing(keys, generator).items()
        }
        trials.append(scorer.score(swapped, references))
    shuffled = {name: float(np.mean([trial[name] for trial in trials])) for name in scores}
    by_clip = dict(zip(keys, corpus_score("CIDEr-D", statistics["CIDEr-D"]).tolist(), strict=True))
    return Scored(sentences, scores, shuffled, by_clip)


def gradient_cosines(
    run: Run, model: Model, datasets: Mapping[str, Dataset]
) -> dict[str, list[float]]:
    """For each other task, a cosine a batch: its gradient and the primary's, where they meet."""

    def task(name: str) -> Task:
        examples = task_examples(run.config, name, datasets[name], "train", run.vocabulary)
        return Task(name, model.tasks[name], examples)

    def gradient(task: Task, update: int, shared: list[Parameter]) -> Array:
        task.graph.zero_grad()
        batch = task.batch(update, run.config.training.batch_size, seed=0)
        task.graph.backward(1.0, task.graph.forward(batch, NO_DROPOUT)[1])
        vector = np.concatenate([to_host(parameter.grad).ravel() for parameter in shared])
        return vector / max(float(np.linalg.norm(vector)), 1e-30)

    others = [name for name in model.tasks if name != run.config.primary and name in datasets]
    primary, cosines = task(run.config.primary), {}
    for other in map(task, others):
        held = set(other.graph.parameters().values())
        if shared := [weight for weight in primary.graph.parameters().values() if weight in held]:
            cosines[other.name] = [
                float(gradient(primary, update, shared) @ gradient(other, update, shared))
                for update in range(COSINE_BATCHES)
            ]
    return cosines
