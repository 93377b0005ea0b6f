"""NumPy or CuPy: choosing a device and moving arrays.

The two libraries share their function names, so code that says `xp.tanh` runs on either.
"""

import functools
import importlib
import logging
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from minimtvc.errors import InputError

# A NumPy or a CuPy array. CuPy ships no types, so the union cannot be spelled out.
Array: TypeAlias = Any
# Lengths, token ids and row numbers. They always stay on the host; CuPy accepts them as indices.
Indices: TypeAlias = NDArray[np.int64]

GPU_REMEDY = (
    "A GPU needs an NVIDIA driver and the CuPy build for the CUDA version that nvidia-smi shows: "
    'pip install "cupy-cuda12x[ctk]" or pip install "cupy-cuda13x[ctk]".'
)


def array_module(array: Array) -> ModuleType:
    """Return numpy or cupy, whichever holds `array`."""
    if isinstance(array, np.ndarray | np.generic):
        return np
    return importlib.import_module("cupy")


def to_host(array: Array) -> Array:
    """Return `array` as a NumPy array. On a GPU this waits for the device."""
    return array if array_module(array) is np else array.get()


def tanh_where(wanted: Array, x: Array) -> Array:
    """tanh(x) where `wanted`, and x elsewhere. May write over x."""
    xp = array_module(x)
    # One tanh costs a CPU as much as thirty products. CuPy's functions take no `where`.
    return np.tanh(x, out=x, where=wanted) if xp is np else xp.where(wanted, xp.tanh(x), x)


def gpu_problem() -> str | None:
    """Say why no GPU can be used, or return None if one works."""
    try:
        cupy = importlib.import_module("cupy")
    except ImportError as error:
        missing = error.name == "cupy"
        return "CuPy is not installed" if missing else "CuPy is installed but does not load"
    # CuPy imports without a driver, so only real work proves anything: a kernel and a product.
    try:
        square = cupy.tanh(cupy.ones((2, 2)))
        (square @ square).get()
    except Exception as error:
        return f"CuPy cannot use a GPU: {str(error).partition(chr(10))[0]}"
    return None


def choose_device(device: str = "auto") -> ModuleType:
    """Return the array module for "cpu", "gpu" or "auto" (a GPU if one works)."""
    if device not in ("auto", "cpu", "gpu"):
        raise InputError(f"Unknown device {device!r}. Choose auto, cpu or gpu.")
    if device == "cpu":
        return np
    problem = gpu_problem()
    if problem is None:
        return importlib.import_module("cupy")
    if device == "gpu":
        raise InputError(f"--device gpu: {problem}. {GPU_REMEDY}")
    _announce_cpu(problem)
    return np


@functools.cache
def _announce_cpu(problem: str) -> None:
    logging.getLogger(__name__).warning("Using NumPy on the CPU (%s).", problem)
