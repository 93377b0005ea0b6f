"""From an experiment and its data to the trainings that it needs, each of them once."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from minimtvc.errors import InputError
from minimtvc.evaluation.java import meteor_problem
from minimtvc.experiments.reproduce.datasets import DatasetFolder
from minimtvc.experiments.reproduce.experiment import Experiment, Row, parts_identity
from minimtvc.experiments.reproduce.jobs import Training
from minimtvc.runs.config import DATA_TASKS, Config, flat_settings, load_config
from minimtvc.runs.train import FOLDERS, without_meteor
from minimtvc.seeds import digest

# If rows differed in one of these, their scores would not say which model is better.
COMMON = (
    "primary",
    "data.min_word_count",
    "data.tokens",
    "training.select_by",
    "training.tokenizer",
)
MAX_CHOICES = 1000
# Part of every run's name. Raise it when the same settings come to train another model.
RECIPE_VERSION = 2


@dataclass(frozen=True)
class Candidate:
    choice: dict[str, Any]  # its values of the swept keys
    trainings: list[Training]  # one a seed


@dataclass(frozen=True)
class Line:
    """A row of the experiment, on one set of features."""

    name: str
    label: str
    row: Row
    data: dict[str, DatasetFolder]  # by task
    candidates: list[Candidate]

    @property
    def trainings(self) -> list[Training]:
        return [training for candidate in self.candidates for training in candidate.trainings]

    @property
    def config(self) -> Config:
        return self.trainings[0].config


@dataclass(frozen=True)
class Planner:
    experiment: Experiment
    datasets: Mapping[str, list[DatasetFolder]]
    out: Path
    is_small: bool
    on_shapes: bool
    overrides: Mapping[str, Any]
    most_seeds: int | None

    def lines(self) -> list[Line]:
        lines = [line for row in self.experiment.rows for line in self._lines(row)]
        settings = [flat_settings(training.config) for line in lines for training in line.trainings]
        if differing := [key for key in COMMON if len({flat[key] for flat in settings}) > 1]:
            raise InputError(
                f"The rows differ in {differing[0]}, so their scores could not be compared. "
                "Set it once, under [settings]."
            )
        return lines

    def _lines(self, row: Row) -> list[Line]:
        if math.prod(map(len, row.sweep.values())) > MAX_CHOICES:
            raise InputError(f"Row {row.name!r} sweeps more than {MAX_CHOICES:,} combinations.")
        main = {task: folders[0] for task, folders in self.datasets.items()}
        others = self.datasets.get("captioning", [])[1:] if row.each_feature_set else []
        lines = []
        for data in [main, *(main | {"captioning": other} for other in others)]:
            name, label = row.name, row.label or row.name
            if others:
                backbone = data["captioning"].backbone
                label = f"{label} ({backbone})"
                name = name if data is main else f"{name}.{backbone.replace('/', '-')}"
            candidates = [Candidate(c, self._trainings(row, c, data)) for c in row.choices()]
            lines.append(Line(name, label, row, data, candidates))
        return lines

    def _trainings(
        self, row: Row, choice: Mapping[str, Any], data: Mapping[str, DatasetFolder]
    ) -> list[Training]:
        asked = {**self.experiment.settings, **row.settings, **self.overrides, **choice}
        if fixed := [key for key in asked if key in ("seed", *FOLDERS)]:
            raise InputError(f"{fixed[0]} is not a setting here. Use seeds, and the data options.")
        scale = small_settings(row.preset, self.on_shapes) if self.is_small else {}
        config = load_config(row.preset, scale | asked | {"data.one_vocabulary": True})
        if "METEOR" in config.training.select_by and meteor_problem():
            select_by = without_meteor(config.training.select_by)
            config = load_config(config, {"training.select_by": select_by})

        lends_words = ("captioning", "entailment")
        used = {task: data[task] for task in data if task in (*lends_words, *config.blocks)}
        # Named by all that decides its result, a run is reused exactly when it may be.
        settings = config.model_dump(mode="json", exclude_defaults=True, exclude={"speed"})
        contents = {task: used[task].digest for task in used}
        name = (
            f"{row.preset}-{digest(RECIPE_VERSION, settings, contents, parts_identity(row.parts))}"
        )
        folders = {f"data.{task}": used[task].folder for task in used}
        seeds = min(row.seeds, self.most_seeds or (SMALL_SEEDS if self.is_small else row.seeds))
        return [
            Training(
                folder=self.out / "runs" / f"{name}-seed{seed}",
                config=load_config(config, folders | {"seed": seed}),
                parts=row.parts,
            )
            for seed in range(seeds)
        ]


def require_data(line: Line) -> None:
    needed = {task for run in line.trainings for task in run.config.blocks if task in DATA_TASKS}
    needed |= {line.row.fusion.text} if line.row.fusion else set()
    if missing := sorted(needed - set(line.data)):
        raise InputError(
            f"Row {line.name!r} needs --{missing[0]} DIR. Give it, or choose by --row."
        )
    for split in ("train", "val", "test"):
        line.data[line.config.primary].dataset.table(split)


SMALL_SEEDS = 3
_SCALED = ("data.max_frames", "model.embedding_size", "model.hidden_size", "model.init_range")


def small_settings(preset: str, on_shapes: bool) -> dict[str, Any]:
    """What `--scale small` changes in a preset. The mixing keeps its ratio, in shorter blocks."""
    pattern, shortening = ("shapes", 25) if on_shapes else ("small-attention", 5)
    small, config = flat_settings(load_config(pattern)), load_config(preset)
    settings = {key: small[key] for key in small if key in _SCALED or key.startswith("training.")}
    if len(config.training.select_by) == 1:  # M-VAD has too few references for any but METEOR
        settings["training.select_by"] = config.training.select_by
    if config.mixing.get(config.primary, 0) >= 100:  # the paper's blocks, and no shorter ones
        settings |= {f"mixing.{task}": max(1, n // shortening) for task, n in config.mixing.items()}
    return settings
