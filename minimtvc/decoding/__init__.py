"""From next-word probabilities to sentences."""

from minimtvc.decoding.beam import beam_search
from minimtvc.decoding.ensemble import Ensemble
from minimtvc.decoding.greedy import greedy, sample
from minimtvc.decoding.hypothesis import Hypothesis, Speaker
from minimtvc.decoding.language import generate, perplexity, word_log_probabilities
from minimtvc.decoding.sentences import describe

__all__ = [
    "Ensemble",
    "Hypothesis",
    "Speaker",
    "beam_search",
    "describe",
    "generate",
    "greedy",
    "perplexity",
    "sample",
    "word_log_probabilities",
]
