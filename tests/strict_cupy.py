"""A stand-in for CuPy that computes with NumPy and refuses all that CuPy refuses.

It offers only the names listed here. test_gpu.py checks the lists against the real module.
`tally` counts what a GPU would pay for: calls that compute, uploads, and waits.
"""

import operator
from collections import Counter
from functools import partial
from types import ModuleType, SimpleNamespace

import numpy as np
from cuda_on_cpu import cuda, do, refuse_while_recording
from kernels_on_cpu import run_elementwise

FUNCTIONS = ["concatenate", "exp", "log", "ones", "sqrt", "stack", "tanh", "where", "zeros"]
FUNCTIONS += ["arange", "empty", "full_like", "ones_like", "zeros_like"]
METHODS = ["all", "astype", "copy", "fill", "max", "mean", "ravel", "reshape", "sum", "swapaxes"]
ATTRIBUTES = ["T", "dtype", "ndim", "real", "shape", "size", "strides"]
GENERATOR_METHODS = ["random"]
ON_ARRAYS = {"exp", "log", "sqrt", "tanh", "where"}  # these take no list
KEYWORDS = {"axis", "dtype", "keepdims"}

tally = Counter()


def _computed(function, *arguments, source=None):
    """Count a call, unless the result is a mere view of `source`."""
    result = function(*arguments)
    if result is None:
        return _in_place(function, *arguments, is_done=True)
    result = np.asarray(result)
    if not (isinstance(source, np.ndarray) and np.may_share_memory(result, source)):
        _in_place(lambda: np.copyto(result, function(*arguments)), is_done=True)
    return ndarray(result)


def _in_place(function, *arguments, is_done=False):
    tally["calls"] += 1
    do(lambda: function(*arguments), is_done)


def _count_transfer(kind, happens=True):
    if happens:
        refuse_while_recording(kind)
        tally[kind] += 1


def _waited(result):
    _count_transfer("waits")
    return result


def _unwrap(value):
    if isinstance(value, ndarray):
        return value._host
    if isinstance(value, np.ndarray):
        raise TypeError("a host array was mixed with device arrays")
    return type(value)(map(_unwrap, value)) if isinstance(value, list | tuple) else value


def _operand(value):
    if isinstance(value, list | tuple):
        raise TypeError("a list was mixed with device arrays")
    return _unwrap(value)


def _wrap(value):
    # A reduction gives a 0-d device array, never a scalar.
    return ndarray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def _index(key):
    """Indices alone may come from the host."""
    if isinstance(key, tuple):
        return tuple(map(_index, key))
    _count_transfer("uploads", isinstance(key, np.ndarray | list))
    _count_transfer("waits", getattr(key, "dtype", None) == np.bool_)  # for the result's size
    return key._host if isinstance(key, ndarray) else key


def _on_device(function):
    def call(*arguments, **keywords):
        if function.__name__ in ON_ARRAYS:
            _ = [_operand(argument) for argument in arguments]
        if function is np.concatenate and len(arguments[0]) > 8:
            _count_transfer("uploads")  # a table of pointers
        if unknown := set(keywords) - KEYWORDS:
            raise TypeError(f"the stand-in does not know the keyword {unknown}")
        source = getattr(function, "__self__", None)
        return _computed(partial(function, **keywords), *_unwrap(arguments), source=source)

    return call


def _like(result, *operands):
    """Operators and mere views keep a subclass. Functions, other methods and indexing do not."""
    kinds = [type(a) for a in operands if isinstance(a, ndarray) and type(a) is not ndarray]
    return kinds[0](result._host) if kinds and isinstance(result, ndarray) else result


class ndarray:
    __array_ufunc__ = None  # NumPy hands mixed arithmetic over to the methods below

    def __init__(self, host):
        self._host = host

    def __array__(self, *_, **__):
        raise TypeError("implicit conversion to a NumPy array")

    def __array_function__(self, *_):
        raise TypeError("a NumPy function was called on a device array")

    def __getattr__(self, name):
        if name in ATTRIBUTES:
            return _like(_wrap(getattr(self._host, name)), self)
        raise AttributeError(name)

    def view(self, *, type):
        return type(self._host)

    def __deepcopy__(self, _memo):
        return ndarray(self._host.copy())

    def get(self):
        return _waited(self._host.copy())

    def set(self, host):
        assert (host.shape, host.dtype) == (self.shape, self.dtype)
        _count_transfer("uploads")
        self._host[...] = host

    @property
    def data(self):
        return SimpleNamespace(ptr=self._host.ctypes.data)

    def __len__(self):
        return len(self._host)

    def __iter__(self):
        return (self[row] for row in range(len(self)))

    def __float__(self):
        return _waited(float(self._host))

    def __bool__(self):
        return _waited(bool(self._host))

    def __invert__(self):
        return _like(_computed(operator.invert, self._host), self)

    def __neg__(self):
        return _like(_computed(operator.neg, self._host), self)

    def __getitem__(self, key):
        return _computed(operator.getitem, self._host, _index(key), source=self._host)

    def __setitem__(self, key, value):
        _in_place(operator.setitem, self._host, _index(key), _operand(value))


def _add_operator(name):
    plain, in_place = getattr(operator, name), getattr(operator, f"i{name}", None)

    def update(self, other):
        _in_place(in_place, self._host, _operand(other))
        return self

    setattr(
        ndarray, f"__{name}__", lambda a, b: _like(_computed(plain, a._host, _operand(b)), a, b)
    )
    if in_place:
        setattr(
            ndarray, f"__r{name}__", lambda a, b: _like(_computed(plain, _operand(b), a._host), a)
        )
        setattr(ndarray, f"__i{name}__", update)


def _add_method(name):
    def method(self, *arguments, **keywords):
        result = _on_device(getattr(self._host, name))(*arguments, **keywords)
        return _like(result, self) if name == "swapaxes" else result

    setattr(ndarray, name, method)


def _matmul(a, b):
    refuse_while_recording("CuPy's own product")
    return _computed(operator.matmul, a._host, _operand(b))


for _name in (
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "ge",
    "gt",
    "le",
    "lt",
    "eq",
    "ne",
):
    _add_operator(_name)
for _name in METHODS:
    _add_method(_name)
ndarray.__matmul__ = _matmul


def _asarray(value, dtype=None):
    if isinstance(value, ndarray):
        return _computed(np.asarray, value._host, dtype, source=value._host)
    _count_transfer("uploads")
    return ndarray(np.array(value, dtype))


def _add_at(array, ids, values):
    _in_place(np.add.at, _unwrap(array), _index(ids), _operand(values))


def _elementwise_kernel(inputs, outputs, body, _name):
    def launch(*arguments):
        arguments = tuple(map(_operand, arguments))
        results = run_elementwise(inputs, outputs, body, arguments)
        again = (*arguments[: len(inputs.split(","))], *results)
        _in_place(run_elementwise, inputs, outputs, body, again, is_done=True)
        results = tuple(map(_wrap, results))
        return results if len(results) > 1 else results[0]

    return launch


def _reduction_kernel(inputs, output, term, combine, finish, identity, _name):
    assert (output, combine, finish, identity) == ("T total", "a + b", "total = a", "0")

    def launch(*arguments, **keywords):
        terms = partial(run_elementwise, inputs, output, f"total = {term};", _unwrap(arguments))
        return _computed(lambda: terms()[0].sum(**keywords))

    return launch


def _default_rng(seed):
    # Its stream differs from CuPy's, so no test may compare masks across devices.
    host = np.random.default_rng(seed)
    tally["generators"] += 1
    return SimpleNamespace(**{name: _on_device(getattr(host, name)) for name in GENERATOR_METHODS})


module = ModuleType("cupy")
vars(module).update({name: _on_device(getattr(np, name)) for name in FUNCTIONS})
vars(module).update(
    ndarray=ndarray,
    asarray=_asarray,
    cuda=cuda,
    get_default_memory_pool=lambda: cuda.MemoryPool(None),
    add=SimpleNamespace(at=_add_at),
    ElementwiseKernel=_elementwise_kernel,
    ReductionKernel=_reduction_kernel,
    random=SimpleNamespace(default_rng=_default_rng),
)
