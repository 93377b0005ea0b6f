"""Entry-by-entry work on large arrays, cut to fit a CPU's cache and shared among its cores."""

import functools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import ThreadpoolController

from minimtvc.backend import Array, array_module

# Adam makes a dozen passes over its arrays. Pieces this small stay in the cache between them,
# and are still large enough that threads seldom wait for Python's lock.
PIECE = 2**17
MAX_THREADS = 4


def in_pieces(work: Callable[..., None], groups: Iterable[tuple[Array, ...]]) -> None:
    """Call `work(*arrays)` on every group of like-shaped arrays, or on all its pieces."""
    pieces: list[tuple[Array, ...]] = []
    for arrays in groups:
        if array_module(arrays[0]) is np and arrays[0].size > PIECE:
            pieces += _cut(arrays)
        else:  # small, or on a GPU, which is better off with the whole
            work(*arrays)
    if pieces:
        with ThreadPoolExecutor(min(MAX_THREADS, blas_threads())) as pool:
            list(pool.map(lambda piece: work(*piece), pieces))


def _cut(arrays: tuple[Array, ...]) -> Iterator[tuple[Array, ...]]:
    """Views of the same few rows of each array."""
    rows = max(1, PIECE * len(arrays[0]) // arrays[0].size)
    for start in range(0, len(arrays[0]), rows):
        yield tuple(array[start : start + rows] for array in arrays)


def blas_threads() -> int:
    """The matrix products' threads: the cores, unless OPENBLAS_NUM_THREADS says fewer."""
    return int(max((blas["num_threads"] for blas in _blas().info()), default=1))


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
