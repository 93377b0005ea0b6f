"""Loading what `--part KIND=FILE:NAME` or `--part KIND=EXERCISE` names. This runs the file."""

import functools
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from minimtvc.course.exercises import as_part
from minimtvc.course.exercises.answers import run_module
from minimtvc.course.exercises.catalogue import find_for_answer
from minimtvc.course.exercises.exercise import describe_failure
from minimtvc.data.tables import FilePath
from minimtvc.errors import InputError
from minimtvc.layers import RNNCell
from minimtvc.runs.parts import KINDS, Part, Parts, require_kind_of_part
from minimtvc.runs.run import Run

BUILT_IN_PARTS = {("cell", "lstm"): None, ("cell", "rnn"): Part(RNNCell, "rnn")}


def split_option(option: str) -> tuple[str, str]:
    """From KIND=SOURCE to the two."""
    key, equals, source = (text.strip() for text in option.partition("="))
    key = key.replace("optimiser", "optimizer")
    if not (equals and source) or (key not in KINDS and not key.startswith("task.")):
        raise InputError(
            f"--part {option}: write KIND=FILE:NAME or KIND=EXERCISE, such as cell=parts.py:GRU. "
            f"The kinds are {', '.join(KINDS)}."
        )
    return key, source


def anchored(key: str, source: str, folder: Path) -> str:
    """The source with its file's whole path, so that it loads from any folder."""
    if (key, source) in BUILT_IN_PARTS:
        return source
    file, name = file_and_name(source)
    if name is None and not (folder / file).is_file():
        file = find_for_answer(source)[1]
    path = (folder / file).resolve()
    if not path.is_file():
        raise InputError(f"{key}={source}: there is no file {path}.")
    return f"{path}:{name}" if name else str(path)


def file_and_name(source: str) -> tuple[Path, str | None]:
    file, _, name = source.rpartition(":")
    # What follows the colon of a Windows drive is no name.
    is_named = bool(file) and name.isidentifier()
    return Path(file if is_named else source).expanduser(), name if is_named else None


def load_parts(options: Iterable[tuple[str, str]]) -> list[tuple[str, Part]]:
    """Each file runs once, however many parts it gives."""
    run_file, loaded = functools.cache(_run_file), []
    for key, source in options:
        source = anchored(key, source, Path.cwd())
        part = (
            BUILT_IN_PARTS[key, source]
            if (key, source) in BUILT_IN_PARTS
            else _load(source, run_file)
        )
        if part is not None:
            require_kind_of_part(key.partition(".")[0], part)
            loaded.append((key, part))
    return loaded


def _load(source: str, run_file: Callable[[Path], Mapping[str, Any]]) -> Part:
    file, name = file_and_name(source)
    if name is None:
        try:
            exercise, answer = find_for_answer(source)
        except InputError:
            raise InputError(
                f"{file} answers no exercise. Name its part, as in {file}:NAME."
            ) from None
        return Part(as_part(exercise, answer), source)
    if name not in (defined := run_file(file)):
        module = defined["__name__"]
        names = [n for n, value in defined.items() if getattr(value, "__module__", "") == module]
        raise InputError(f"{file} does not define {name}. It defines: {', '.join(names)}.")
    return Part(defined[name], source)


def _run_file(file: Path) -> Mapping[str, Any]:
    try:
        return run_module(file)
    except (Exception, SystemExit) as error:
        raise InputError(f"{file} does not run. {describe_failure(error)}") from None


def one_of_each(loaded: list[tuple[str, Part]]) -> dict[str, Any]:
    """As keywords for `train`. Several tasks with no name take those of their functions."""
    parts, keys = Parts(), [key for key, _ in loaded]
    for key, part in loaded:
        key = f"task.{part.name}" if key == "task" and keys.count(key) > 1 else key
        if parts.setdefault(key, part) != part:
            raise InputError(f"--part names the {key} twice. One model has one of each kind.")
    return dict(parts)


def runs_with(paths: Iterable[FilePath], loaded: list[tuple[str, Part]]) -> list[Run]:
    """Each run gets the parts that it was trained with. Any other part goes to all of them."""
    runs = [Run(path) for path in paths]
    known = [{(key, part.name) for key, part in run.parts.items()} for run in runs]
    spare = [(key, part) for key, part in loaded if (key, part.name) not in set().union(*known)]
    return [
        Run(
            run.checkpoint,
            **one_of_each([*spare, *(p for p in loaded if (p[0], p[1].name) in its)]),
        )
        for run, its in zip(runs, known, strict=True)
    ]
