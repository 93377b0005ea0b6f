"""The true gradient of every value inside a forward pass, with no autograd and no answer key.

Nudge one value along a fixed random direction r, and the loss moves by <its true gradient, r>.
That number is its fingerprint. An array of the backward pass is that gradient if its own product
with r is the same number.
"""

import functools
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from minimtvc.backend import Array
from minimtvc.gradcheck.tracing import Function, Tap, running, with_forward_taps

STEP = 1e-7
TOLERANCE = 2e-5
MAX_VALUES = 3000  # each costs one forward pass


class Untraceable(Exception):
    """The code cannot be followed line by line, or that would take too long."""


class Mark(NamedTuple):
    """An array, reduced to its size and its product with the direction for that size."""

    size: int
    product: float


class Fingerprint(NamedTuple):
    product: float
    text: str  # the forward value
    line: int
    is_whole: bool  # False: the share of one of its uses


@functools.cache
def direction(size: int) -> Array:
    return np.random.default_rng(size).normal(size=size)


def is_real(value: Any) -> bool:
    return (
        isinstance(value, np.ndarray | np.floating) and value.dtype.kind == "f" and value.size > 0
    )


def mark(value: Array) -> Mark:
    return Mark(value.size, float(value.ravel() @ direction(value.size)))


def are_close(a: float, b: Any) -> Any:
    return abs(a - b) <= TOLERANCE * abs(a) + 1e-7


class Fingerprints:
    def __init__(
        self, functions: list[Function], loss: Callable[[], float], sizes: set[int]
    ) -> None:
        """loss: runs the forward pass. sizes: of the arrays that will be looked up."""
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
            nudged = np.array(value)
            part = _block(nudged, *block)
            part += STEP * direction(part.size).reshape(part.shape)
            return nudged

        with running(codes, record):
            base = loss()
        wanted = [
            (number, (k, count))
            for number, (tap, value) in enumerate(seen)
            for count in _block_counts(value, taps[tap], sizes)
            for k in range(count)
        ]
        if len(wanted) > MAX_VALUES:
            raise Untraceable
        by_value = defaultdict(list)
        with running(codes, nudge):
            for chosen, block in wanted:
                (tap, value), calls = seen[chosen], 0
                found, part = Fingerprint((loss() - base) / STEP, *taps[tap]), _block(value, *block)
                if block[1] > 1:
                    found = found._replace(text=f"block {block[0] + 1} of {found.text}")
                by_value[part.size, part.tobytes()].append(found)
        self.by_size: dict[int, list[Fingerprint]] = defaultdict(list)
        for (size, _), own in by_value.items():
            self.by_size[size] += [*own, *_sums_of_uses(own)]
        self.products = {n: np.array([f.product for f in own]) for n, own in self.by_size.items()}

    def find(self, mark: Mark) -> list[Fingerprint]:
        """The forward values of which this is the gradient, or one use's share of it."""
        if abs(mark.product) < 1e-5 or mark.size not in self.products:
            return []
        close = np.flatnonzero(are_close(mark.product, self.products[mark.size]))
        return [self.by_size[mark.size][k] for k in close]


def _block_counts(value: Array | None, tap: Tap, sizes: set[int]) -> list[int]:
    """1 for the whole value. A variable may also be several gates, side by side."""
    if value is None:
        return []
    is_variable = tap.is_whole and tap.text.isidentifier() and value.ndim == 2
    counts = [n for n in (3, 4) if is_variable and value.shape[-1] % n == 0]
    return [n for n in (1, *counts) if value.size // n in sizes]


def _block(value: Array, k: int, count: int) -> Array:
    return value if count == 1 else np.split(value, count, axis=-1)[k]


def _sums_of_uses(taps: list[Fingerprint]) -> list[Fingerprint]:
    """One value's gradient from all its uses, and from all but one, which is what a carry holds."""
    uses = [own for own in taps if not own.is_whole]
    if len(uses) < 2:
        return []
    # A value that is kept in a list or an array has no one tap that all its uses come through.
    total = uses[0]._replace(product=sum(use.product for use in uses), is_whole=True)
    wholes = [total, *(own for own in taps if own.is_whole)]
    return [total] + [
        use._replace(product=whole.product - use.product)
        for whole in wholes[:3]
        for use in uses[:6]
    ]
