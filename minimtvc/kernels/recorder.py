"""Recording CuPy's calls as a CUDA graph, which a single call then replays.

A recording holds addresses and numbers, not Python. It reads and writes the very memory that it
was recorded with, and nothing can be uploaded or read back within it.
"""

import gc
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from minimtvc.backend import Array
from minimtvc.kernels.cublas import WORKSPACE_BYTES, Blas

COPYING_METHODS = ("__getitem__", "astype", "copy", "max", "mean", "ravel", "reshape", "sum")


def recordable_arrays(cupy: Any, blas: Blas) -> Any:
    """A kind of CuPy array, and its library, that avoid the two calls which cannot be recorded."""

    def kept(function: Any) -> Any:
        return lambda *arguments, **named: function(*arguments, **named).view(type=Recordable)

    class Library:
        add = cupy.add

        def __getattr__(self, name: str) -> Any:
            return kept(getattr(cupy, name))

        def concatenate(self, arrays: Any, axis: int = 0) -> Array:
            while len(arrays) > 8:  # for more, CuPy would upload a table of their addresses
                groups = [arrays[first : first + 8] for first in range(0, len(arrays), 8)]
                arrays = [cupy.concatenate(group, axis) for group in groups]
            return kept(cupy.concatenate)(arrays, axis)

    class Recordable(cupy.ndarray):  # type: ignore[misc]
        library = Library()
        # CuPy's operators keep a subclass, but a method that may copy gives a plain array.
        __getitem__, astype, copy, max, mean, ravel, reshape, sum = (
            kept(getattr(cupy.ndarray, name)) for name in COPYING_METHODS
        )

        def __matmul__(self, other: Array) -> Array:
            return blas.product(self.library, self, other)

        def __rmatmul__(self, other: Array) -> Array:
            return blas.product(self.library, other, self)

    return Recordable.library


class Recorder:
    """The recordings of all a run's tasks. They take turns, and so share one pool of memory."""

    def __init__(self, cupy: Any) -> None:
        self.cupy, self.has_given_up = cupy, False
        self.stream = cupy.cuda.Stream()  # blocking: it and the default one wait for each other
        self.blas = Blas(self.stream)
        self.xp = recordable_arrays(cupy, self.blas)
        self.held: dict[Any, Any] = {}  # the recordings and their inputs: all that `free` drops
        self.blocks: list[Any] = []
        self.pool = cupy.cuda.MemoryPool(self._allocate_for_good)

    def _allocate_for_good(self, size: int) -> Any:
        # A pool gives its free blocks back when memory runs out, but a recording still uses them.
        self.cupy.get_default_memory_pool().free_all_blocks()
        self.blocks.append(self.cupy.cuda.MemoryPointer(self.cupy.cuda.Memory(size), 0))
        return self.blocks[-1]

    @contextmanager
    def workplace(self) -> Iterator[None]:
        """Within this, work is done on the recordings' stream, and in their memory."""
        if "workspace" not in self.held:
            self.held["workspace"] = self.cupy.empty(WORKSPACE_BYTES, np.uint8)
            self.blas.work_in(self.held["workspace"])
        with self.cupy.cuda.using_allocator(self.pool.malloc), self.stream:
            yield

    def record(self, work: Callable[[], Any]) -> tuple[Any, Any]:
        """Returns a graph whose `launch()` does the work, and the arrays that it will fill."""
        with self.workplace():
            self.stream.begin_capture()
            try:
                result = work()
            finally:
                graph = self.stream.end_capture()
        return graph, result

    @contextmanager
    def giving_way(self) -> Iterator[None]:
        """If any other work finds no memory, it gets the recordings'. At the end they are freed."""
        ordinary = self.cupy.cuda.get_allocator()

        def allocate(size: int) -> Any:
            try:
                return ordinary(size)
            except MemoryError:
                self.give_up("the GPU ran out of memory")
            return ordinary(size)

        try:
            with self.cupy.cuda.using_allocator(allocate):
                yield
        finally:
            self.free()

    def give_up(self, reason: str) -> None:
        if not self.has_given_up:
            logging.getLogger(__name__).warning("Updates are no longer replayed: %s.", reason)
        self.has_given_up = True
        self.free()

    def free(self) -> None:
        self.cupy.cuda.Device().synchronize()  # a replay may still be running in this memory
        self.held.clear()
        gc.collect()
        self.pool.free_all_blocks()  # a pool that is merely dropped keeps its memory
        self.blocks.clear()
