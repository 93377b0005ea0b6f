"""Adam, averaging, the schedule and the alternating trainer. Nothing here touches a file."""

from minimtvc.training.adam import Adam, Optimizer
from minimtvc.training.averaging import WeightAverage
from minimtvc.training.schedule import linear_decay
from minimtvc.training.trainer import Task, Trainer

__all__ = ["Adam", "Optimizer", "Task", "Trainer", "WeightAverage", "linear_decay"]
