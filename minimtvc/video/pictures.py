"""A decoded frame as a viewer would see it: upright, in square pixels, and in ordinary colours."""

from typing import Any

import numpy as np
from PIL import Image

from minimtvc.backend import Array

PQ, HLG = 16, 18  # FFmpeg's numbers for the two HDR transfer curves
WHITE_NITS = 203  # where both put the white of an ordinary picture (ITU-R BT.2408)
KNEE = 0.9  # brighter light than this is squeezed into what is left below white
BT2020_TO_BT709 = np.array(  # ITU-R BT.2407
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)


def as_seen(frame: Any, stream: Any) -> Image.Image:
    width = round(frame.width * (stream.sample_aspect_ratio or 1))
    if (curve := stream.codec_context.color_trc) in (PQ, HLG):
        signal = frame.to_ndarray(width=width, format="rgb48le") / np.float32(65535)
        pixels = _ordinary_colours(_pq_nits(signal) if curve == PQ else _hlg_nits(signal))
    else:
        pixels = frame.to_ndarray(width=width, format="rgb24")
    return Image.fromarray(_upright(pixels, frame.side_data.get("DISPLAYMATRIX")))


def _upright(pixels: Array, matrix: Any) -> Array:
    """The file's matrix takes (x, y) to (ax + cy, bx + dy), which may turn or mirror it."""
    if matrix is None:
        return pixels
    (a, b, _), (c, d, _), _ = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3).tolist()
    if abs(b) > abs(a):
        pixels, a, d = pixels.swapaxes(0, 1), c, b
    return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]


def _hlg_nits(signal: Array) -> Array:
    """ITU-R BT.2100, at 1,000 nits. The gamma acts on each colour, as it does in ordinary video."""
    upper = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    scene = np.where(signal <= 0.5, signal**2 / 3, upper)
    return 1000 * scene**1.2


def _pq_nits(signal: Array) -> Array:
    """ITU-R BT.2100."""
    root = signal ** (1 / 78.84375)
    ratio = np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)
    return 10_000 * ratio ** (1 / 0.1593017578125)


def _ordinary_colours(nits: Array) -> Array:
    light = np.maximum(nits @ BT2020_TO_BT709.T / WHITE_NITS, 0)
    # One factor for a pixel's three colours, so that a highlight keeps its hue.
    peak = np.maximum(light.max(axis=2, keepdims=True), KNEE)
    light *= (KNEE + (1 - KNEE) * np.tanh((peak - KNEE) / (1 - KNEE))) / peak
    return (255 * light ** (1 / 2.4)).round().astype(np.uint8)
