"""Adam and the alternating trainer. `minimtvc.train` adds configs, validation and a run folder."""

from minimtvc.training.adam import Adam, Optimizer
from minimtvc.training.averaging import WeightAverage
from minimtvc.training.schedule import linear_decay
from minimtvc.training.task import Task
from minimtvc.training.trainer import Trainer

__all__ = ["Adam", "Optimizer", "Task", "Trainer", "WeightAverage", "linear_decay"]
