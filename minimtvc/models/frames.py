"""Where frame features enter the model: they are centred and scaled, and then embedded."""

from collections.abc import Iterable
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from minimtvc.backend import Array, array_module
from minimtvc.errors import InputError
from minimtvc.layers import Init, Linear
from minimtvc.layers.linear import LinearCache
from minimtvc.layers.parameter import HeldArray

# The standard deviation that features are given. The paper's own features have 0.38, so its
# learning rates and initial weights suit any that are scaled to about that.
SPREAD = 1 / 3
# The embedding sums over a frame's features, so a few of them would be too faint to learn from.
# Fewer than this many are scaled up, until the frame is as long a vector as one that has this many.
FEW_FEATURES = 512


class FrameStatistics(NamedTuple):
    """What turns a frame into (frame - mean) / scale.

    An image network's features have a large part in common. Left in, it drives the LSTM's
    gates to 0 or 1 for every clip alike, and then no gradient teaches it to tell clips apart.
    """

    mean: HeldArray  # (F,)
    scale: HeldArray  # (F,)

    @classmethod
    def of(cls, clips: Iterable[Array]) -> Self:
        """Measure the frames of the training clips, each (frames, F)."""
        count, mean, squares = 0, 0.0, 0.0  # squares: the sum of squared distances from the mean
        for clip in clips:  # one at a time, since they may not all fit in memory
            n, shift = len(clip), clip.mean(axis=0, dtype=float) - mean
            squares += n * clip.var(axis=0, dtype=float) + shift**2 * n * count / (n + count)
            count += n
            mean += shift * n / count
        spread = np.sqrt(np.mean(squares) / count)
        # All features get one scale, so that one which is nearly always 0 is not blown up.
        wanted = SPREAD * np.sqrt(max(1, FEW_FEATURES / np.size(mean)))
        scale = spread / wanted if spread > 1e-9 * np.abs(mean).max() else 1
        return cls(
            HeldArray(np.float32(mean)),
            HeldArray(np.full_like(mean, scale, np.float32)),
        )

    def apply(self, frames: Array) -> Array:
        return (frames - self.mean.value) / self.scale.value


def _unit(vectors: Array) -> Array:
    squares = (vectors * vectors).sum(axis=-1, keepdims=True)
    return vectors / array_module(vectors).sqrt(squares + 1e-12)


class JointSpace(NamedTuple):
    """Takes CLIP's features to the space that its pictures share with its sentences.

    Only a direction has a meaning there, so a frame becomes its direction from the mean frame.
    """

    projection: HeldArray  # (F, J)
    mean: HeldArray  # (J,)

    @classmethod
    def of(cls, clips: Iterable[Array], projection: Array) -> Self:
        mean, _ = FrameStatistics.of(_unit(clip @ projection) for clip in clips)
        return cls(HeldArray(projection), mean)

    def apply(self, frames: Array) -> Array:
        return Directions().apply(_unit(frames @ self.projection.value) - self.mean.value)


class Directions:
    """For frames that are in the joint space already. It gives them the usual spread."""

    def apply(self, frames: Array) -> Array:
        return _unit(frames) * (SPREAD * frames.shape[-1] ** 0.5)


Standardizer: TypeAlias = FrameStatistics | JointSpace | Directions


class FrameEmbedding(Linear):
    """The linear layer where frame features enter the model."""

    def __init__(
        self,
        input_size: int,
        output_size: int,
        init: Init,
        statistics: Standardizer | None = None,
    ) -> None:
        super().__init__(input_size, output_size, init)
        self.statistics = statistics

    def standardize(self, frames: Array) -> Array:
        """frames: (N, F), as stored. Returns them centred and scaled."""
        W, space = self.W.value, self.statistics
        width = len(space.projection.value) if isinstance(space, JointSpace) else W.shape[1]
        if frames.shape[-1] != width:
            raise InputError(
                f"The frame features are {frames.shape[-1]} wide, "
                f"but the model was built for features {width} wide."
            )
        frames = array_module(W).asarray(frames, dtype=W.dtype)
        return frames if space is None else space.apply(frames)

    def forward(self, x: Array) -> tuple[Array, LinearCache]:
        return super().forward(self.standardize(x))

    def forward_standardized(self, x: Array) -> tuple[Array, LinearCache]:
        """For frames that are centred and scaled already, as predicted ones are."""
        return super().forward(x)

    def backward(self, d_y: Array, cache: LinearCache) -> None:
        # Real frames are data, so they need no gradient.
        self.add_weight_gradients(d_y, cache)
