"""From next-word probabilities to sentences. The searches run on the host, for any device."""

from minimtvc.decoding.beam import beam_search
from minimtvc.decoding.ensemble import Ensemble
from minimtvc.decoding.language import generate, perplexity, word_log_probabilities
from minimtvc.decoding.sentences import describe
from minimtvc.decoding.single import greedy, sample
from minimtvc.decoding.speaker import Hypothesis, Speaker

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
