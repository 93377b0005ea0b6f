"""CuPy's two kinds of kernel, with their CUDA C bodies compiled by g++ and run on NumPy arrays."""

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path

import numpy as np

C_TYPES = {"T": "T", "bool": "bool", "int64": "long long", "float32": "float"}
C_TYPES["uint64"] = "unsigned long long"
PRELUDE = "".join(
    f"float {name}(float x) {{ return __builtin_{name}f(x); }}\n"
    f"double {name}(double x) {{ return __builtin_{name}(x); }}\n"
    for name in ("tanh", "exp", "log", "sqrt")
)
_folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)


def declared(parameters):
    return [tuple(parameter.split()) for parameter in parameters.split(",")]


def entry(inputs, outputs, body):
    """The code for entry `i` of the arrays in `arrays`. As in CuPy, inputs are constant."""
    parameters = [("const ", *p) for p in declared(inputs)] + [("", *p) for p in declared(outputs)]
    lines = [
        f"{const}{C_TYPES[kind]} &{name} = (({C_TYPES[kind]} *) arrays[{number}])[i];"
        for number, (const, kind, name) in enumerate(parameters)
    ]
    return "\n".join([*lines, body])


@functools.cache
def _compiled(code):
    source = f"namespace kernel {{ {PRELUDE}" + "".join(
        f'extern "C" void run_{dtype}(void **arrays, long count) {{ typedef {c_type} T;'
        f"for (long i = 0; i < count; i++) {{ {code} }} }}"
        for dtype, c_type in (("float32", "float"), ("float64", "double"))
    )
    library = Path(tempfile.mkdtemp(dir=_folder.name), "kernel.so")
    command = ["g++", "-shared", "-fPIC", "-x", "c++", "-", "-o", library]
    subprocess.run(command, input=source + "}", text=True, check=True)
    return ctypes.CDLL(str(library))


def run_elementwise(inputs, outputs, body, arguments):
    kinds, count = [kind for kind, _ in declared(f"{inputs},{outputs}")], len(declared(inputs))
    if len(arguments) not in (count, len(kinds)):
        raise TypeError("wrong number of arguments")
    arrays = [np.asarray(argument) for argument in arguments]
    dtype = arrays[kinds.index("T")].dtype if "T" in kinds else np.dtype("float32")
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    arrays += [np.empty(shape, dtype) for _ in kinds[len(arrays) :]]
    if any(a.dtype != (dtype if k == "T" else k) for a, k in zip(arrays, kinds, strict=True)):
        raise TypeError("an argument's type is not the declared one")
    flat = [np.broadcast_to(array, shape).copy() for array in arrays]
    pointers = (ctypes.c_void_p * len(flat))(*(array.ctypes.data for array in flat))
    _compiled(entry(inputs, outputs, body))[f"run_{dtype}"](pointers, ctypes.c_long(flat[0].size))
    for array, result in zip(arrays[count:], flat[count:], strict=True):
        array[...] = result
    return tuple(arrays[count:])
