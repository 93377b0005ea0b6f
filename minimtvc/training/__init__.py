"""Adam and the alternating trainer. `minimtvc.train` adds configs, validation and a run folder."""

from minimtvc.training.adam import Adam
from minimtvc.training.task import Task
from minimtvc.training.trainer import Trainer

__all__ = ["Adam", "Task", "Trainer"]
