"""Getting more from a CPU: its threads, its BLAS, and its memory."""

import functools
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from minimtvc.layers import Layer

MAX_THREADS = 4
SLAB, FEW_ROWS, LARGE_WEIGHT = 1024, 32, 2**16


@functools.cache
def blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def blas_threads() -> int:
    """The matrix products' threads: the cores, unless OPENBLAS_NUM_THREADS says fewer."""
    return int(max((library["num_threads"] for library in blas().info()), default=1))


def thread_count() -> int:
    return min(MAX_THREADS, blas_threads())


class SlabWeight(np.ndarray[Any, Any]):
    """A weight for which `x @ W.T` is quicker when x has few rows, as it has in a time loop.

    BLAS then spends much of its time copying W into the order that it likes. It copies faster
    with W on the left, a slab of rows at a time.
    """

    def __rmatmul__(self, x: Any) -> Any:
        W, x = np.asarray(self).T, np.asarray(x)
        if x.ndim == W.ndim == 2 and len(x) <= FEW_ROWS and W.flags.c_contiguous:
            slabs = W if len(W) % SLAB else W.reshape(-1, SLAB, W.shape[1])
            return (slabs @ x.T).reshape(len(W), len(x)).T.copy()
        return x @ W.T

    def __array_wrap__(self, result: Any, _context: Any = None, is_scalar: bool = False, /) -> Any:
        return result[()] if is_scalar else result  # what is computed from it is a plain array

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def use_slabs(model: Layer) -> None:
    for weight in model.parameters().values():
        if weight.value.ndim == 2 and weight.value.size >= LARGE_WEIGHT:
            weight.value = weight.value.view(SlabWeight)


def keep_freed_memory() -> None:
    """Each update frees its activations, and it costs a tenth of a small one to get them back.

    Linux's malloc keeps twice as much as the largest block, of up to 32 MiB, that has been freed.
    """
    np.empty(31 * 2**20, np.uint8)
