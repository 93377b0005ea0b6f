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
    from minimtvc.evaluation import score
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
    "demo",
    "entail",
    "evaluate",
    "extract",
    "prepare",
    "score",
    "train",
]

# Imported at first use, so that importing a layer loads nothing but NumPy.
_HOMES = {
    "Run": "training.run",
    "caption": "training.inference",
    "caption_videos": "training.video_captions",
    "demo": "course.demo",
    "entail": "training.inference",
    "evaluate": "training.inference",
    "extract": "video.extraction",
    "prepare": "corpora.preparation",
    "score": "evaluation",
    "train": "training.launch",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'minimtvc' has no attribute {name!r}")
    return getattr(importlib.import_module(f"minimtvc.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
