"""The true gradient of every value inside a forward pass, with no autograd and no answer key.

Nudge one value along a fixed random direction r, and the loss moves by <its true gradient, r>.
That number is its fingerprint. An array of the backward pass is that gradient if its own product
with r is the same number.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from minimtvc.backend import Array
from minimtvc.debugger.tracing import Function, Tap, running, with_forward_taps

STEP = 1e-7
TOLERANCE = 2e-5
WORK = 3_000_000  # in values. Each fingerprint costs one forward pass


class Mark(NamedTuple):
    """An array, reduced to its shape and its product with the direction for its size."""

    shape: tuple[int, ...]
    product: float

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Fingerprint(NamedTuple):
    product: float
    text: str  # the forward value
    line: int
    function: Function
    is_whole: bool  # False: the share of one of its uses


@functools.cache
def direction(size: int) -> Array:
    return np.random.default_rng(size).normal(size=size)


def is_real(value: Any) -> bool:
    return (
        isinstance(value, np.ndarray | np.floating) and value.dtype.kind == "f" and value.size > 0
    )


def mark(value: Array) -> Mark:
    product = np.asarray(value).ravel() @ direction(value.size)  # an np.matrix stays 2-D otherwise
    return Mark(value.shape, float(np.nan_to_num(product, nan=1e99)))


def are_close(a: float, b: Any) -> Any:
    return abs(a - b) <= TOLERANCE * abs(a) + 1e-7


class Fingerprints:
    def __init__(
        self,
        functions: list[Function],
        loss: Callable[[], float],
        sizes: set[int],
        idle: set[tuple[Function, int]],
    ) -> None:
        """loss: runs the forward pass. sizes: of the arrays that will be looked up.

        idle: the lines that the output does not depend on.
        """
        codes, taps = with_forward_taps(functions)
        seen: list[tuple[int, Array]] = []
        calls = chosen = 0

        block = (0, 1)  # which of how many equal blocks of the last axis is nudged

        def record(tap: int, value: Any) -> Any:
            seen.append((tap, value.copy() if is_real(value) else None))
            return value

        def nudge(_tap: int, value: Any) -> Any:
            nonlocal calls
            calls += 1
            if calls - 1 != chosen:
                return value
            nudged = np.array(value, subok=True)
            part = _block(nudged, *block)
            part += STEP * direction(part.size).reshape(part.shape)
            return nudged

        with running(codes, record):
            base = loss()
        used = {
            number: (tap, value)
            for number, (tap, value) in enumerate(seen)
            if value is not None and (taps[tap].function, taps[tap].line) not in idle
        }
        self.values = {(taps[tap], mark(x)) for tap, x in used.values()}
        wanted = [
            (number, (k, count))
            for number, (tap, value) in used.items()
            for count in _block_counts(value, taps[tap], sizes)
            for k in range(count)
        ]
        wanted = wanted[-(WORK // (len(seen) + 100)) :]  # the backward pass meets these first
        by_value = defaultdict(list)
        with running(codes, nudge):
            for chosen, block in wanted:
                (tap, value), calls = seen[chosen], 0
                try:
                    found = Fingerprint((loss() - base) / STEP, *taps[tap])
                except ValueError:  # as for probabilities that no longer sum to 1
                    continue
                part = _block(value, *block)
                if block[1] > 1:
                    found = found._replace(text=f"block {block[0] + 1} of {found.text}")
                by_value[_squeezed(part.shape), part.tobytes()].append(found)
        self.by_shape: dict[tuple[int, ...], list[Fingerprint]] = defaultdict(list)
        for (shape, _), found_there in by_value.items():
            self.by_shape[shape] += [*found_there, *_sums_of_uses(found_there)]
        self.products = {s: np.array([f.product for f in fs]) for s, fs in self.by_shape.items()}

    def find(self, mark: Mark) -> list[Fingerprint]:
        """The forward values of which this is the gradient, or one use's share of it."""
        if abs(mark.product) < 1e-5 or (shape := _squeezed(mark.shape)) not in self.products:
            return []
        close = np.flatnonzero(are_close(mark.product, self.products[shape]))
        return [self.by_shape[shape][k] for k in close]

    def has(self, name: str, like: Mark) -> bool:
        return any(found.text == name for found in self.by_shape[_squeezed(like.shape)])


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(length for length in shape if length != 1)


def _block_counts(value: Array, tap: Tap, sizes: set[int]) -> list[int]:
    """1 for the whole value. A variable may also be several gates, side by side."""
    is_variable = tap.is_whole and tap.text.isidentifier() and value.ndim == 2
    counts = [n for n in (3, 4) if is_variable and value.shape[-1] % n == 0]
    return [n for n in (1, *counts) if value.size // n in sizes]


def _block(value: Array, k: int, count: int) -> Array:
    return value if count == 1 else np.split(value, count, axis=-1)[k]


def _sums_of_uses(taps: list[Fingerprint]) -> list[Fingerprint]:
    """One value's gradient from all its uses, and from all but one, which is what a carry holds."""
    uses = [tap for tap in taps if not tap.is_whole]
    if len(uses) < 2:
        return []
    # A value that is kept in a list or an array has no one tap that all its uses come through.
    total = uses[0]._replace(product=sum(use.product for use in uses), is_whole=True)
    wholes = [total, *(tap for tap in taps if tap.is_whole)]
    return [total] + [
        use._replace(product=whole.product - use.product)
        for whole in wholes[:3]
        for use in uses[:6]
    ]
