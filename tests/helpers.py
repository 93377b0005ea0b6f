import time
from dataclasses import replace

import numpy as np
import psutil

from minimtvc.gradcheck.catalogue import TINY, tiny_batch
from minimtvc.models import Model
from minimtvc.training import Task

TINY_SETTINGS = {
    "model.embedding_size": 6,
    "model.hidden_size": 5,
    "mixing.captioning": 2,
    "mixing.prediction": 2,
    "mixing.entailment": 1,
    "training.batch_size": 16,
    "training.dropout": 0.3,
    "training.validate_every": 4,
    "decoding.beam_width": 2,
}

VARIANTS = {
    "plain": {"attention": False},
    "attention": {},
    "shared attention": {"share_attention": ("prediction", "entailment")},
}


def tiny_model(seed=0, **changes):
    return Model(replace(TINY, **changes), seed=seed, dtype=float)


class TinyExamples:
    """Ragged batches that depend only on which examples are asked for."""

    def __init__(self, task):
        self.task = task

    def __len__(self):
        return 9

    def batch(self, indices):
        return tiny_batch(self.task, np.random.default_rng(indices))


def tiny_tasks(model, **blocks):
    return [Task(name, model.tasks[name], TinyExamples(name), n) for name, n in blocks.items()]


def stored_arrays(path):
    with np.load(path) as stored:
        return {name: stored[name].tobytes() for name in stored if "/" in name}


def timeless(log):
    return [{key: value for key, value in line.items() if key != "seconds"} for line in log]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.001)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
