"""Recording CuPy's calls as a CUDA graph, which a single call then replays.

A recording holds addresses and numbers, not Python. It reads and writes the very memory that it
was recorded with, and nothing can be uploaded or read back within it.
"""

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from minimtvc.backend import Array
from minimtvc.kernels.cublas import WORKSPACE_BYTES, Blas

_ONE_AT_A_TIME = threading.Lock()


class Lane(NamedTuple):
    """A queue of work. The card may run two lanes at once."""

    stream: Any
    blas: Blas


@functools.cache
def _lanes(cupy: Any, _device: int) -> list[Lane]:
    streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(2)]
    return [Lane(stream, Blas(stream)) for stream in streams]


class Recorder:
    """Its recordings share their scratch memory, so they must be replayed one after another."""

    def __init__(self, cupy: Any) -> None:
        self.cupy = cupy
        self.main, self.side = self.lanes = _lanes(cupy, cupy.cuda.Device().id)
        self.workspaces = [cupy.empty(WORKSPACE_BYTES, np.uint8) for _ in self.lanes]
        # A pool gives its free blocks back when memory runs out, but a recording still uses them.
        blocks = []

        def allocate_for_good(size: int) -> Any:
            blocks.append(cupy.cuda.MemoryPointer(cupy.cuda.Memory(size), 0))
            return blocks[-1]

        self.pool = cupy.cuda.MemoryPool(allocate_for_good)

    def record(self, work: Callable[[], None]) -> Any:
        """Returns a graph whose `launch()` does the work. Until then none of it is done."""
        own_memory = self.cupy.cuda.using_allocator(self.pool.malloc)
        with _ONE_AT_A_TIME, own_memory, self._own_products(), self.main.stream as stream:
            stream.begin_capture()
            try:
                work()
            finally:
                graph = stream.end_capture()
        return graph

    @contextmanager
    def aside(self) -> Iterator[None]:
        """What is recorded here may run beside all that follows, until `join`."""
        self.side.stream.wait_event(self.main.stream.record())
        with self.side.stream:
            yield

    def join(self) -> None:
        self.main.stream.wait_event(self.side.stream.record())

    @contextmanager
    def _own_products(self) -> Iterator[None]:
        arrays, plain = self.cupy.ndarray, self.cupy.ndarray.__matmul__
        products = {lane.stream.ptr: lane.blas.product for lane in self.lanes}
        for lane, workspace in zip(self.lanes, self.workspaces, strict=True):
            lane.blas.work_in(workspace)

        def matmul(a: Array, b: Array) -> Array:  # another thread's products stay CuPy's
            return products.get(self.cupy.cuda.get_current_stream().ptr, plain)(a, b)

        arrays.__matmul__ = matmul
        try:
            yield
        finally:
            arrays.__matmul__ = plain
