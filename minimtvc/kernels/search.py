"""A faster beam search. It calls the plain search and the plain step, on fewer rows at a time."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from minimtvc.backend import Array, Indices, array_module
from minimtvc.decoding import Ensemble, Hypothesis, beam_search
from minimtvc.decoding.ensemble import Fusion
from minimtvc.kernels.cpu import blas, blas_threads, thread_count
from minimtvc.layers.attention import Memory
from minimtvc.layers.attentive_cell import AttentiveCell
from minimtvc.layers.packing import Sequences
from minimtvc.layers.through_time import State, take
from minimtvc.models.seq2seq import DecoderState, Seq2Seq

SOURCES_PER_THREAD = 8


@dataclass(frozen=True)
class _Siblings:
    """Attention reads h_{t-1} and not the newest word, so rows with one parent share a context.

    The attentive cell therefore steps the parents only, and its inner cell steps their children.
    """

    whole: AttentiveCell  # its memory has one row for each source
    sources: Indices  # of each row
    parents: Indices  # of each row

    def step(self, z_x: Array, previous: State) -> tuple[State, Any]:
        _, first, parent = np.unique(self.parents, return_index=True, return_inverse=True)
        children: Any = _Children(self.whole.cell, z_x, previous, parent)
        memory: Memory = self.whole.memory.take(self.sources[first])
        cell = AttentiveCell(children, self.whole.attention, self.whole.context, memory)
        return cell.step(array_module(z_x).zeros_like(z_x[: len(first)]), take(previous, first))


@dataclass(frozen=True)
class _Children:
    cell: Any
    z_x: Array
    previous: State
    parent: Indices
    blocks = state_names = None

    def step(self, z_context: Array, _parents_state: State) -> Any:
        return self.cell.step(self.z_x + z_context[self.parent], self.previous)


class _SharingContexts(Seq2Seq):
    def select(self, so_far: DecoderState, rows: Indices) -> DecoderState:
        cell: Any = so_far.cell
        if isinstance(cell, _Siblings):
            cell = _Siblings(cell.whole, cell.sources[rows], rows)
        elif isinstance(cell, AttentiveCell):
            cell = _Siblings(cell, rows, rows)
        return DecoderState(cell, take(so_far.state, rows))


def _sharing(speaker: Any) -> Any:
    if isinstance(speaker, Ensemble):
        return Ensemble([_sharing(member) for member in speaker.members])
    if isinstance(speaker, Fusion):
        return replace(speaker, captioner=_sharing(speaker.captioner))
    return _SharingContexts(speaker.encoder, speaker.decoder)


def shared_search(speaker: Any, source: Sequences, **limits: int) -> list[Hypothesis]:
    return beam_search(_sharing(speaker), source, **limits)


def threaded_search(speaker: Any, source: Sequences, **limits: int) -> list[Hypothesis]:
    """NumPy's tanh and exp use one core. So each core searches a part of the batch by itself."""
    count = max(1, min(thread_count(), len(source.lengths) // SOURCES_PER_THREAD))

    def search_part(first: int) -> list[Hypothesis]:
        part = Sequences(source.values[:, first::count], source.lengths[first::count])
        return shared_search(speaker, part, **limits)

    if count == 1:
        return search_part(0)
    with blas().limit(limits=blas_threads() // count), ThreadPoolExecutor(count) as threads:
        parts = list(threads.map(search_part, range(count)))
    return [parts[b % count][b // count] for b in range(len(source.lengths))]
