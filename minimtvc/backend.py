"""NumPy on a CPU, or CuPy on a GPU.

The two libraries share their function names, so code that says `xp.tanh` runs on either.
"""

import functools
import importlib
import logging
import sys
from collections.abc import Sequence
from importlib import metadata
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from minimtvc.errors import InputError

# A NumPy or a CuPy array. CuPy ships no types, so the union cannot be spelled out.
Array: TypeAlias = Any
Indices: TypeAlias = Any  # an array of whole numbers: lengths, token ids or row numbers

GPU_REMEDY = (
    "A GPU needs an NVIDIA driver and the CuPy build for the CUDA version that nvidia-smi shows: "
    'pip install "cupy-cuda12x[ctk]" or pip install "cupy-cuda13x[ctk]".'
)


def array_module(array: Any) -> ModuleType:
    """Return cupy for one of its arrays, and numpy for anything else."""
    cupy = sys.modules.get("cupy")
    # A subclass of CuPy's array may name a library of its own, to be used in CuPy's place.
    return getattr(array, "library", cupy) if cupy and isinstance(array, cupy.ndarray) else np


def as_array(value: Any) -> Array:
    """Make an array of a number or a list. An array stays as it is."""
    return array_module(value).asarray(value)


def to_host(array: Array) -> Array:
    """Return `array` as a NumPy array. On a GPU this waits for the device."""
    return array if array_module(array) is np else array.get()


def join_rows(arrays: Sequence[Array]) -> Array:
    """Put the rows of the arrays one below another."""
    return array_module(arrays[0]).concatenate(arrays)


def gpu_problem() -> str | None:
    """Say why no GPU can be used, or return None if one works."""
    try:
        cupy = importlib.import_module("cupy")
    except ImportError as error:
        missing = error.name == "cupy"
        return "CuPy is not installed" if missing else cuda_clash() or "CuPy does not load"
    # CuPy imports without a driver, so only real work proves anything: a kernel and a product.
    try:
        square = cupy.tanh(cupy.ones((2, 2)))
        (square @ square).get()
    except Exception as error:
        return cuda_clash() or f"CuPy cannot use a GPU: {str(error).partition(chr(10))[0]}"
    return None


def cuda_clash() -> str | None:
    """Installing torch after CuPy can replace CuPy's CUDA libraries with those of another CUDA."""
    installed = metadata.distributions()
    versions = {str(package.metadata["Name"]).lower(): package.version for package in installed}
    builds = [major for major in ("12", "13") if f"cupy-cuda{major}x" in versions]
    toolkit = versions.get("cuda-toolkit", "").partition(".")[0]
    if len(builds) == 2:
        return "Two builds of CuPy are installed. Uninstall both, and install the one that you need"
    if builds == ["12"] and toolkit == "13":
        return (
            "CuPy is built for CUDA 12, but torch has brought CUDA 13's libraries. "
            'In a new environment, run: pip install -e ".[cuda12,video]" "torch<2.11"'
        )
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
