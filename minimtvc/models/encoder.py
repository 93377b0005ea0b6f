"""The encoder: embed frames or words, then read them with a recurrent layer."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from minimtvc.backend import Array, array_module
from minimtvc.errors import InputError
from minimtvc.layers import BiLSTM, Dropout, Embedding, Init, Layer, Linear, Packing, Recurrent
from minimtvc.layers.dropout import NO_DROPOUT, DropoutCache
from minimtvc.layers.linear import LinearCache
from minimtvc.layers.packing import Sequences
from minimtvc.layers.parameter import HeldArray
from minimtvc.layers.through_time import State


class Encoding(NamedTuple):
    outputs: Array  # (N, M), packed
    final: State  # each part (B, M)
    packing: Packing


class EncoderCache(NamedTuple):
    embedding: Any
    dropout: DropoutCache
    recurrent: Any


class Encoder(Layer):
    def __init__(self, embedding: "FrameEmbedding | Embedding", recurrent: "Reader") -> None:
        self.embedding = embedding
        self.recurrent = recurrent

    def forward(
        self, source: Sequences, dropout: Dropout = NO_DROPOUT
    ) -> tuple[Encoding, EncoderCache]:
        """source: frames (S, B, F) or word ids (S, B), with their lengths."""
        packing = source.packing()
        embedded, embedding_cache = self.embedding.forward(packing.pack(source.values))
        x, dropout_cache = dropout.forward(embedded)
        (outputs, final), recurrent_cache = self.recurrent.forward(x, packing)
        cache = EncoderCache(embedding_cache, dropout_cache, recurrent_cache)
        return Encoding(outputs, final, packing), cache

    def backward(self, d_encoding: tuple[Array, State | None], cache: EncoderCache) -> None:
        """d_encoding: (d_outputs, d_final), with None for an unused final state."""
        d_x = self.recurrent.backward_to_x(d_encoding, cache.recurrent)
        self.embedding.backward(Dropout.backward(d_x, cache.dropout), cache.embedding)


# A layer to read sequences with: called with (input_size, output_size, init). Its forward takes
# (x, packing), and gives outputs: (N, M) and a summary of each sequence: (B, M).
EncoderType: TypeAlias = Callable[[int, int, Init], Any]


class Summarizer(Layer):
    """Puts such a layer in a recurrent one's place. Its summary is every part of the last state."""

    def __init__(self, layer: Any, state_size: int) -> None:
        self.layer = layer
        self.state_size = state_size

    def forward(self, x: Array, packing: Packing) -> tuple[tuple[Array, State], Any]:
        (outputs, summary), cache = self.layer.forward(x, packing)
        return (outputs, (summary,) * self.state_size), (cache, summary)

    def backward_to_x(self, d_output: tuple[Array, State | None], cache: Any) -> Array:
        (d_outputs, d_final), (layer_cache, summary) = d_output, cache
        d_summary = sum(d_final or (), start=array_module(summary).zeros_like(summary))
        return self.layer.backward((d_outputs, d_summary), layer_cache)


Reader: TypeAlias = BiLSTM | Recurrent | Summarizer


class FrameEmbedding(Linear):
    """The linear layer where frame features enter the model."""

    def __init__(
        self,
        input_size: int,
        output_size: int,
        init: Init,
        statistics: "FrameStatistics | None" = None,
    ) -> None:
        super().__init__(input_size, output_size, init)
        self.statistics = statistics

    def standardize(self, frames: Array) -> Array:
        """frames: (N, F), as stored. Returns them centred and scaled."""
        W = self.W.value
        if frames.shape[-1] != W.shape[1]:
            raise InputError(
                f"The frame features are {frames.shape[-1]} wide, "
                f"but the model was built for features {W.shape[1]} wide."
            )
        frames = array_module(W).asarray(frames, dtype=W.dtype)
        if self.statistics is None:
            return frames
        return (frames - self.statistics.mean.value) / self.statistics.scale.value

    def forward(self, x: Array) -> tuple[Array, LinearCache]:
        return super().forward(self.standardize(x))

    def forward_standardized(self, x: Array) -> tuple[Array, LinearCache]:
        """For frames that are centred and scaled already, as predicted ones are."""
        return super().forward(x)

    def backward(self, d_y: Array, cache: LinearCache) -> None:
        # Real frames are data, so they need no gradient.
        self.add_weight_gradients(d_y, cache)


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
