"""The loss on held-out examples, which shows whether a model has learned or only memorised."""

from collections.abc import Iterable

import numpy as np

from minimtvc.layers.packing import Pairs
from minimtvc.models.seq2seq import Seq2Seq
from minimtvc.models.word_decoder import WordDecoder
from minimtvc.training.trainer import Examples


def mean_word_loss(graph: Seq2Seq, examples: Examples, batch_size: int = 32) -> float:
    """-log p(word), averaged over all the words of the examples, with dropout off."""
    firsts, numbers = range(0, len(examples), batch_size), np.arange(len(examples))
    return word_loss(graph, (examples.batch(numbers[n : n + batch_size]) for n in firsts))


def word_loss(graph: Seq2Seq, batches: Iterable[Pairs]) -> float:
    # The same weights under the plain loss, so that runs with other losses can be compared.
    own = graph.decoder
    plain = Seq2Seq(graph.encoder, WordDecoder(own.embedding, own.lstm, own.output, own.link))
    total, words = 0.0, 0
    for batch in batches:
        count = int(batch.target.lengths.sum())
        total, words = total + float(plain.forward(batch)[0]) * count, words + count
    return total / words
