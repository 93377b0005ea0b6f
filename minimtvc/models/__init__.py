"""The paper's models (encoders, decoders, task graphs, who shares what), and language models."""

from minimtvc.models.encoder import FrameStatistics
from minimtvc.models.multitask import Architecture, Model
from minimtvc.models.ngram import NGramModel
from minimtvc.models.recurrent_model import RecurrentModel
from minimtvc.models.window_model import WindowModel

__all__ = [
    "Architecture",
    "FrameStatistics",
    "Model",
    "NGramModel",
    "RecurrentModel",
    "WindowModel",
]
