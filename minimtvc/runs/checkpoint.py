"""Checkpoints: named arrays and one JSON header in a `.npz` file, with no pickle."""

import json
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from minimtvc.backend import Array, array_module, to_host
from minimtvc.data.features import Provenance
from minimtvc.errors import InputError
from minimtvc.files import replacing
from minimtvc.kernels.adam import BlockedAdam, FusedAdam
from minimtvc.layers.parameter import HeldArray
from minimtvc.models import Architecture, Model
from minimtvc.models.frames import FrameStatistics, JointSpace
from minimtvc.runs.config import Config
from minimtvc.runs.parts import REPLACED_SETTINGS, Recorded
from minimtvc.training.trainer import Trainer

FORMAT_VERSION = 3
JOINT_WIDTH = 512
# How every run of format 1 read its data. Format 2 made these choices into settings.
_FORMAT_1_DATA = {
    "frame_sampling": "start",
    "trim_padding": False,
    "standardize": False,
    "tokens": "alphanumeric",
}


class EarlyStopping(BaseModel):
    """How validation has gone so far."""

    best_merit: float | None = None  # the mean of the chosen metrics, or minus the loss
    best_step: int = 0
    without_gain: int = 0


class Resumption(BaseModel):
    """What `last.npz` holds beside its arrays."""

    updates: dict[str, int]  # by task
    standing: EarlyStopping
    validated_step: int
    log_bytes: int
    data_digests: dict[str, str]
    chosen: dict[str, str] = {}  # the device and the parts that the log last named


class Header(BaseModel):
    model_config = ConfigDict(frozen=True)

    format_version: int = FORMAT_VERSION
    config: Config
    vocabulary: tuple[str, ...]
    provenance: Provenance | None  # None if no task reads clips
    parts: dict[str, Recorded] = {}  # the user's
    # `Dataset.marks` of every clip that the weights have learned from. None up to format 2.
    trained_on: tuple[str, ...] | None = None
    step: int = 0
    resumption: Resumption | None = None

    @property
    def architecture(self) -> Architecture:
        width = self.provenance.width if self.provenance else 0
        width = JOINT_WIDTH if self.config.data.joint_space else width
        return Architecture(
            vocabulary_size=len(self.vocabulary), feature_size=width, **dict(self.config.model)
        )

    def blank_statistics(self) -> FrameStatistics | JointSpace | None:
        """Arrays for `read_into` to fill."""
        if self.provenance is None:
            return None
        if self.config.data.joint_space:
            projection = np.zeros((self.provenance.width, JOINT_WIDTH), np.float32)
            return JointSpace(HeldArray(projection), HeldArray(projection[0].copy()))
        ones = np.ones((2, self.provenance.width), np.float32)
        return FrameStatistics(*map(HeldArray, ones)) if self.config.data.standardize else None


def model_arrays(model: Model) -> dict[str, Array]:
    arrays = {f"weights/{name}": parameter.value for name, parameter in model.parameters().items()}
    if model.frame_statistics is not None:
        statistics = model.frame_statistics._asdict()
        arrays |= {f"frames/{name}": held.value for name, held in statistics.items()}
    return arrays


def trainer_arrays(model: Model, trainer: Trainer) -> dict[str, Array]:
    """The weights' averages and each task's buffers, by the weights' names in the whole model."""
    names = {parameter: name for name, parameter in model.parameters().items()}
    arrays = {f"average/{names[weight]}": mean for weight, mean in trainer.average.averages.items()}
    for task, optimizer in trainer.optimizers.items():
        is_fast = type(optimizer) in (BlockedAdam, FusedAdam)  # a run may resume with the other
        kind = "adam" if is_fast else type(optimizer).__name__.lower()
        for weight, buffers in optimizer.state.items():
            for buffer, array in zip(optimizer.buffers, buffers, strict=True):
                arrays[f"{kind}/{task}/{buffer}/{names[weight]}"] = array
    return arrays


def save_checkpoint(
    path: Path, header: Header, arrays: Mapping[str, Array], compressed: bool = False
) -> None:
    contents = {name: to_host(array) for name, array in arrays.items()}
    contents["header"] = np.frombuffer(header.model_dump_json().encode(), np.uint8)
    # The archive's own checksums notice damage, but are made afresh by whatever edits it.
    checksums = json.dumps({name: _checksum(array) for name, array in contents.items()})
    contents["checksums"] = np.frombuffer(checksums.encode(), np.uint8)
    with replacing(path) as file:
        (np.savez_compressed if compressed else np.savez)(file, **contents)


def read_header(path: Path) -> Header:
    with _opened(path) as stored:
        fields = json.loads(stored("header").tobytes())
        if fields["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {fields['format_version']}, and this minimtvc reads "
                f"up to {FORMAT_VERSION}. Update minimtvc."
            )
        return Header.model_validate(_migrated(fields))


def _migrated(fields: dict[str, Any]) -> dict[str, Any]:
    if fields["format_version"] == 1:
        fields["config"]["data"] |= _FORMAT_1_DATA
    if fields["format_version"] <= 2:
        fields["parts"] = {kind: {"name": name} for kind, name in fields.get("custom", {}).items()}
        for kind, setting in REPLACED_SETTINGS.items():  # it had no effect, whatever it said
            if kind in fields["parts"]:
                fields["config"]["training"][setting] = 0
    return fields | {"format_version": FORMAT_VERSION}


def read_into(arrays: Mapping[str, Array], path: Path) -> None:
    """Fill each array with the stored one of its name. The rest of the file is not read."""
    with _opened(path) as stored:
        for name, array in arrays.items():
            if (found := stored(name)).shape != array.shape:
                raise InputError(f"{path} has no {name} of shape {array.shape}.")
            array[...] = array_module(array).asarray(found)


def _checksum(array: Array) -> int:
    return zlib.crc32(np.ascontiguousarray(array).data)


@contextmanager
def _opened(path: Path) -> Iterator[Callable[[str], Array]]:
    """Gives a function that reads one array, and checks it."""
    with path.open("rb") as file:
        try:
            archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
            has_checksums = "checksums" in archive  # the earliest files of format 1 have none
            checksums = json.loads(archive["checksums"].tobytes()) if has_checksums else None

            # Up to format 2, the weights of an exercise's answer lay one level further down.
            moved = {name.replace(".own.", "."): name for name in archive}

            def read(name: str) -> Array:
                name = name if name in archive else moved[name]
                array = archive[name]
                if checksums is not None and checksums[name] != _checksum(array):
                    raise InputError(f"{path} was altered after it was saved, in its {name}.")
                return array

            yield read
        except (InputError, MemoryError):
            raise
        except Exception as error:  # a changed byte can trip zipfile, NumPy or JSON in many ways
            raise InputError(
                f"{path} is damaged, or is not a minimtvc checkpoint ({type(error).__name__}). "
                "Copy it again from where it was made."
            ) from None
