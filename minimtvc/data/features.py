"""Frame features: one (frames, width) array a clip, read from disk as they are needed."""

import copy
import hashlib
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np

from minimtvc.backend import Array, Indices
from minimtvc.data.feature_files import OnDemand, open_arrays, write_hdf5
from minimtvc.data.tables import FilePath
from minimtvc.errors import InputError, a_few

MAX_FRAMES = 50
FRAME_LIMIT = 10_000  # the most that a setting may ask for
CACHE_BYTES = 256 * 2**20

MATRIX_ADVICE = " Import one matrix for all clips with: minimtvc prepare --feature-ids FILE"
CLIP = "vit_base_patch32_clip_quickgelu_224.openai"

Sampling: TypeAlias = Literal["even", "start"]


def chosen_frames(count: int, limit: int, sampling: Sampling) -> Indices:
    """Which of a clip's frames to read: all, or `limit` of them, spread evenly or the first."""
    if sampling == "even" and count > limit:
        return np.linspace(0, count - 1, limit).round().astype(np.int64)
    return np.arange(min(count, limit))


def full_backbone_name(name: str) -> str:
    """One spelling for each backbone, so that like features compare equal."""
    short = {"inception_v4": "inception_v4.tf_in1k", "vgg16": "vgg16.tv_in1k", "clip": CLIP}
    return short.get(name, name.removeprefix("timm/"))


class Provenance(NamedTuple):
    """What made the features. None stands for "not recorded"."""

    width: int
    backbone: str | None = None
    fps: float | None = None
    weights: str | None = None  # a digest of the backbone's

    def require_same(self, other: "Provenance", mine: str, theirs: str) -> None:
        """Features of another backbone or rate mean something else, even at the same width."""
        for name, ours, foreign in zip(self._fields, self, other, strict=True):
            if None not in (ours, foreign) and ours != foreign:
                verb = "are" if name == "weights" else "is"
                raise InputError(
                    f"The feature {name} {verb} {foreign} in {theirs}, but {ours} in {mine}. "
                    "Use features that were extracted in the same way."
                )


class Features:
    """Clips by id. `arrays` may be a dict, an open HDF5 file, or anything else like them."""

    sampling: Sampling = "even"
    trim_padding = True

    def __init__(
        self,
        arrays: Mapping[str, Any],
        name: str = "the features",
        *,
        backbone: str | None = None,
        fps: float | None = None,
        weights: str | None = None,
    ) -> None:
        self.arrays = arrays
        self.name = name
        self.backbone = backbone and full_backbone_name(backbone)
        self.fps = fps
        self.weights = weights
        self.clips = list(arrays)
        self._cache: dict[tuple[str, int], Array] = {}
        self._cached_bytes = 0
        if not self.clips:
            raise InputError(f"There are no clips in {name}.")

    @classmethod
    def open(cls, path: FilePath) -> Self:
        """Open an HDF5 or `.npz` file, a dataset folder, a `.npy` file or a folder of them."""
        path = Path(path)
        if (path / "features.h5").exists():
            path /= "features.h5"
        arrays, recorded = open_arrays(path)
        return cls(arrays, str(path), **recorded)

    def save(self, path: FilePath, notes: Mapping[str, Mapping[str, Any]] = {}) -> None:
        """notes: by clip, attributes for its array."""
        recorded = {"backbone": self.backbone, "fps": self.fps, "weights": self.weights}
        write_hdf5(
            Path(path),
            self.arrays,
            {name: value for name, value in recorded.items() if value},
            notes,
        )

    def read_with(self, sampling: Sampling, trim_padding: bool = True) -> Self:
        """The same clips, with another rule for which frames `frames` gives."""
        if (sampling, trim_padding) == (self.sampling, self.trim_padding):
            return self
        other = copy.copy(self)
        other.sampling, other.trim_padding = sampling, trim_padding
        other._cache, other._cached_bytes = {}, 0
        return other

    def only(self, clips: Iterable[str]) -> Self:
        """These clips, with no way to the others."""
        other, kept = copy.copy(self), set(clips)
        other.clips = [clip for clip in self.clips if clip in kept]
        other.arrays = OnDemand(
            {clip: partial(self.arrays.__getitem__, clip) for clip in other.clips}
        )
        other._cache, other._cached_bytes = {}, 0
        return other

    @property
    def provenance(self) -> Provenance:
        return Provenance(
            self._stored(self.clips[0]).shape[1], self.backbone, self.fps, self.weights
        )

    def frames(self, clip: str, limit: int = MAX_FRAMES) -> Array:
        """At most `limit` of the clip's frames: (frames, width), float32, read-only."""
        if (clip, limit) in self._cache:
            return self._cache[clip, limit]
        frames = self._read(clip, limit)
        frames.flags.writeable = False
        # Batches are shuffled, so keeping the first comers does as well as any cleverer rule.
        if self._cached_bytes + frames.nbytes <= CACHE_BYTES:
            self._cache[clip, limit] = frames
            self._cached_bytes += frames.nbytes
        return frames

    def check(self, clips: Iterable[str], limit: int = MAX_FRAMES) -> str:
        """Read every one of these clips, refusing a bad one. Returns a digest of their values."""
        clips, known = list(clips), set(self.clips)
        if missing := [clip for clip in clips if clip not in known]:
            raise InputError(
                f"{self.name} has no features for clip {a_few(missing)}. "
                f"Its clips are named like {self.clips[0]!r}."
            )
        width, digest = self.provenance.width, hashlib.sha256()
        for clip in clips:
            frames = self.frames(clip, limit)
            if frames.shape[1] != width:
                raise InputError(
                    f"{self.name}: clip {clip!r} has features of width {frames.shape[1]}, "
                    f"but clip {self.clips[0]!r} has width {width}. They must all agree."
                )
            digest.update(f"{clip}{frames.shape}".encode() + frames.tobytes())
        return digest.hexdigest()

    def digest(self) -> str:
        """Of every frame of every clip."""
        digest = hashlib.sha256()
        for clip in sorted(self.clips):
            frames = self._stored(clip)
            digest.update(f"{clip}{frames.shape}".encode() + frames.tobytes())
        return digest.hexdigest()

    def fingerprint(self, clip: str) -> str:
        """The same for the same clip under any id, and not for another clip under the same id."""
        return hashlib.sha256(self._stored(clip).tobytes()).hexdigest()[:12]

    def _read(self, clip: str, limit: int) -> Array:
        place, frames = f"{self.name}: clip {clip!r}", self._stored(clip)
        if self.trim_padding:  # published features often fill each clip up with rows of zeros
            if not frames.any():
                raise InputError(f"{place} has only zeros as its features. Extract it again.")
            frames = frames[: np.flatnonzero(frames.any(axis=1))[-1] + 1]
        frames = frames[chosen_frames(len(frames), limit, self.sampling)]
        if not np.isfinite(frames).all():
            raise InputError(f"{place} has NaN or infinite features. Extract it again.")
        return frames

    def _stored(self, clip: str) -> Array:
        place = f"{self.name}: clip {clip!r}"
        try:
            stored = self.arrays[clip]
            shape = getattr(stored, "shape", ())
            if len(shape) in (1, 2) and 0 not in shape and stored.dtype.kind in "fiu":
                return np.atleast_2d(np.asarray(stored[:], np.float32))  # a vector is one frame
        except (KeyError, OSError, ValueError, EOFError) as error:
            raise InputError(f"{place} cannot be read: {error}") from None
        raise InputError(
            f"{place} must be a (frames, width) array of numbers, not {shape}."
            + MATRIX_ADVICE * (len(shape) == 3)
        )
