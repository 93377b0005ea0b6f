"""CLIP's ViT-B/32 (Radford et al., 2021), on the textbook's Transformer block.

CLIP has two towers. One reads a picture as 49 patches, and the other reads a sentence as tokens.
They were trained together, so that a picture and its caption end at nearly the same direction.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
from PIL import Image

from minimtvc.backend import Array, array_module, to_host
from minimtvc.layers import Init, Layer, LayerNorm, Parameter, TransformerBlock
from minimtvc.layers.packing import Sequences

BLOCKS, HEAD_WIDTH = 12, 64
SIDE, PATCH = 224, 32
RESIZED = 248  # so the crop keeps nine tenths of the shorter side, as timm's does
MEAN, SPREAD = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
PICTURES_AT_ONCE = 16

# Where each of a block's weights is in the published file.
_PUBLISHED = {
    "first_norm": ("ln_1.weight", "ln_1.bias"),
    "attention.input": ("attn.in_proj_weight", "attn.in_proj_bias"),
    "attention.output": ("attn.out_proj.weight", "attn.out_proj.bias"),
    "second_norm": ("ln_2.weight", "ln_2.bias"),
    "feed_forward.widen": ("mlp.c_fc.weight", "mlp.c_fc.bias"),
    "feed_forward.narrow": ("mlp.c_proj.weight", "mlp.c_proj.bias"),
}


def _blocks(weights: Mapping[str, Array], width: int) -> list[TransformerBlock]:
    blocks = [TransformerBlock(width, width // HEAD_WIDTH, Init(scale=0)) for _ in range(BLOCKS)]
    for number, block in enumerate(blocks):
        for layer, names in _PUBLISHED.items():
            pair = (held for path, held in block.parameters().items() if path.startswith(layer))
            for weight, name in zip(pair, names, strict=True):
                weight.value = weights[f"transformer.resblocks.{number}.{name}"]
    return blocks


def _norm(weights: Mapping[str, Array], name: str) -> LayerNorm:
    norm = LayerNorm(1, Init(scale=0))
    norm.gain.value, norm.bias.value = weights[f"{name}.weight"], weights[f"{name}.bias"]
    return norm


def _through(blocks: list[TransformerBlock], rows: Array, may_see: Array) -> Array:
    for block in blocks:
        rows = block.forward(rows, may_see)[0]
    return rows


class ImageTower(Layer):
    """From pictures to their features, which `projection` takes to the joint space."""

    def __init__(self, weights: Mapping[str, Array]) -> None:
        self.first_row = Parameter(weights["class_embedding"])
        width = len(self.first_row.value)
        self.patches = Parameter(weights["conv1.weight"].reshape(width, 3 * PATCH * PATCH))
        self.positions = Parameter(weights["positional_embedding"])
        self.first_norm, self.last_norm = _norm(weights, "ln_pre"), _norm(weights, "ln_post")
        self.blocks = _blocks(weights, width)

    def __call__(self, pictures: Iterable[Any]) -> Array:
        """pictures: PIL images. Returns (pictures, 768). Only a few are held at a time."""
        cut, features = map(patches_of, pictures), []
        while batch := list(islice(cut, PICTURES_AT_ONCE)):
            features.append(to_host(self.features(np.stack(batch))))
        return np.concatenate(features)

    def features(self, patches: Array) -> Array:
        """patches: (B, 49, 3072). The features are the last state of one more, learned, row."""
        xp, (T, D) = array_module(self.patches.value), self.positions.value.shape
        x = xp.zeros((len(patches), T, D), np.float32)
        embedded = xp.asarray(patches.reshape(-1, patches.shape[2])) @ self.patches.value.T
        x[:, 0], x[:, 1:] = self.first_row.value, embedded.reshape(-1, T - 1, D)
        rows, _ = self.first_norm.forward((x + self.positions.value).reshape(-1, D))
        return self.last_norm.forward(_through(self.blocks, rows, np.ones((T, T), bool))[::T])[0]


def patches_of(picture: Any) -> Array:
    """The middle square of a picture, cut into 7 x 7 patches: (49, 3072)."""
    size = tuple(int(RESIZED * length / min(picture.size)) for length in picture.size)
    left, top = (round((length - SIDE) / 2) for length in size)
    square = picture.resize(size, Image.Resampling.BICUBIC).crop(
        (left, top, left + SIDE, top + SIDE)
    )
    pixels = ((np.asarray(square) / 255 - MEAN) / SPREAD).astype(np.float32)
    across = SIDE // PATCH
    return (
        pixels.reshape(across, PATCH, across, PATCH, 3)
        .transpose(0, 2, 4, 1, 3)
        .reshape(across**2, -1)
    )


class TextTower(Layer):
    """From sentences, as CLIP's own tokens, to the joint space."""

    def __init__(self, weights: Mapping[str, Array]) -> None:
        self.tokens = Parameter(weights["token_embedding.weight"])
        self.positions = Parameter(weights["positional_embedding"])
        self.blocks = _blocks(weights, self.tokens.value.shape[1])
        self.last_norm = _norm(weights, "ln_final")
        self.projection = Parameter(weights["text_projection"])

    def __call__(self, sentences: Sequence[Sequence[int]]) -> Array:
        """Returns (sentences, 512): the state at each one's last token."""
        ids, lengths = Sequences.of(sentences)
        T, B = ids.shape
        x = self.tokens.value[ids.T] + self.positions.value[:T]
        # A token sees only those before it, so the padding after a sentence changes nothing.
        rows = _through(self.blocks, x.reshape(B * T, -1), np.tri(T, dtype=bool))
        last, _ = self.last_norm.forward(rows[np.arange(B) * T + lengths - 1])
        return to_host(last @ self.projection.value)
