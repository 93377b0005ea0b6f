"""An experiment's TOML file: which rows to train, and which to test against which."""

import itertools
from collections.abc import Iterable, Mapping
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
from minimtvc.part_options import (
    BUILT_IN_PARTS,
    anchored,
    file_and_name,
    load_parts,
    one_of_each,
    split_option,
)
from minimtvc.runs.config import PRESETS, Count, Positive, Section, read_toml
from minimtvc.runs.parts import KINDS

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


def _parts(sources: dict[str, str], info: ValidationInfo) -> dict[str, str]:
    options = (split_option(f"{key}={source}") for key, source in sources.items())
    return whole_sources(options, info.context or Path.cwd())


def whole_sources(options: Iterable[tuple[str, str]], folder: Path) -> dict[str, str]:
    """Parts by kind, with their files' whole paths. A mistake shows here, before training."""
    sources = {key: anchored(key, source, folder) for key, source in options}
    loaded_parts(sources)
    return sources


def loaded_parts(sources: Mapping[str, str]) -> dict[str, Any]:
    return one_of_each(load_parts(sources.items()))


def parts_identity(sources: Mapping[str, str]) -> list[Any]:
    """Changes when a part's file is edited, and not when it is moved."""

    def identity(key: str, source: str) -> list[str]:
        file, name = file_and_name(source)
        return [source] if (key, source) in BUILT_IN_PARTS else [name or file.stem, read_text(file)]

    others = [[key, *identity(key, sources[key])] for key in sorted(sources) if key != "cell"]
    return [*identity("cell", sources.get("cell", "lstm")), *others]


Settings = Annotated[dict[str, Any], BeforeValidator(dotted)]
Values = Annotated[list[Any], Field(min_length=1), BeforeValidator(_listed)]


class FusionSettings(Section):
    text: Literal["captioning", "entailment"]  # whose training sentences the language model reads
    weights: Annotated[tuple[Positive, ...], Field(min_length=1)] = (0.05, 0.1, 0.2, 0.4)


class Row(Section):
    name: Annotated[str, AfterValidator(_file_name)]
    label: str = ""
    preset: str
    parts: Annotated[dict[str, str], BeforeValidator(dotted), AfterValidator(_parts)] = {}
    settings: Settings = {}
    sweep: Annotated[dict[str, Values], BeforeValidator(dotted)] = {}
    seeds: Annotated[Count, Field(le=100)] = 3
    ensemble: bool = False  # False: the mean of the seeds' scores
    each_feature_set: bool = False
    fusion: FusionSettings | None = None
    against: tuple[str, ...] = ()
    # The paper's scores, in the order of `metrics`, by backbone or under "any".
    paper: dict[str, tuple[float, ...]] = {}

    @model_validator(mode="before")
    @classmethod
    def _gather_parts(cls, row: Any) -> Any:
        """A row may write `cell = ...` for `parts.cell = ...`, and so for every kind."""
        if not isinstance(row, dict) or not isinstance(row.get("parts", {}), dict):
            return row
        parts = {key: row[key] for key in row if key in (*KINDS, "optimiser")}
        rest = {key: row[key] for key in row if key not in parts}
        return rest | {"parts": parts | row.get("parts", {})}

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
        raise InputError(": ".join(filter(None, parts)).rstrip(".") + ".") from None
