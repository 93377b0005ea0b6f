"""The paper's models: encoders, decoders, the three task graphs, and who shares what."""

from minimtvc.models.multitask import Architecture, Model

__all__ = ["Architecture", "Model"]
