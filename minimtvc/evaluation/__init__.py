"""BLEU-4, METEOR, ROUGE-L and CIDEr-D, as pycocoevalcap computes them, and the bootstrap."""

from minimtvc.evaluation.bootstrap import compare
from minimtvc.evaluation.metrics import METRICS, Scorer, score

__all__ = ["METRICS", "Scorer", "compare", "score"]
