"""A user's parts in a run. A checkpoint records their names and files, and never imports them."""

import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, TypedDict

from pydantic import BaseModel, ConfigDict

from minimtvc.decoding.hypothesis import Search
from minimtvc.errors import InputError, command_line
from minimtvc.layers import AdditiveAttention, Cell
from minimtvc.layers.attention import AttentionType
from minimtvc.layers.softmax import LossType
from minimtvc.layers.through_time import CellType, LoopType
from minimtvc.models.encoder import EncoderType
from minimtvc.training.adam import Optimizer, OptimizerType
from minimtvc.training.schedule import Schedule

# From (model, datasets) to (graph, examples), or to (graph, examples, validation examples).
TaskBuilder: TypeAlias = Callable[[Any, Any], tuple[Any, ...]]


class PartKeywords(TypedDict, total=False):
    """The keywords by which Python passes parts in. docs/extending.md describes each."""

    cell: CellType | None
    loop: LoopType | None
    attention: AttentionType | None
    encoder: EncoderType | None
    loss: LossType | None
    optimizer: OptimizerType | None
    schedule: Schedule | None
    search: Search | None
    task: TaskBuilder | None
    extra_tasks: Mapping[str, TaskBuilder] | None


KINDS = tuple(kind for kind in PartKeywords.__annotations__ if kind != "extra_tasks")
MODEL_KINDS = ("cell", "loop", "attention", "encoder")  # a run needs these even to caption

CHECKED_KINDS = (*MODEL_KINDS, "loss")  # these have a backward pass
# The setting that each of these takes the place of.
REPLACED_SETTINGS = {"loss": "label_smoothing", "schedule": "decay_steps"}

# What tells a class of each kind from the others.
_MARKS: dict[str, tuple[str, Callable[[type], bool]]] = {
    "cell": ("a subclass of Cell", lambda kind: issubclass(kind, Cell)),
    "attention": ("a subclass of AdditiveAttention", lambda k: issubclass(k, AdditiveAttention)),
    "optimizer": ("a subclass of Optimizer", lambda kind: issubclass(kind, Optimizer)),
    "loop": ("a subclass of Recurrent", lambda kind: hasattr(kind, "backward_to_x")),
}


class Part(NamedTuple):
    """A class or a function, and what `--part KIND=` must be followed by to load it again."""

    make: Any
    source: str | None

    @classmethod
    def of(cls, given: Any) -> "Part":
        if isinstance(given, Part):
            return given
        module = sys.modules.get(getattr(given, "__module__", ""))
        name, file = getattr(given, "__name__", ""), getattr(module, "__file__", None)
        if file and getattr(module, name, None) is given:
            return cls(given, f"{Path(file).resolve()}:{name}")
        return cls(given, getattr(given, "answer_file", None))

    @property
    def name(self) -> str:
        named = getattr(self.make, "func", self.make)  # also through functools.partial
        return str(getattr(named, "__name__", type(named).__name__))


# By kind. An extra task is under "task.NAME" or, until it has been given a name, under "task".
Parts: TypeAlias = dict[str, Part]


def given_parts(keywords: Mapping[str, Any]) -> Parts:
    tasks = {f"task.{name}": build for name, build in (keywords.get("extra_tasks") or {}).items()}
    given = {key: value for key, value in keywords.items() if key != "extra_tasks"} | tasks
    parts = {key: Part.of(value) for key, value in given.items() if value is not None}
    for key, part in parts.items():
        require_kind_of_part(key.partition(".")[0], part)
    if "loop" in parts and "encoder" in parts:
        raise InputError("Give a loop or an encoder, not both: an encoder takes the loop's place.")
    return parts


def require_kind_of_part(kind: str, part: Part) -> None:
    if kind not in KINDS:
        raise InputError(f"{kind!r} is no keyword or kind of part. The kinds: {', '.join(KINDS)}.")
    if not callable(part.make):
        raise InputError(f"The {kind} must be a class or a function, and not {part.make!r}.")
    if isinstance(part.make, type):
        wanted, fits = _MARKS.get(kind, ("", lambda _: True))
        others = [name for name, (_, is_it) in _MARKS.items() if name != kind and is_it(part.make)]
        if others or not fits(part.make):
            reason = f"Give it as the {others[0]}" if others else f"It must be {wanted}"
            raise InputError(f"{part.name} is no {kind}. {reason}.")


def makers(parts: Parts, kinds: Iterable[str]) -> dict[str, Any]:
    return {kind: parts[kind].make for kind in kinds if kind in parts}


def extra_tasks(parts: Parts) -> dict[str, TaskBuilder]:
    return {key[5:]: part.make for key, part in parts.items() if key.startswith("task.")}


class Recorded(BaseModel):
    """A part, as a checkpoint remembers it."""

    model_config = ConfigDict(frozen=True)

    name: str
    source: str | None = None  # None if it was in no file, or the run is older than `--part`


def record(parts: Parts) -> dict[str, Recorded]:
    return {key: Recorded(name=part.name, source=part.source) for key, part in parts.items()}


def part_options(recorded: Mapping[str, Recorded]) -> list[str]:
    """The words of a command that load these parts."""
    sources = {key: part.source or f"FILE.py:{part.name}" for key, part in recorded.items()}
    return [word for key, source in sources.items() for word in ("--part", f"{key}={source}")]


def require_parts(recorded: Mapping[str, Recorded], given: Parts, run: object) -> None:
    """Refuse to go on without a part that the run was trained with."""
    if all(key in given and given[key].name == part.name for key, part in recorded.items()):
        return
    named = " and ".join(f"the {key} {part.name}" for key, part in recorded.items())
    keywords = ", ".join(
        f"extra_tasks={{{key[5:]!r}: {part.name}}}" if "." in key else f"{key}={part.name}"
        for key, part in recorded.items()
    )
    unknown = any(part.source is None for part in recorded.values())
    raise InputError(
        f"{run} was trained with {named}, and opening a run never imports code. In Python, pass "
        f"{keywords} to minimtvc.Run or minimtvc.train. "
        + ("Below, FILE.py stands for the file that defines it. " * unknown)
        + f"To a command, add:\n  {command_line(*part_options(recorded))}"
    )
