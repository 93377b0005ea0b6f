"""A weight that is used several times gets the sum of the gradients of all its uses.

We call the gradient from one use that use's share.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from minimtvc.backend import Array, join_rows
from minimtvc.layers.parameter import Parameter


class Outer(NamedTuple):
    """The share `d_y.T @ x` of a matrix used as y = W x, not yet multiplied out."""

    d_y: Array  # (B, out)
    x: Array  # (B, in)


Share: TypeAlias = Array | Outer


def sum_shares(shares: Sequence[Share]) -> Array:
    """Add up one weight's shares."""
    terms = [share for share in shares if not isinstance(share, Outer)]
    if outers := [share for share in shares if isinstance(share, Outer)]:
        # sum_t d_y[t].T @ x[t] = (all d_y stacked).T @ (all x stacked), and one large
        # product is several times faster than T small ones.
        d_y, x = join_rows([own.d_y for own in outers]), join_rows([own.x for own in outers])
        terms.append(d_y.T @ x)
    return sum(terms[1:], start=terms[0])


class Shares(dict[Parameter, Share]):
    """One step's share for each weight. Two shares of one weight always add."""

    def __init__(self, *pairs: tuple[Parameter, Share]) -> None:
        for weight, share in pairs:
            self[weight] = sum_shares([self[weight], share]) if weight in self else share

    def __add__(self, other: Mapping[Parameter, Share]) -> "Shares":
        return Shares(*self.items(), *other.items())

    # A dict's | would keep only one of two shares, so it adds as well.
    __radd__ = __or__ = __ror__ = __add__  # type: ignore[assignment]


def add_shares(steps: Iterable[Mapping[Parameter, Share]]) -> None:
    """Add every step's shares into the gradients of the weights that the steps used."""
    by_weight = defaultdict(list)
    for shares in steps:
        for weight, share in shares.items():
            by_weight[weight].append(share)
    for weight, own in by_weight.items():
        weight.grad += sum_shares(own)
