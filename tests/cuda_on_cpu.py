"""The stand-in's streams, graphs and cuBLAS.

As on a card, a recording keeps the arrays and numbers that its calls were given, and runs no other
code. Unlike a card, it has no memory of its own to run out of.
"""

import ctypes
import itertools
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np

_tapes = []  # holds one while recording
_numbers = itertools.count(1)


def do(action, is_done=False):
    if not is_done:
        action()
    for tape in _tapes:
        tape.append(action)


def refuse_while_recording(what):
    if _tapes:
        raise RuntimeError(f"{what} cannot be recorded")


class Graph:
    def __init__(self, tape):
        self.tape = tape

    def launch(self):
        for action in self.tape:
            action()


class Stream:
    def __init__(self):
        self.ptr = next(_numbers)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def begin_capture(self):
        _tapes.append([])

    def end_capture(self):
        return Graph(_tapes.pop())


cuda = SimpleNamespace(
    Device=lambda: SimpleNamespace(synchronize=lambda: None),
    MemoryPool=lambda allocate: SimpleNamespace(malloc=allocate, free_all_blocks=lambda: None),
    Stream=Stream,
    get_allocator=lambda: bytearray,
    using_allocator=nullcontext,
)


def _matrices(pointer, leading, stride, count, shape, transposed, number):
    """What cuBLAS reads at an address: `count` matrices, stored by columns."""
    rows, columns = shape[::-1] if transposed else shape
    assert leading >= rows
    size = (count - 1) * stride.value + (columns - 1) * leading + rows
    flat = np.ctypeslib.as_array((number * size).from_address(pointer.value))
    strides = flat.itemsize * np.array([stride.value, 1, leading])
    stored = np.lib.stride_tricks.as_strided(flat, (count, rows, columns), strides)
    return stored.swapaxes(1, 2) if transposed else stored


def _gemm(number):
    def gemm(_handle, turn_a, turn_b, m, n, k, alpha, *rest):
        *places, count = rest
        assert (type(alpha._obj), alpha._obj.value, places[6]._obj.value) == (number, 1, 0)
        a = _matrices(*places[:3], count, (m, k), turn_a, number)
        b = _matrices(*places[3:6], count, (k, n), turn_b, number)
        c = _matrices(*places[7:], count, (m, n), False, number)
        do(lambda: np.copyto(c, a @ b))

    return gemm


cublas = SimpleNamespace(
    cublasSgemmStridedBatched=_gemm(ctypes.c_float),
    cublasDgemmStridedBatched=_gemm(ctypes.c_double),
    **dict.fromkeys(
        ["cublasCreate_v2", "cublasSetStream_v2", "cublasSetMathMode", "cublasSetWorkspace_v2"],
        lambda *_: 0,
    ),
)
