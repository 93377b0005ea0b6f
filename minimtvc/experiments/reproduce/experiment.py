"""An experiment's TOML file: which rows to train, and which to test against which."""

import itertools
import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from minimtvc.data.tables import FilePath, read_text
from minimtvc.errors import InputError
from minimtvc.evaluation import METRICS
from minimtvc.layers import Cell, RNNCell
from minimtvc.layers.through_time import CellType
from minimtvc.runs.config import PRESETS, Count, Positive, Section, read_toml

BUILT_IN_FOLDER = Path(__file__).parent / "built_in"
BUILT_IN = sorted(file.stem for file in BUILT_IN_FOLDER.glob("*.toml"))

Metric = Literal["BLEU-4", "METEOR", "ROUGE-L", "CIDEr-D"]


def dotted(settings: Any) -> Any:
    """TOML reads `training.dropout = 0.2` as a table in a table. Give it back its dots."""
    if not isinstance(settings, Mapping):
        return settings
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, Mapping) and not value.keys() & {"from", "to", "count"}:
            flat |= {f"{key}.{inner}": leaf for inner, leaf in dotted(value).items()}
        else:
            flat[key] = value
    return flat


class LogRange(Section):
    """Values at equal intervals on a log scale, as in appendix B."""

    start: Annotated[int | float, Field(alias="from", gt=0)]
    to: Annotated[int | float, Field(gt=0)]
    count: Annotated[int, Field(ge=2, le=100)]

    def values(self) -> list[Any]:
        are_whole = isinstance(self.start, int) and isinstance(self.to, int)
        points = np.geomspace(self.start, self.to, self.count)
        return list(dict.fromkeys(round(x) if are_whole else float(f"{x:.3g}") for x in points))


def _listed(values: Any) -> Any:
    return LogRange.model_validate(values).values() if isinstance(values, Mapping) else values


def _file_name(name: str) -> str:
    if not name.replace("-", "").replace("_", "").isalnum() or name != name.lower():
        raise ValueError("use lower-case letters, digits, - and _, since it names a file")
    return name


def _cell(name: str, info: ValidationInfo) -> str:
    name = anchored_cell(name, info.context or Path.cwd())
    load_cell(name)  # so that a mistake is found before any training
    return name


Settings = Annotated[dict[str, Any], BeforeValidator(dotted)]
Values = Annotated[list[Any], Field(min_length=1), BeforeValidator(_listed)]


class FusionSettings(Section):
    text: Literal["captioning", "entailment"]  # whose training sentences the language model reads
    weights: Annotated[tuple[Positive, ...], Field(min_length=1)] = (0.05, 0.1, 0.2, 0.4)


class Row(Section):
    name: Annotated[str, AfterValidator(_file_name)]
    label: str = ""
    preset: str
    cell: Annotated[str, AfterValidator(_cell)] = "lstm"
    settings: Settings = {}
    sweep: Annotated[dict[str, Values], BeforeValidator(dotted)] = {}
    seeds: Annotated[Count, Field(le=100)] = 3
    ensemble: bool = False  # False: the mean of the seeds' scores
    each_feature_set: bool = False
    fusion: FusionSettings | None = None
    against: tuple[str, ...] = ()
    # The paper's scores, in the order of `metrics`, by backbone or under "any".
    paper: dict[str, tuple[float, ...]] = {}

    def choices(self) -> list[dict[str, Any]]:
        """Every combination of the swept values. With no sweep there is one, and it is empty."""
        combinations = itertools.product(*self.sweep.values())
        return [dict(zip(self.sweep, values, strict=True)) for values in combinations]


class Experiment(Section):
    title: str = "Experiment"
    metrics: Annotated[tuple[Metric, ...], Field(min_length=1)] = METRICS  # type: ignore[assignment]
    settings: Settings = {}
    paper_data: dict[str, dict[str, int]] = {}  # by task: the paper's clips or premises a split
    notes: tuple[str, ...] = ()
    rows: Annotated[tuple[Row, ...], Field(min_length=1)]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        names = [row.name for row in self.rows]
        for row in self.rows:
            if names.count(row.name) > 1:
                raise ValueError(f"two rows are named {row.name!r}")
            if unknown := [other for other in row.against if other not in names]:
                raise ValueError(f"row {row.name!r} is against {unknown[0]!r}, which is no row")
            if row.preset not in PRESETS:
                raise ValueError(f"{row.preset!r} is not one of the presets, {', '.join(PRESETS)}")
            if any(len(scores) != len(self.metrics) for scores in row.paper.values()):
                raise ValueError(f"row {row.name!r} needs one of the paper's scores a metric")
        return self


def load_experiment(source: FilePath) -> Experiment:
    path = BUILT_IN_FOLDER / f"{source}.toml" if source in BUILT_IN else Path(source)
    if not path.is_file():
        raise InputError(f"{source} is not a file, or one of the built-in {', '.join(BUILT_IN)}.")
    try:
        return Experiment.model_validate(read_toml(path), context=path.parent)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(str(part + 1 if isinstance(part, int) else part) for part in first["loc"])
        problem = "unknown key" if first["type"] == "extra_forbidden" else first["msg"]
        parts = (str(source), place, problem.removeprefix("Value error, "))
        raise InputError(": ".join(filter(None, parts)) + ".") from None


BUILT_IN_CELLS: dict[str, CellType | None] = {"lstm": None, "rnn": RNNCell}


def anchored_cell(name: str, folder: Path) -> str:
    """A file's path counts from the experiment's folder."""
    if name in BUILT_IN_CELLS:
        return name
    file, _, kind = name.rpartition(":")
    if not (folder / file).is_file():
        raise InputError(
            f"The cell {name!r} is not lstm, rnn, or FILE.py:CLASS with a file in {folder}."
        )
    return f"{(folder / file).resolve()}:{kind}"


def load_cell(name: str) -> CellType | None:
    """Runs the file. None stands for the model's own LSTM."""
    if name in BUILT_IN_CELLS:
        return BUILT_IN_CELLS[name]
    file, _, kind = name.rpartition(":")
    try:
        found = runpy.run_path(file).get(kind)
    except Exception as error:
        raise InputError(f"{file} cannot be run: {type(error).__name__}: {error}") from None
    if not (isinstance(found, type) and issubclass(found, Cell)):
        raise InputError(f"{file} has no subclass of Cell that is named {kind!r}.")
    return found


def cell_identity(name: str) -> list[str]:
    """Changes when the cell's file is edited, and not when it is moved."""
    file, _, kind = name.rpartition(":")
    return [kind, read_text(file)] if file else [kind]
