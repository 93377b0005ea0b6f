"""`--dry-run`: time a few real updates of each kind of run, and scale up."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from minimtvc.decoding import describe
from minimtvc.experiments.reproduce.experiment import loaded_parts
from minimtvc.experiments.reproduce.jobs import Training
from minimtvc.experiments.sheets import Grid, Sheet
from minimtvc.layers.dropout import NO_DROPOUT
from minimtvc.runs.assembly import assemble
from minimtvc.runs.checkpoint import model_arrays, trainer_arrays
from minimtvc.runs.loop import schedule
from minimtvc.runs.parts import given_parts
from minimtvc.runs.train import with_parts

TIMED_UPDATES = 3
TIMED_EXAMPLES = 32


class Estimate(NamedTuple):
    steps: int
    minutes: float
    megabytes: float


def estimate(training: Training, device: str) -> Estimate:
    config, parts = with_parts(training.config, given_parts(loaded_parts(training.parts)))
    assembly = assemble(config, {}, parts, device)
    model, trainer, held_out = assembly.model, assembly.trainer, assembly.held_out
    steps, validate_every = schedule(config.training, trainer.primary)
    seconds = 0.0
    with assembly.choice.training():
        for task in trainer.tasks:
            _first, *timed = [trainer.update(task).seconds for _ in range(1 + TIMED_UPDATES)]
            seconds += float(np.median(timed)) * steps * task.block / trainer.primary.block

    graph, keys = model.tasks[config.primary], list(held_out.references)[:TIMED_EXAMPLES]
    started = time.perf_counter()
    float(graph.forward(held_out.pairs(held_out.rows[:TIMED_EXAMPLES]), NO_DROPOUT)[0])
    validation = (time.perf_counter() - started) * max(1, len(held_out) / TIMED_EXAMPLES)
    started = time.perf_counter()
    list(describe(graph, held_out.sources, keys, search=assembly.choice.search))
    validation += (time.perf_counter() - started) * len(held_out.references) / len(keys)
    seconds += validation * steps / validate_every

    stored = [*model_arrays(model).values()] * 2 + [*trainer_arrays(model, trainer).values()]
    return Estimate(steps, seconds / 60, sum(4 * array.size for array in stored) / 1e6)


def estimates_sheet(title: str, trainings: Sequence[Training], device: str) -> Sheet:
    known = dict[str, Estimate]()
    rows, left = [], []
    for training in trainings:
        if training.result.exists():
            rows.append([training.name, "finished", "", ""])
            continue
        kind = training.name.rpartition("-seed")[0]
        known[kind] = found = known.get(kind) or estimate(training, device)
        rows.append(
            [training.name, *(f"{x:,.{n}f}" for x, n in zip(found, (0, 1, 0), strict=True))]
        )
        left.append(found)
    hours, gigabytes = sum(e.minutes for e in left) / 60, sum(e.megabytes for e in left) / 1e3
    notes = [
        f"{len(left)} of {len(rows)} trainings are left: {hours:,.1f} hours one after another, "
        f"and {gigabytes:,.2f} GB.",
        f"The times come from {TIMED_UPDATES} updates of each task and one batch of validation, "
        "on this machine. Stopping early shortens them. Scoring and saving add a little.",
    ]
    return Sheet(title, [Grid("Runs", ["Run", "Steps", "Minutes", "MB"], rows)], notes)
