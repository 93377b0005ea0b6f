"""Datasets, words and batches. Everything here stays on the host."""

from minimtvc.data.dataset import Dataset
from minimtvc.data.examples import Continuations, Descriptions, Sentences
from minimtvc.data.features import Features
from minimtvc.data.vocabulary import Vocabulary, tokenize
from minimtvc.layers.packing import Pairs, Sequences

__all__ = [
    "Continuations",
    "Dataset",
    "Descriptions",
    "Features",
    "Pairs",
    "Sentences",
    "Sequences",
    "Vocabulary",
    "tokenize",
]
