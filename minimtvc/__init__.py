"""A multi-task video captioner with every backward pass written by hand.

    run = minimtvc.train("small-attention", "runs/first", captioning="data/msvd")
    minimtvc.evaluate(run, "data/msvd")

To read the source, start at layers/rnn.py.
"""

import importlib
from typing import TYPE_CHECKING, Any

from minimtvc.errors import InputError

if TYPE_CHECKING:
    from minimtvc.corpora.preparation import prepare
    from minimtvc.course.demo import demo
    from minimtvc.evaluation import compare, score
    from minimtvc.experiments.rating import export_ratings
    from minimtvc.experiments.report import report
    from minimtvc.experiments.reproduction import reproduce
    from minimtvc.experiments.tally import tally_ratings
    from minimtvc.training.inference import caption, entail, evaluate
    from minimtvc.training.launch import train
    from minimtvc.training.run import Run
    from minimtvc.training.video_captions import caption_videos
    from minimtvc.video.extraction import extract

__version__ = "0.1.0"
__all__ = [
    "InputError",
    "Run",
    "caption",
    "caption_videos",
    "compare",
    "demo",
    "entail",
    "evaluate",
    "export_ratings",
    "extract",
    "prepare",
    "report",
    "reproduce",
    "score",
    "tally_ratings",
    "train",
]

# Imported at first use, so that importing a layer loads nothing but NumPy.
_HOMES = {
    "Run": "training.run",
    "caption": "training.inference",
    "caption_videos": "training.video_captions",
    "compare": "evaluation",
    "demo": "course.demo",
    "entail": "training.inference",
    "evaluate": "training.inference",
    "export_ratings": "experiments.rating",
    "extract": "video.extraction",
    "prepare": "corpora.preparation",
    "report": "experiments.report",
    "reproduce": "experiments.reproduction",
    "score": "evaluation",
    "tally_ratings": "experiments.tally",
    "train": "training.launch",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'minimtvc' has no attribute {name!r}")
    return getattr(importlib.import_module(f"minimtvc.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
