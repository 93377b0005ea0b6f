"""The files in which features are published and stored, as arrays by clip."""

import io
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from minimtvc.data.clip_ids import clip_id, is_video
from minimtvc.errors import InputError
from minimtvc.interrupts import deferred_interrupts


class OnDemand(Mapping[str, Any]):
    """Arrays that are read only when they are asked for."""

    def __init__(self, readers: Mapping[str, Callable[[], Any]]) -> None:
        self.readers = readers

    def __getitem__(self, clip: str) -> Any:
        return self.readers[clip]()

    def __iter__(self) -> Iterator[str]:
        return iter(self.readers)

    def __len__(self) -> int:
        return len(self.readers)


def open_arrays(path: Path) -> tuple[Mapping[str, Any], dict[str, Any]]:
    """The arrays, and what the file records about their making."""
    import h5py  # here, so that importing a model loads nothing but NumPy

    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_dir() or path.suffix == ".npy":
        files = sorted(path.glob("[!.]*.npy")) if path.is_dir() else [path]
        if not files:
            raise InputError(f"{path} has no features.h5 and no .npy files.")
        names = [clip_id(file.name) if is_video(file.stem) else file.stem for file in files]
        _require_different(names, str(path))
        loaders = [partial(np.load, file, mmap_mode="r") for file in files]
        return OnDemand(dict(zip(names, loaders, strict=True))), {}
    try:
        if path.suffix == ".npz":
            return _by_its_own_ids(np.load(path), str(path)), {}
        file = h5py.File(path, "r", locking="best-effort")
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        kind = "NumPy" if path.suffix == ".npz" else "HDF5"
        raise InputError(f"{path} is not a whole, readable {kind} file: {error}") from None
    kinds = {"backbone": _text, "fps": float, "weights": _text}
    recorded = {name: kind(file.attrs[name]) for name, kind in kinds.items() if name in file.attrs}
    return _by_its_own_ids(file, str(path)), recorded


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _by_its_own_ids(arrays: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    """A file of two arrays may be one matrix for all clips, and the list of their ids."""
    if len(arrays) != 2:
        return arrays
    ids, matrix = sorted(arrays.values(), key=lambda array: getattr(array, "ndim", 0))
    if getattr(ids, "ndim", 0) != 1 or matrix.ndim == 1 or ids.dtype.kind == "f":
        return arrays
    return rows_by_id(matrix, list(map(_text, ids[:])), name)


def rows_by_id(matrix: Any, ids: Sequence[str], name: str) -> OnDemand:
    """matrix: (clips, frames, width), or (clips, width)."""
    if getattr(matrix, "shape", ())[:1] != (len(ids),):
        raise InputError(
            f"{name} has the shape {getattr(matrix, 'shape', ())}, and there are {len(ids):,} ids. "
            "It needs one row for each id, in the same order."
        )
    _require_different(ids, f"The list of ids for {name}")
    return OnDemand({clip: partial(matrix.__getitem__, k) for k, clip in enumerate(ids)})


def _require_different(clips: Sequence[str], name: str) -> None:
    if twice := [clip for clip, count in Counter(clips).items() if count > 1]:
        raise InputError(f"{name} has the same clip twice: {twice[0]!r}. Remove one.")


class _FailingQuietly(io.FileIO):
    """HDF5 crashes the process after a write that fails, so it is never told of one."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        left = memoryview(data).cast("B")
        try:
            while left and not self.failure:
                left = left[super().write(left) :]
        except OSError as error:
            self.failure = error
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = error
            return 0


def write_hdf5(
    path: Path, arrays: Mapping[str, Any], recorded: Mapping[str, Any], notes: Mapping[str, Any]
) -> None:
    import h5py

    # Ctrl-C inside a write would be a write that fails.
    with (
        deferred_interrupts() as stop,
        _FailingQuietly(path, "x+") as raw,
        h5py.File(raw, "w") as file,
    ):
        file.attrs.update(recorded)
        for clip in arrays:
            file.create_dataset(clip, data=arrays[clip], compression="gzip").attrs.update(
                notes.get(clip, {})
            )
            if raw.failure or stop.is_set():
                break
    if stop.is_set():
        path.unlink()
        raise KeyboardInterrupt
    if raw.failure:
        path.unlink()
        raise OSError(raw.failure.errno, f"Cannot write {path}: {raw.failure.strerror}.")
