"""The encoder: embed frames or words, then read them with a recurrent layer."""

from types import ModuleType
from typing import Any, NamedTuple

from minimtvc.backend import Array, array_module
from minimtvc.data.sequences import Sequences
from minimtvc.errors import InputError
from minimtvc.layers import BiLSTM, Dropout, Embedding, Layer, Linear, Packing, Recurrent
from minimtvc.layers.cell import State
from minimtvc.layers.dropout import NO_DROPOUT, DropoutCache
from minimtvc.layers.linear import LinearCache


class FrameEmbedding(Linear):
    """The linear layer where frame features enter the model."""

    def place(self, frames: Array) -> Array:
        """Put frames: (N, F) on the weights' device, in their dtype."""
        W = self.W.value
        if frames.shape[-1] != W.shape[1]:
            raise InputError(
                f"The frame features are {frames.shape[-1]} wide, "
                f"but the model was built for features {W.shape[1]} wide."
            )
        return array_module(W).asarray(frames, dtype=W.dtype)

    def forward(self, x: Array) -> tuple[Array, LinearCache]:
        return super().forward(self.place(x))

    def backward(self, d_y: Array, cache: LinearCache) -> None:
        # Real frames are data. Nobody wants their gradient, and it is a large product.
        self.add_weight_gradients(d_y, cache)


class Encoding(NamedTuple):
    outputs: Array  # (N, M), packed
    final: State  # (B, M) a part
    packing: Packing


class EncoderCache(NamedTuple):
    embedding: Any
    dropout: DropoutCache
    recurrent: Any


class Encoder(Layer):
    def __init__(
        self, embedding: FrameEmbedding | Embedding, recurrent: BiLSTM | Recurrent
    ) -> None:
        self.embedding = embedding
        self.recurrent = recurrent

    @property
    def xp(self) -> ModuleType:
        return array_module(self.embedding.W.value)

    def forward(
        self, source: Sequences, dropout: Dropout = NO_DROPOUT
    ) -> tuple[Encoding, EncoderCache]:
        """source: frames (S, B, F) or word ids (S, B), with their lengths."""
        packing = Packing.for_device(source.lengths, self.xp)
        embedded, embedding_cache = self.embedding.forward(packing.pack(source.values))
        x, dropout_cache = dropout.forward(embedded)
        (outputs, final), recurrent_cache = self.recurrent.forward(x, packing)
        cache = EncoderCache(embedding_cache, dropout_cache, recurrent_cache)
        return Encoding(outputs, final, packing), cache

    def backward(self, d_encoding: tuple[Array, State | None], cache: EncoderCache) -> None:
        """d_encoding: (d_outputs, d_final), with None for an unused final state."""
        if isinstance(self.recurrent, BiLSTM):
            d_x = self.recurrent.backward(d_encoding, cache.recurrent)
        else:
            d_x, _ = self.recurrent.backward(d_encoding, cache.recurrent)
        self.embedding.backward(Dropout.backward(d_x, cache.dropout), cache.embedding)
