"""What a student does with an exercise: start it, check it, and put it into the model."""

import getpass
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from minimtvc.course.exercises.answers import load_answer
from minimtvc.course.exercises.catalogue import EXERCISES, find
from minimtvc.course.exercises.exercise import Answer, Exercise
from minimtvc.course.exercises.judging import Result, judge
from minimtvc.course.exercises.kinds import GradientExercise
from minimtvc.data.tables import FilePath
from minimtvc.errors import InputError


def names() -> list[str]:
    return list(EXERCISES)


def starter(name: Exercise | FilePath, *, student: str | None = None) -> str:
    """The text of a student's file. `student`, by default the login name, chooses the bug."""
    exercise = find(name)
    argument = exercise.name if exercise.name in EXERCISES else "EXERCISE_FILE"
    heading = f"{exercise.title}.\n\nCheck your answer with: minimtvc exercise check {argument}"
    return f'"""{heading}\n"""\n\n{exercise.code(student or getpass.getuser())}'


def start(name: Exercise | FilePath, folder: FilePath = ".", *, student: str | None = None) -> Path:
    """Write the student's file, unless there is one already."""
    exercise = find(name)
    path, text = Path(folder, f"{exercise.identifier}.py"), starter(exercise, student=student)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise InputError(f"{path} exists, and is left as it is. Move it to start again.") from None
    return path


def check(
    name: Exercise | FilePath, *answer: Any, hints: int = 0, seed: int | None = None
) -> Result:
    """Judge an answer on fresh random inputs.

    The answer is a file, a dict by name, or the functions themselves. With none given, it is
    whatever the notebook has defined.
    """
    exercise = find(name)
    result = judge(exercise, _loader(exercise, answer), np.random.default_rng(seed))
    if result.score == 1:
        return result
    offered, location = list(exercise.hints), result.location
    if location is not None:
        line = [] if exercise.shows_line else [str(location.without_kind())]
        offered = [*line, *filter(None, [location.kind]), *offered]
    shown = [f"Hint {k}: {text}" for k, text in enumerate(offered[:hints], start=1)]
    if len(shown) < len(offered):
        more = len(shown) + 1
        shown.append(f"For hint {more} of {len(offered)}, add hints={more}.")
    return replace(result, hints=shown)


def as_part(name: Exercise | FilePath, *answer: Any, checked: bool = True) -> Any:
    """An answer as a class to pass as `cell=` or `attention=`. It must pass, if `checked`."""
    exercise = find(name)
    if not isinstance(exercise, GradientExercise) or exercise.part is None:
        fitting = [e.name for e in EXERCISES.values() if getattr(e, "part", None)]
        raise InputError(
            f"{exercise.name} is no part of the model. These are: {', '.join(fitting)}."
        )
    if checked and (result := check(exercise, *answer)).score < 1:
        raise InputError(f"Only a passing answer can go into the model.\n{result!r}")
    class_name = "Own" + exercise.name.title().replace("-", "")
    return exercise.part(class_name, *exercise.passes(_loader(exercise, answer)()))


def _loader(exercise: Exercise, given: tuple[Any, ...]) -> Callable[[], Answer]:
    wanted = exercise.answer_names
    match given:
        case ():
            return lambda: vars(sys.modules["__main__"])
        case (Mapping() as namespace,):
            return lambda: namespace
        case (str() | PathLike() as path,):
            if not Path(path).is_file():
                raise InputError(f"There is no {path}. Begin with: minimtvc exercise start")
            return lambda: load_answer(Path(path), wanted)
    if len(given) > len(wanted) or not all(map(callable, given)):
        raise InputError(f"Give a file, or these in order: {', '.join(wanted)}.")
    return lambda: dict(zip(wanted[-len(given) :], given, strict=True))
