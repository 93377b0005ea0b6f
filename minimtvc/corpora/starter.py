"""The starter dataset: CLIP's features of 459 MSVD clips, which come with the package.

The clips and their captions are Chen and Dolan's (2011). The captions are not in the package.
"""

import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from minimtvc.backend import Array
from minimtvc.data.features import Features

FILE = Path(__file__).parents[1] / "assets" / "starter.npz"
CREDIT = "The clips and captions are from MSVD, by David Chen and William Dolan (2011)."
STEPS_IN_A_SPREAD = 20  # each number is stored in one byte, to this precision


def starter_features() -> Features:
    with np.load(FILE) as stored:
        frames = (stored["mean"] + stored["step"] * stored["codes"]).astype(np.float16)
        clips = np.split(frames, np.cumsum(stored["lengths"])[:-1])
        arrays = dict(zip(stored["clips"].tolist(), clips, strict=True))
        return Features(
            arrays, "the starter clips", backbone="clip", fps=1.0, weights=str(stored["weights"])
        )


def packed(arrays: Mapping[str, Array], weights: str) -> bytes:
    """The content of FILE."""
    frames, file = np.concatenate(list(arrays.values()), dtype=np.float32), io.BytesIO()
    mean = frames.mean(axis=0)
    step = np.maximum(
        frames.std(axis=0) / STEPS_IN_A_SPREAD, np.abs(frames - mean).max(axis=0) / 127
    )
    codes, lengths = (
        np.round((frames - mean) / step).astype(np.int8),
        list(map(len, arrays.values())),
    )
    np.savez_compressed(
        file,
        clips=list(arrays),
        lengths=lengths,
        mean=mean,
        step=step,
        codes=codes,
        weights=weights,
    )
    return file.getvalue()
