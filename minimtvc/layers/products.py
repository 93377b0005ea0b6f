"""W x for a batch of rows x. Read `times(W, x)` as `x @ W.T`: the rest is only faster."""

import numpy as np

from minimtvc.backend import Array, array_module

SLAB, FEW_ROWS = 1024, 32


def times(W: Array, x: Array) -> Array:
    """W: (out, in). x: (N, in). Returns (N, out)."""
    if len(W) % SLAB or x.ndim != 2 or len(x) > FEW_ROWS or array_module(W) is not np:
        return x @ W.T
    # In a time loop few rows meet a large W, and BLAS spends much of its time copying W into
    # the order that it likes. It copies faster with W on the left, a slab at a time.
    slabs = W.reshape(-1, SLAB, W.shape[1])
    return (slabs @ x.T).reshape(len(W), len(x)).T.copy()
