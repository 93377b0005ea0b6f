"""`a @ b` through cuBLAS itself, because CuPy refuses to record a product of its own."""

import ctypes
import functools
import importlib
import os
from ctypes import byref, c_double, c_float, c_longlong, c_size_t, c_void_p
from typing import Any, NamedTuple

from minimtvc.backend import Array

WORKSPACE_BYTES = 2**25  # what NVIDIA recommends for its largest cards
AS_IT_IS, TRANSPOSED = 0, 1
FULL_PRECISION, TF32 = 0, 3
BY_TYPE = {
    "float32": ("cublasSgemmStridedBatched", c_float),
    "float64": ("cublasDgemmStridedBatched", c_double),
}


@functools.cache
def _library() -> ctypes.CDLL:
    """The same file that CuPy has loaded."""
    found = importlib.import_module("cuda.pathfinder").load_nvidia_dynamic_lib("cublas")
    return ctypes.CDLL(found.abs_path)


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_library(), name)(*arguments):
        raise RuntimeError(f"{name} failed with status {status}")


class Operand(NamedTuple):
    """A matrix, or a stack of them, as cuBLAS is told of it."""

    array: Array
    operation: int
    leading: int  # entries from one row to the next or, if transposed, from one column to the next

    @classmethod
    def of(cls, array: Array) -> "Operand":
        rows, columns = array.shape[-2:]
        down, across = (stride // array.dtype.itemsize for stride in array.strides[-2:])
        if array.strides[0] < 0:
            return cls(array.copy(), AS_IT_IS, columns)
        if (across == 1 or columns == 1) and (down >= columns or rows == 1):
            return cls(array, AS_IT_IS, max(down, columns))
        if (down == 1 or rows == 1) and across >= rows:
            return cls(array, TRANSPOSED, across)
        return cls(array.copy(), AS_IT_IS, columns)

    def arguments(self) -> tuple[c_void_p, int, c_longlong]:
        array = self.array
        to_next_matrix = array.strides[0] // array.dtype.itemsize if array.ndim == 3 else 0
        return c_void_p(array.data.ptr), self.leading, c_longlong(to_next_matrix)


class Blas:
    """Products on one stream."""

    def __init__(self, stream: Any) -> None:
        self.stream, self.handle = stream, c_void_p()
        _call("cublasCreate_v2", byref(self.handle))
        _call("cublasSetStream_v2", self.handle, c_void_p(stream.ptr))
        precision = TF32 if os.environ.get("CUPY_TF32") == "1" else FULL_PRECISION
        _call("cublasSetMathMode", self.handle, precision)

    def work_in(self, workspace: Array) -> None:
        """Without a workspace, cuBLAS would record an allocation for each product."""
        place = c_void_p(workspace.data.ptr), c_size_t(workspace.size)
        _call("cublasSetWorkspace_v2", self.handle, *place)

    def product(self, xp: Any, a: Array, b: Array) -> Array:
        """Of vectors, matrices, or stacks of matrices."""
        if b.ndim == 1:
            return self.product(xp, a, b[:, None])[..., 0]
        if a.ndim == 1:
            return self.product(xp, a[None], b)[..., 0, :]
        (rows, inner), columns = a.shape[-2:], b.shape[-1]
        stack = a.shape[:-2] or b.shape[:-2]
        fits = b.shape[-2] == inner and b.shape[:-2] in (stack, ()) and len(stack) < 2
        if not fits or a.dtype != b.dtype:
            raise ValueError(f"cannot multiply {a.dtype} {a.shape} by {b.dtype} {b.shape}")
        c = xp.empty((*stack, rows, columns), a.dtype)
        # cuBLAS reads by columns, and so sees every matrix transposed: c.T = b.T @ a.T.
        first, second, result = Operand.of(b), Operand.of(a), Operand.of(c)
        name, number = BY_TYPE[a.dtype.name]
        _call(
            name,
            self.handle,
            *(first.operation, second.operation, columns, rows, inner),
            *(byref(number(1)), *first.arguments(), *second.arguments()),
            *(byref(number(0)), *result.arguments()),
            stack[0] if stack else 1,
        )
        return c
