"""BLEU-4, METEOR, ROUGE-L and CIDEr-D, as pycocoevalcap computes them."""

from minimtvc.evaluation.metrics import METRICS, Scorer, score

__all__ = ["METRICS", "Scorer", "score"]
