"""A faster search: sentences in the making share their source's memory, and some of their work."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from minimtvc.backend import Array, Indices, array_module, to_host
from minimtvc.layers.attention import Memory
from minimtvc.layers.attentive_cell import AttentiveCell
from minimtvc.layers.softmax import log_softmax
from minimtvc.layers.through_time import State
from minimtvc.models.word_decoder import WordDecoder

ROWS_AT_ONCE = 16  # their copies of the memory stay in a CPU's cache


@dataclass(frozen=True)
class SharedMemoryCell:
    """`AttentiveCell.step`, with one memory for each source, however many rows look at it."""

    decoder: AttentiveCell
    lengths: Indices  # of the sources
    owners: Indices  # each row's source
    parents: Indices  # the row that each was last copied from

    def step(self, z_x: Array, previous: State, /) -> tuple[State, None]:
        # Attention reads h_{t-1} and not the newest word. Sentences that differ only in that
        # word therefore have the same context, and the eldest finds it for them all.
        _, eldest, family = np.unique(self.parents, return_index=True, return_inverse=True)
        if not (previous[0][eldest[family]] == previous[0]).all():  # they have stepped on since
            eldest = family = np.arange(len(z_x))
        contexts = self._attend(previous[0][eldest], self.owners[eldest])
        z_context, _ = self.decoder.context.forward(contexts)
        return self.decoder.cell.step(z_x + z_context[family], previous)[0], None

    def _attend(self, queries: Array, owners: Indices) -> Array:
        xp, by_length = array_module(queries), np.argsort(self.lengths[owners], kind="stable")
        size, contexts = ROWS_AT_ONCE if xp is np else len(owners), []
        for first in range(0, len(owners), size):
            rows = by_length[first : first + size]
            longest = int(self.lengths[owners[rows[-1]]])
            memory = Memory(*(part[owners[rows], :longest] for part in self.decoder.memory))
            contexts.append(self.decoder.attention.step(queries[rows], memory)[0])
        return xp.concatenate(contexts)[np.argsort(by_length)]


def select(_link: object, cell: Any, rows: Indices) -> SharedMemoryCell:
    """`AttentionLink.select`, which copies no memory."""
    if isinstance(cell, SharedMemoryCell):
        return replace(cell, owners=cell.owners[rows], parents=rows)
    return SharedMemoryCell(cell, to_host(cell.memory.is_real).sum(axis=1), rows, rows)


def step(decoder: WordDecoder, cell: Any, words: Indices, previous: State) -> tuple[Array, State]:
    """`WordDecoder.step`, which projects each word once, however many rows have just said it."""
    distinct, which = np.unique(words, return_inverse=True)
    z_x, _ = decoder.lstm.input.forward(decoder.embedding.forward(distinct)[0])
    state, _ = cell.step(z_x[which], previous)
    return log_softmax(decoder.output.forward(state[0])[0]), state
