"""The video prediction loss (Eq. 6)."""

from typing import NamedTuple

from minimtvc.backend import Array, array_module, as_array
from minimtvc.layers.parameter import Layer


class SquaredErrorCache(NamedTuple):
    error: Array  # (N, F), 0 on padding
    clips: int


class SquaredError(Layer):
    """sum_t ||predicted_t - target_t||^2 for each clip, averaged over the clips."""

    def forward(
        self, predicted: Array, target: Array, clips: int = 1, is_real: Array | None = None
    ) -> tuple[Array, SquaredErrorCache]:
        """predicted, target: (N, F), the frames of all clips. is_real: (N,). Returns the loss."""
        error = as_array(predicted) - target
        if is_real is not None:
            error *= array_module(error).asarray(is_real)[:, None]
        return (error * error).sum() / clips, SquaredErrorCache(error, clips)

    def backward(self, d_loss: Array, cache: SquaredErrorCache) -> Array:
        """Returns d_predicted: (N, F)."""
        return cache.error * (2 * d_loss / cache.clips)
