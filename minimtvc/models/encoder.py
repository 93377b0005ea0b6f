"""The encoder: embed frames or words, then read them with a recurrent layer."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from minimtvc.backend import Array, array_module
from minimtvc.layers import BiLSTM, Dropout, Embedding, Init, Layer, Packing, Recurrent
from minimtvc.layers.dropout import NO_DROPOUT, DropoutCache
from minimtvc.layers.packing import Sequences
from minimtvc.layers.through_time import State
from minimtvc.models.frames import FrameEmbedding


class Encoding(NamedTuple):
    outputs: Array  # (N, M), packed
    final: State  # each part (B, M)
    packing: Packing


class EncoderCache(NamedTuple):
    embedding: Any
    dropout: DropoutCache
    recurrent: Any


class Encoder(Layer):
    def __init__(self, embedding: FrameEmbedding | Embedding, recurrent: "Reader") -> None:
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
