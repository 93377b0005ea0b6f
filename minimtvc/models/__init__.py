"""The paper's models (encoders, decoders, task graphs, who shares what), and language models."""

from minimtvc.models.frames import FrameStatistics
from minimtvc.models.language_models import NGramModel, RecurrentModel, WindowModel
from minimtvc.models.multitask import Architecture, Model

__all__ = [
    "Architecture",
    "FrameStatistics",
    "Model",
    "NGramModel",
    "RecurrentModel",
    "WindowModel",
]
