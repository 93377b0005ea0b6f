"""Backward passes as people write them, turned into one forward and one backward function."""

import copy
import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from minimtvc.errors import InputError
from minimtvc.trees import is_float, leaves

GRADIENT = re.compile(r"^(grad(ient)?s?_?|d_?)|_?grad(ient)?s?$")
Pair = tuple[Callable[..., Any], Callable[[Any, Any], Any], dict[str, Any]]


def as_pair(first: Any, second: Any, inputs: Any) -> Pair:
    """From (forward, backward, inputs), (loss_and_gradients, inputs) or (layer, inputs)."""
    if callable(second):
        return first, second, _named(first, inputs)
    inputs = second if inputs is None else inputs
    if hasattr(first, "forward") and hasattr(first, "backward"):
        return _of_an_object(first, _named(first.forward, inputs))
    return _of_one_function(first, _named(first, inputs))


def _named(function: Any, inputs: Any) -> dict[str, Any]:
    if isinstance(inputs, Mapping):
        return dict(inputs)
    values = inputs if isinstance(inputs, tuple | list) else [inputs]
    names = list(inspect.signature(function).parameters)
    if inputs is None or len(values) > len(names):
        raise InputError('inputs must be a dict of named arrays, such as {"x": x, "W": W}.')
    return dict(zip(names, values, strict=False))


def _of_one_function(function: Any, inputs: dict[str, Any]) -> Pair:
    """An input that is not one of its arguments is an array that it reads from outside."""
    arguments = inspect.signature(function).parameters
    takes_all = any(argument.kind is argument.VAR_KEYWORD for argument in arguments.values())
    outside = leaves({n: x for n, x in inputs.items() if n not in arguments and not takes_all})

    def forward(**given: Any) -> tuple[Any, Any]:
        before = {path: np.array(array) for path, array in outside.items()}
        try:
            for path, array in outside.items():
                array[...] = leaves(given)[path]
            loss, *rest = function(
                **{n: x for n, x in given.items() if takes_all or n in arguments}
            )
            return loss, copy.deepcopy(rest[0] if len(rest) == 1 else tuple(rest))
        finally:
            for path, array in outside.items():
                array[...] = before[path]

    return forward, lambda _d_loss, gradients: gradients, inputs


def _of_an_object(layer: Any, inputs: dict[str, Any]) -> Pair:
    """Its weights are the arrays that it holds, and for which its backward leaves a gradient."""
    required = [
        p for p in inspect.signature(layer.backward).parameters.values() if p.default is p.empty
    ]

    def forward(**given: Any) -> tuple[Any, Any]:
        fresh = copy.deepcopy(layer)
        for path, (holder, key) in dict(_held(fresh)).items():
            holder[key] = given.get(path, holder[key])
        result = fresh.forward(**{name: given[name] for name in inputs})
        output, cache = result if len(required) == 2 else (result, None)
        return output, (fresh, cache)

    def backward(d_output: Any, state: Any) -> Any:
        fresh, cache = state
        returned = fresh.backward(*(d_output, cache)[: len(required)])
        floats = [
            name for name, value in leaves(inputs).items() if is_float(value) and np.ndim(value)
        ]
        found = by_name(returned, {name: leaves(inputs)[name] for name in floats} | weights)
        held = {path: holder[key] for path, (holder, key) in _held(fresh)}
        kept = {
            _bare(path): array
            for path, array in held.items()
            if path not in weights and _bare(path) != _plain(path)
        }
        return {path: kept[_plain(path)] for path in weights if _plain(path) in kept} | found

    weights = {
        path: holder[key] for path, (holder, key) in _held(layer) if _bare(path) == _plain(path)
    }
    output, state = forward(**copy.deepcopy(inputs))
    try:
        given = backward(copy.deepcopy(output), state)
        weights = {path: array for path, array in weights.items() if path in given}
    except InputError:
        raise
    except Exception:  # the check will meet it again, and say where it is
        weights = {} if any(map(is_float, leaves(inputs).values())) else weights
    return forward, backward, inputs | weights


def _held(thing: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, tuple[Any, Any]]]:
    """Each float array within an object, by its path, as (dict or list, key)."""
    holder = thing if isinstance(thing, dict | list) else getattr(thing, "__dict__", {})
    for key in range(len(holder)) if isinstance(holder, list) else list(holder):
        if isinstance(holder[key], np.ndarray) and is_float(holder[key]):
            yield f"{path}{key}", (holder, key)
        elif depth < 6 and not inspect.isroutine(holder[key]) and not inspect.ismodule(holder[key]):
            yield from _held(holder[key], f"{path}{key}.", depth + 1)


def _plain(path: str) -> str:
    """`params.W`, `W.data` and `W` are one name."""
    return ".".join(
        p
        for p in path.split(".")
        if not re.fullmatch("param(eter)?s?|weights|data|value", p) or p == path
    )


def _bare(path: str) -> str:
    """`grads.W`, `W.grad`, `dW` and `grad_W` all become `W`."""
    *folders, last = path.split(".")
    kept = [part for part in folders if not re.fullmatch("grad(ient)?s?", part)]
    last = (
        GRADIENT.sub("", last)
        if last != "data" and (kept == folders or last.startswith("d"))
        else last
    )
    return _plain(".".join(filter(None, [*kept, last])))


def by_name(returned: Any, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Gradients under their inputs' names, from a dict with any usual keys, or else in order."""
    found = {path: leaf for path, leaf in leaves(returned).items() if leaf is not None}
    named, unplaced = {path: found[path] for path in found if path in inputs}, []
    for path in (path for path in found if path not in inputs):
        steps = path.split(".")
        tails = (".".join(steps[k:]) for k in range(len(steps)))
        spellings = [
            s
            for tail in tails
            for s in (tail, _bare(tail), GRADIENT.sub("", tail))
            if not s[:1].isdigit()
        ]
        matches = (
            [name for name in inputs if f".{name}".endswith(f".{s}")] for s in spellings if s
        )
        if name := next((names[0] for names in matches if len(names) == 1), None):
            named.setdefault(name, found[path])
        elif not isinstance(returned, Mapping):
            unplaced.append(found[path])
    return named | _in_order(unplaced, {n: x for n, x in inputs.items() if n not in named})


def _in_order(gradients: Sequence[Any], inputs: dict[str, Any]) -> dict[str, Any]:
    """Each goes to the first free input of its shape. With one for each input, the rest follow."""
    free, placed, rest = dict(inputs), {}, []
    for gradient in gradients:
        if name := next((n for n, x in free.items() if np.shape(x) == np.shape(gradient)), None):
            placed[name] = gradient
            del free[name]
        else:
            rest.append(gradient)
    if len(rest) == len(free):
        placed |= dict(zip(free, rest, strict=True))
    return placed
