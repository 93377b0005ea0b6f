"""What the builder of an extra task is handed. No test clip or test sentence is within reach."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from minimtvc.data import Dataset, Vocabulary
from minimtvc.data.examples import Sources
from minimtvc.errors import InputError
from minimtvc.runs.config import Config


@dataclass(frozen=True)
class Inputs(Sequence[Any]):
    """Clips as (frames, F), or premises as word ids. Each is read when it is asked for."""

    sources: Sources
    keys: list[str]

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Inputs(self.sources, self.keys[index])
        return self.sources.batch([self.keys[index]]).values[:, 0]


class TaskData(dict[str, Dataset]):
    """The run's datasets by task, each cut down to one split."""

    def __init__(
        self, whole: Mapping[str, Dataset], config: Config, vocabulary: Vocabulary, split: str
    ) -> None:
        cut = {task: dataset.only(split) for task, dataset in whole.items()}
        super().__init__({task: dataset for task, dataset in cut.items() if dataset is not None})
        self._whole, self._config, self._split = whole, config, split
        self.vocabulary, self.primary = vocabulary, config.primary

    @cached_property
    def validation(self) -> "TaskData":
        """The same for the validation split, on which a task may report its loss."""
        return TaskData(self._whole, self._config, self.vocabulary, "val")

    @property
    def inputs(self) -> Inputs:
        """What the primary task reads, as this run reads it."""
        dataset, limits = self[self.primary], self._config.data
        sources = Sources(dataset.features, self.vocabulary, limits.max_frames, limits.max_words)
        return Inputs(sources, list(dataset.table(self._split)))

    def __missing__(self, task: str) -> Dataset:
        raise InputError(
            f"An extra task asks for the {task} data, but this run has {self._split} data only for "
            f"{' and '.join(self)}. Give --{task} DIR, or use datasets.inputs."
        )
