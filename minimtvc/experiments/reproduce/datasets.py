"""The datasets of an experiment, each with a digest that says whether a finished run used it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from minimtvc.data import Dataset
from minimtvc.data.shapes import shapes_world
from minimtvc.data.tables import FilePath
from minimtvc.errors import InputError
from minimtvc.files import building
from minimtvc.models.multitask import TASKS
from minimtvc.runs.run_data import require_kind
from minimtvc.seeds import digest


@dataclass(frozen=True)
class DatasetFolder:
    folder: Path
    dataset: Dataset
    digest: str

    @property
    def backbone(self) -> str:
        """Such as "inception_v4", or the folder's name if the features do not say."""
        features = self.dataset.features
        recorded = features and features.backbone
        return recorded.partition(".")[0] if recorded else self.folder.name

    def count(self, split: str) -> int:
        """Its clips or premises in a split."""
        if not self.dataset.tables:
            return len(self.dataset.require_features().clips)
        return len(self.dataset.tables.get(split, ()))


def open_folders(folders: Mapping[str, Sequence[FilePath]]) -> dict[str, list[DatasetFolder]]:
    """By task. Only captioning may have several: the same clips, with other features."""
    datasets = {task: [_open(task, f) for f in paths] for task, paths in folders.items() if paths}
    for first, other in pairwise(datasets.get("captioning", [])):
        if other.dataset.tables != first.dataset.tables:
            raise InputError(
                f"{first.folder} and {other.folder} have different tables. Feature sets can be "
                "compared only on the same clips and captions."
            )
    backbones = [dataset.backbone for dataset in datasets.get("captioning", [])]
    if len(set(backbones)) < len(backbones):
        raise InputError(f"Each --captioning needs another backbone, but they are {backbones}.")
    return datasets


def shapes_folders(folder: Path) -> dict[str, list[FilePath]]:
    if not folder.exists():
        with building(folder) as staged:
            shapes_world().save(staged)
    return {task: [folder / task] for task in TASKS}


def _open(task: str, folder: FilePath) -> DatasetFolder:
    dataset = Dataset.open(folder)
    require_kind(task, dataset)
    dataset.require_separate_splits()
    features = dataset.features and dataset.features.digest()
    rows = {split: list(table.items()) for split, table in dataset.tables.items()}
    return DatasetFolder(Path(folder).resolve(), dataset, digest(rows, features))
