"""A stand-in for CuPy that computes with NumPy and refuses all that CuPy refuses.

It offers only the names listed here. test_gpu.py checks the lists against the real module.
`tally` counts what a GPU would pay for: calls that compute, uploads, and waits.
"""

import operator
from collections import Counter
from types import ModuleType, SimpleNamespace

import numpy as np
from kernels_on_cpu import run_elementwise

FUNCTIONS = ["concatenate", "exp", "log", "ones", "sqrt", "stack", "tanh", "where", "zeros"]
FUNCTIONS += ["arange", "empty", "full_like", "zeros_like"]
METHODS = ["all", "astype", "copy", "fill", "max", "mean", "ravel", "reshape", "sum", "swapaxes"]
ATTRIBUTES = ["T", "dtype", "ndim", "real", "shape", "size"]
GENERATOR_METHODS = ["random"]
ON_ARRAYS = {"exp", "log", "sqrt", "tanh", "where"}  # these take no list
KEYWORDS = {"axis", "dtype", "keepdims"}

tally = Counter()


shapes = []  # of each call's result, in order


def _computed(result, *sources):
    """Count a call, unless the result is a mere view."""
    arrays = [source for source in sources if isinstance(source, np.ndarray)]
    tally["calls"] += not any(result is a or np.may_share_memory(result, a) for a in arrays)
    shapes.append(np.shape(result))
    return _wrap(result)


def _waited(result):
    tally["waits"] += 1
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
    tally["uploads"] += isinstance(key, np.ndarray | list)
    tally["waits"] += getattr(key, "dtype", None) == np.bool_  # the result's size must be fetched
    return key._host if isinstance(key, ndarray) else key


def _on_device(function):
    def call(*arguments, **keywords):
        if function.__name__ in ON_ARRAYS:
            _ = [_operand(argument) for argument in arguments]
        if function is np.concatenate and len(arguments[0]) > 8:
            tally["uploads"] += 1  # a table of pointers
        if unknown := set(keywords) - KEYWORDS:
            raise TypeError(f"the stand-in does not know the keyword {unknown}")
        return _computed(
            function(*_unwrap(arguments), **keywords), getattr(function, "__self__", None)
        )

    return call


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
            return _wrap(getattr(self._host, name))
        if name in METHODS:
            return _on_device(getattr(self._host, name))
        raise AttributeError(name)

    def get(self):
        return _waited(self._host.copy())

    def __len__(self):
        return len(self._host)

    def __iter__(self):
        return map(_wrap, self._host)

    def __float__(self):
        return _waited(float(self._host))

    def __bool__(self):
        return _waited(bool(self._host))

    def __invert__(self):
        return _computed(~self._host)

    def __neg__(self):
        return _computed(-self._host)

    def __getitem__(self, key):
        return _computed(self._host[_index(key)], self._host)

    def __setitem__(self, key, value):
        tally["calls"] += 1
        self._host[_index(key)] = _operand(value)


def _add_operator(name):
    plain, in_place = getattr(operator, name), getattr(operator, f"i{name}", None)

    def update(self, other):
        tally["calls"] += 1
        in_place(self._host, _operand(other))
        return self

    setattr(ndarray, f"__{name}__", lambda a, b: _computed(plain(a._host, _operand(b))))
    if in_place:
        setattr(ndarray, f"__r{name}__", lambda a, b: _computed(plain(_operand(b), a._host)))
        setattr(ndarray, f"__i{name}__", update)


for _name in ("add", "sub", "mul", "truediv", "pow", "matmul", "ge", "gt", "le", "lt", "eq", "ne"):
    _add_operator(_name)


def _asarray(value, dtype=None):
    is_here = isinstance(value, ndarray)
    tally["uploads"] += not is_here
    return ndarray(np.asarray(value._host, dtype) if is_here else np.array(value, dtype))


def _add_at(array, ids, values):
    _computed(np.add.at(_unwrap(array), _index(ids), _operand(values)))


def _elementwise_kernel(inputs, outputs, body, _name):
    def launch(*arguments):
        tally["calls"] += 1
        results = run_elementwise(inputs, outputs, body, tuple(map(_operand, arguments)))
        shapes.append(results[0].shape)
        results = tuple(map(_wrap, results))
        return results if len(results) > 1 else results[0]

    return launch


def _reduction_kernel(inputs, output, term, combine, finish, identity, _name):
    assert (output, combine, finish, identity) == ("T total", "a + b", "total = a", "0")

    def launch(*arguments, **keywords):
        (terms,) = run_elementwise(inputs, output, f"total = {term};", _unwrap(arguments))
        return _computed(terms.sum(**keywords))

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
    add=SimpleNamespace(at=_add_at),
    ElementwiseKernel=_elementwise_kernel,
    ReductionKernel=_reduction_kernel,
    random=SimpleNamespace(default_rng=_default_rng),
)
