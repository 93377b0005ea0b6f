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
    from minimtvc.experiments.human_eval import export_ratings
    from minimtvc.experiments.human_eval.tally import tally_ratings
    from minimtvc.experiments.report import report
    from minimtvc.experiments.reproduce import reproduce
    from minimtvc.runs.inference import caption, entail, evaluate
    from minimtvc.runs.run import Run
    from minimtvc.runs.train import train
    from minimtvc.runs.video_captions import caption_videos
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
    "Run": "runs.run",
    "caption": "runs.inference",
    "caption_videos": "runs.video_captions",
    "compare": "evaluation",
    "demo": "course.demo",
    "entail": "runs.inference",
    "evaluate": "runs.inference",
    "export_ratings": "experiments.human_eval",
    "extract": "video.extraction",
    "prepare": "corpora.preparation",
    "report": "experiments.report",
    "reproduce": "experiments.reproduce",
    "score": "evaluation",
    "tally_ratings": "experiments.human_eval.tally",
    "train": "runs.train",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'minimtvc' has no attribute {name!r}")
    return getattr(importlib.import_module(f"minimtvc.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
