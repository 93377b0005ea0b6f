"""Sharing a weight across time steps means adding each step's share of its gradient."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from minimtvc.backend import Array, array_module
from minimtvc.layers.parameter import Parameter


class Outer(NamedTuple):
    """The share `d_y.T @ x` of a matrix used as y = W x, not yet multiplied out."""

    d_y: Array  # (B, out)
    x: Array  # (B, in)


Shares: TypeAlias = dict[Parameter, Array | Outer]


def sum_shares(shares: Sequence[Array | Outer]) -> Array:
    """Add up one weight's shares."""
    if not isinstance(shares[0], Outer):
        return sum(shares)
    # sum_t d_y[t].T @ x[t] = (all d_y stacked).T @ (all x stacked), and one large
    # product is several times faster than T small ones.
    xp = array_module(shares[0].x)
    d_y = xp.concatenate([share.d_y for share in shares])
    x = xp.concatenate([share.x for share in shares])
    return d_y.T @ x


def add_shares(steps: Sequence[Shares]) -> None:
    """Add every step's shares into the gradients of the weights that the steps used."""
    for parameter in steps[0]:
        parameter.grad += sum_shares([shares[parameter] for shares in steps])
