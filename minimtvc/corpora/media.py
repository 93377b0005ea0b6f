"""The videos and ready-made features among a user's files, matched to a corpus's clips."""

import io
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from minimtvc.corpora.files import SourceFile
from minimtvc.data.clip_ids import clip_id, is_video, look_up
from minimtvc.data.feature_files import OnDemand, rows_by_id
from minimtvc.data.features import Features, full_backbone_name
from minimtvc.errors import InputError


class Media:
    def __init__(self, files: Iterable[SourceFile], row_ids: Sequence[str] | None = None) -> None:
        """row_ids: the clips of the rows, if the features are one matrix."""
        self.videos: dict[str, SourceFile] = {}
        self.readers: dict[str, Callable[[], Any]] = {}  # of features
        self.stores: list[Features] = []
        for file in files:
            if is_video(file.name):
                _add(self.videos, file.name, file, file.label)
            elif file.suffix == ".npy":
                _add(self.readers, file.name, partial(_load, file), file.label)
            elif file.suffix in (".h5", ".hdf5", ".npz"):
                if file.path is None:
                    raise InputError(f"{file.label} is inside an archive. Unpack it first.")
                self.add(Features.open(file.path))
        if row_ids is not None:
            if len(self.readers) != 1:
                raise InputError(f"--feature-ids needs one matrix, and found {len(self.readers)}.")
            name, read = self.readers.popitem()
            for clip, row in rows_by_id(read(), row_ids, f"the matrix {name!r}").readers.items():
                _add(self.readers, clip, row, f"The id {clip!r}")

    def add(self, store: Features) -> None:
        self.stores.append(store)
        for clip in store.clips:
            _add(self.readers, clip, partial(store.arrays.__getitem__, clip), store.name)

    @property
    def ids(self) -> list[str]:
        return [*self.videos, *self.readers]

    def match(self, clips: Iterable[str], aliases: Mapping[str, str]) -> dict[str, str]:
        """For each clip that has features or, if none were given, a video: its id among those."""
        present = {aliases.get(key, key): key for key in self.readers or self.videos}
        return look_up(clips, present)

    def features(
        self, matched: Mapping[str, str], backbone: str | None, fps: float | None
    ) -> Features:
        for store in self.stores:
            self.stores[0].provenance.require_same(
                store.provenance, self.stores[0].name, store.name
            )
            claimed = store.provenance._replace(
                backbone=backbone and full_backbone_name(backbone), fps=fps
            )
            store.provenance.require_same(claimed, store.name, "--backbone and --fps")
            backbone, fps = backbone or store.backbone, fps or store.fps
        digests = {store.weights for store in self.stores}
        is_stored_only = sum(len(store.clips) for store in self.stores) >= len(self.readers)
        weights = digests.pop() if len(digests) == 1 and is_stored_only else None
        arrays = OnDemand({c: partial(_single, self.readers[key]) for c, key in matched.items()})
        return Features(
            arrays, "the imported features", backbone=backbone, fps=fps, weights=weights
        )

    def unpack_videos(self, matched: Mapping[str, str], folder: Path) -> None:
        """Only a member's last name is used, so an archive cannot write outside the folder."""
        wanted = set(matched.values())
        for video in (video for key, video in self.videos.items() if key in wanted):
            if video.path is None:
                folder.mkdir(exist_ok=True)
                with (
                    video.open() as packed,
                    (folder / video.name.replace(":", "_")).open("xb") as out,
                ):
                    shutil.copyfileobj(packed, out)


def _single(read: Callable[[], Any]) -> Any:
    array = read()
    is_double = getattr(array, "dtype", None) == "float64"  # which would double the file
    return np.asarray(array, np.float32) if is_double else array


def _add(found: dict[str, Any], name: str, item: Any, label: str) -> None:
    if found.setdefault(clip_id(name), item) is not item:
        raise InputError(f"{label} is a second file for clip {clip_id(name)!r}. Give only one.")


def _load(file: SourceFile) -> Any:
    try:
        if file.path is not None:
            return np.load(file.path, mmap_mode="r")  # one matrix may not fit into memory
        with file.open() as stream:
            return np.load(io.BytesIO(stream.read()))
    except (ValueError, EOFError) as error:
        raise InputError(f"{file.label} is not a whole array of numbers: {error}") from None
