"""A stand-in for CuPy that computes with NumPy and refuses all that CuPy refuses.

It offers only the names listed here. test_gpu.py checks the lists against the real module.
"""

import operator
from types import ModuleType, SimpleNamespace

import numpy as np

FUNCTIONS = ["concatenate", "exp", "log", "ones", "sqrt", "stack", "tanh", "where", "zeros"]
FUNCTIONS += ["zeros_like"]
METHODS = ["astype", "copy", "fill", "max", "ravel", "reshape", "sum", "swapaxes"]
ATTRIBUTES = ["T", "dtype", "ndim", "real", "shape", "size"]
GENERATOR_METHODS = ["random"]
KEYWORDS = {"axis", "dtype", "keepdims"}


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
    return key._host if isinstance(key, ndarray) else key


def _on_device(function):
    def call(*arguments, **keywords):
        if unknown := set(keywords) - KEYWORDS:
            raise TypeError(f"the stand-in does not know the keyword {unknown}")
        return _wrap(function(*_unwrap(arguments), **keywords))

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
        return self._host.copy()

    def __len__(self):
        return len(self._host)

    def __iter__(self):
        return map(_wrap, self._host)

    def __float__(self):
        return float(self._host)

    def __bool__(self):
        return bool(self._host)

    def __neg__(self):
        return _wrap(-self._host)

    def __getitem__(self, key):
        return _wrap(self._host[_index(key)])

    def __setitem__(self, key, value):
        self._host[_index(key)] = _operand(value)


def _add_operator(name):
    plain, in_place = getattr(operator, name), getattr(operator, f"i{name}", None)

    def update(self, other):
        in_place(self._host, _operand(other))
        return self

    setattr(ndarray, f"__{name}__", lambda a, b: _wrap(plain(a._host, _operand(b))))
    if in_place:
        setattr(ndarray, f"__r{name}__", lambda a, b: _wrap(plain(_operand(b), a._host)))
        setattr(ndarray, f"__i{name}__", update)


for _name in ("add", "sub", "mul", "truediv", "pow", "matmul", "ge", "gt", "le", "lt"):
    _add_operator(_name)


def _asarray(value, dtype=None):
    is_here = isinstance(value, ndarray)
    return ndarray(np.asarray(value._host, dtype) if is_here else np.array(value, dtype))


def _default_rng(seed):
    # Its stream differs from CuPy's, so no test may compare masks across devices.
    host = np.random.default_rng(seed)
    return SimpleNamespace(**{name: _on_device(getattr(host, name)) for name in GENERATOR_METHODS})


module = ModuleType("cupy")
vars(module).update({name: _on_device(getattr(np, name)) for name in FUNCTIONS})
vars(module).update(
    ndarray=ndarray,
    asarray=_asarray,
    add=SimpleNamespace(at=lambda a, ids, b: np.add.at(_unwrap(a), _index(ids), _operand(b))),
    random=SimpleNamespace(default_rng=_default_rng),
)
