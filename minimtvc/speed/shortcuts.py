"""What makes a CPU faster: products in slabs, Adam in blocks, and a search on several threads."""

import functools
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from minimtvc.backend import array_module
from minimtvc.decoding import Ensemble, Hypothesis
from minimtvc.layers import Layer
from minimtvc.layers.packing import Sequences
from minimtvc.models.seq2seq import Seq2Seq
from minimtvc.speed import search
from minimtvc.speed.standin import Function, StandIn
from minimtvc.training import Adam

SLAB, FEW_ROWS = 1024, 32
# Adam makes a dozen passes over its arrays. Blocks this small stay in the cache between them,
# and are still large enough that threads seldom wait for Python's lock.
BLOCK = 2**17
MAX_THREADS = 4
SOURCES_PER_THREAD = 8


class SlabWeight(np.ndarray[Any, Any]):
    """A weight for which `x @ W.T` is quicker when x has few rows, as it has in a time loop.

    BLAS then spends much of its time copying W into the order that it likes. It copies faster
    with W on the left, a slab of rows at a time.
    """

    def __rmatmul__(self, x: Any) -> Any:
        W, x = np.asarray(self).T, np.asarray(x)
        if (
            x.ndim == W.ndim == 2
            and len(x) <= FEW_ROWS
            and W.flags.c_contiguous
            and not len(W) % SLAB
        ):
            return (W.reshape(-1, SLAB, W.shape[1]) @ x.T).reshape(len(W), len(x)).T.copy()
        return x @ W.T

    def __array_wrap__(self, result: Any, _context: Any = None, is_scalar: bool = False, /) -> Any:
        return result[()] if is_scalar else result  # what is computed from it is a plain array

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def _with_slab_weights(to: Function) -> Function:
    def fast(layer: Layer, *arguments: Any, **named: Any) -> Layer:
        for weight in to(layer, *arguments, **named).parameters().values():
            if (
                array_module(weight.value) is np
                and weight.value.ndim == 2
                and not len(weight.value) % SLAB
            ):
                weight.value = weight.value.view(SlabWeight)
        return layer

    return fast


def _step_in_blocks(adam: Adam) -> None:
    adam.updates += 1
    blocks = []
    for weight, buffers in adam.state.items():
        arrays = [np.atleast_1d(np.asarray(own)) for own in (weight.value, weight.grad, *buffers)]
        rows = max(1, BLOCK * len(arrays[0]) // weight.value.size)
        for first in range(0, len(arrays[0]), rows):
            blocks.append([array[first : first + rows] for array in arrays])
    with ThreadPoolExecutor(min(MAX_THREADS, blas_threads())) as pool:
        list(pool.map(lambda block: adam.update(*block), blocks))


def _is_large_adam(optimizer: Any) -> bool:
    values = [weight.value for weight in optimizer.state] if type(optimizer) is Adam else []
    return any(isinstance(value, np.ndarray) and value.size > BLOCK for value in values)


def _on_threads(beam_search: Function) -> Function:
    """NumPy's tanh and exp use one core. So each core searches a part of the batch by itself."""

    def fast(speaker: Any, source: Sequences, **named: Any) -> list[Hypothesis]:
        count = min(MAX_THREADS, blas_threads(), len(source.lengths) // SOURCES_PER_THREAD)
        if count < 2:
            return list(beam_search(speaker, source, **named))

        def search_part(first: int) -> Any:
            part = Sequences(source.values[:, first::count], source.lengths[first::count])
            return beam_search(speaker, part, **named)

        with _blas().limit(limits=blas_threads() // count), ThreadPoolExecutor(count) as pool:
            parts = list(pool.map(search_part, range(count)))
        return [parts[b % count][b // count] for b in range(len(source.lengths))]

    return fast


def _is_on_cpu(speaker: Any) -> bool:
    """Only the library's own models, which keep nothing between calls, are shared by threads."""
    if type(speaker) is Ensemble:
        return all(map(_is_on_cpu, speaker.members))
    return type(speaker) is Seq2Seq and array_module(speaker.decoder.output.W.value) is np


def blas_threads() -> int:
    """The matrix products' threads: the cores, unless OPENBLAS_NUM_THREADS says fewer."""
    return int(max((blas["num_threads"] for blas in _blas().info()), default=1))


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


STAND_INS = (
    StandIn("layers.parameter:Layer.to", _with_slab_weights, lambda _: True),
    StandIn(
        "training.adam:Optimizer.step",
        lambda _: _step_in_blocks,
        _is_large_adam,
        "8bab223fb4",
        ["training.adam:Adam.update", "training.adam:adam_update"],
    ),
    StandIn("decoding.beam:beam_search", _on_threads, _is_on_cpu),
    StandIn(
        "models.word_decoder:WordDecoder.step", lambda _: search.step, lambda _: True, "ebc2d69a35"
    ),
    StandIn(
        "models.seq2seq:AttentionLink.select",
        lambda _: search.select,
        lambda _: True,
        "a415472894",
        ["layers.attentive_cell:AttentiveCell.step"],
    ),
)


@functools.cache
def attach() -> None:
    for stand_in in STAND_INS:
        stand_in.attach()
