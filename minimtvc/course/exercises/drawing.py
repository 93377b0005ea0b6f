"""Random inputs for the exercises."""

from typing import Any

import numpy as np

from minimtvc.backend import Array, Indices
from minimtvc.gradcheck.catalogue import INIT_RANGE


def sizes(generator: np.random.Generator, count: int) -> list[int]:
    """Small sizes, all different, so that an axis mistaken for another cannot pass."""
    return [int(size) for size in 2 + generator.permutation(max(count, 4))[:count]]


def arrays(generator: np.random.Generator, **shapes: Any) -> dict[str, Array]:
    return {
        name: generator.uniform(-INIT_RANGE, INIT_RANGE, shape) for name, shape in shapes.items()
    }


def ragged(generator: np.random.Generator, steps: int, count: int) -> Indices:
    """Lengths in no order, with one that fills the steps and one that does not."""
    others = generator.integers(1, steps + 1, count - 2)
    return generator.permutation([steps, int(generator.integers(1, steps)), *others])
