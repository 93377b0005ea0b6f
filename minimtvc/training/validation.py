"""The loss on held-out examples, which shows whether a model has learned or only memorised."""

import copy
from collections.abc import Iterable

import numpy as np

from minimtvc.layers import CrossEntropy
from minimtvc.layers.dropout import NO_DROPOUT
from minimtvc.layers.packing import Pairs
from minimtvc.models.multitask import Graph
from minimtvc.models.seq2seq import Seq2Seq
from minimtvc.training.trainer import Examples


def mean_word_loss(graph: Seq2Seq, examples: Examples, batch_size: int = 32) -> float:
    """-log p(word), averaged over all the words of the examples, with dropout off."""
    firsts, numbers = range(0, len(examples), batch_size), np.arange(len(examples))
    return word_loss(graph, (examples.batch(numbers[n : n + batch_size]) for n in firsts))


def mean_loss(graph: Graph, examples: Examples, batch_size: int = 32) -> float:
    """Any task's loss, with dropout off. Each batch counts by its number of examples."""
    parts = np.split(np.arange(len(examples)), range(batch_size, len(examples), batch_size))
    losses = [float(graph.forward(examples.batch(part), NO_DROPOUT)[0]) for part in parts]
    return float(np.average(losses, weights=[len(part) for part in parts]))


def word_loss(graph: Seq2Seq, batches: Iterable[Pairs]) -> float:
    # The same weights under the plain loss, so that runs with other losses can be compared.
    decoder = copy.copy(graph.decoder)
    decoder.loss = CrossEntropy()
    plain = Seq2Seq(graph.encoder, decoder)
    total, words = 0.0, 0
    for batch in batches:
        count = int(batch.target.lengths.sum())
        total, words = total + float(plain.forward(batch)[0]) * count, words + count
    return total / words
