"""The decoder's step in a search, where several sentences in the making describe one source."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from minimtvc.backend import Array, Indices, array_module
from minimtvc.layers.attention import Memory
from minimtvc.layers.attentive_cell import AttentiveCell
from minimtvc.layers.cell import State

ROWS_AT_ONCE = 16  # their copies of the memory stay in a CPU's cache


@dataclass(frozen=True)
class SearchCell:
    """`AttentiveCell.step`, with one memory a source however many rows look at it."""

    decoder: AttentiveCell
    lengths: Indices  # of the sources
    owners: Indices  # each row's source
    parents: Indices | None = None  # the row that each was copied from, if any has been

    def select(self, rows: Indices) -> Self:
        parents = rows if self.parents is None else self.parents[rows]
        return replace(self, owners=self.owners[rows], parents=parents)

    def stepped(self) -> Self:
        """After a step, every row has a state of its own."""
        return replace(self, parents=None)

    def step(self, z_x: Array, previous: State, /) -> tuple[State, None]:
        # Attention reads h_{t-1} and not the newest word. Sentences that differ only in that
        # word therefore have the same context, and the eldest finds it for them all.
        parents = np.arange(len(z_x)) if self.parents is None else self.parents
        _, eldest, family = np.unique(parents, return_index=True, return_inverse=True)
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
