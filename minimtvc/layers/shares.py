"""A weight that is used several times gets the sum of the gradients of all its uses.

We call the gradient from one use that use's share.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

from minimtvc.backend import Array, join_rows
from minimtvc.layers.parameter import Parameter


@dataclass(frozen=True)
class Outer:
    """The share `d_y.T @ x` of a matrix used as y = W x, not yet multiplied out."""

    d_y: Array  # (B, out)
    x: Array  # (B, in)

    def __add__(self, other: Any) -> Array:
        return sum_shares([self, other])

    __radd__ = __add__
    __array_ufunc__ = None  # so that `array + outer` comes here too


Share: TypeAlias = Array | Outer


def sum_shares(shares: Sequence[Share]) -> Array:
    """Add up one weight's shares."""
    terms = [share for share in shares if not isinstance(share, Outer)]
    if outers := [share for share in shares if isinstance(share, Outer)]:
        # sum_t d_y[t].T @ x[t] = (all d_y stacked).T @ (all x stacked), and one large
        # product is several times faster than T small ones.
        d_ys, xs = [outer.d_y for outer in outers], [outer.x for outer in outers]
        terms.append(join_rows(d_ys).T @ join_rows(xs))
    return sum(terms[1:], start=terms[0])


class Shares(dict[Parameter, Share]):
    """One step's share for each weight. Where a dict would keep only one of two, this adds them."""

    def __init__(self, *shares: tuple[Parameter, Share] | Mapping[Parameter, Share]) -> None:
        for more in shares:
            self.update(more if isinstance(more, Mapping) else [more])

    def update(self, more: Any) -> None:
        for weight, share in more.items() if isinstance(more, Mapping) else more:
            self[weight] = self[weight] + share if weight in self else share

    def copy(self) -> "Shares":
        return Shares(self)

    def __add__(self, other: Mapping[Parameter, Share]) -> "Shares":
        return Shares(self, other)

    def __ior__(self, other: Any) -> Self:  # type: ignore[override, misc]
        self.update(other)
        return self

    __radd__ = __or__ = __ror__ = __add__  # type: ignore[assignment]


def add_shares(steps: Iterable[Mapping[Parameter, Share]]) -> None:
    """Add every step's shares into the gradients of the weights that the steps used."""
    by_weight = defaultdict(list)
    for step in steps:
        for weight, share in step.items():
            by_weight[weight].append(share)
    for weight, shares in by_weight.items():
        weight.grad += sum_shares(shares)
