"""What a student does with an exercise: start it, check it, and put it into the model."""

import getpass
import logging
import re
import shlex
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from minimtvc.course.exercises.answers import load_answer
from minimtvc.course.exercises.bugs import BugExercise
from minimtvc.course.exercises.catalogue import EXERCISES, find
from minimtvc.course.exercises.exercise import Answer, Exercise
from minimtvc.course.exercises.judging import Result, judge
from minimtvc.course.exercises.own import OwnExercise, name_words
from minimtvc.course.exercises.rules import broken_rule, pointer
from minimtvc.data.tables import FilePath, read_text
from minimtvc.errors import InputError

_STARTED: dict[str, Path] = {}  # by exercise: the file that `start` last wrote


def names() -> list[str]:
    return list(EXERCISES)


def starter(name: Exercise | FilePath, *, student: str | None = None, class_seed: int = 0) -> str:
    """The text of a student's file. `student` chooses a hunt's bug, or a cell of one's own."""
    exercise = find(name)
    if isinstance(exercise, OwnExercise) and not name_words(student or ""):
        raise InputError('Give your full name, as your course lists it: --student "Ada Lovelace".')
    command = f"minimtvc exercise check {shlex.quote(exercise.checked_as)}"
    heading = f"{exercise.title}.\n\nCheck your answer with: {command}"
    return f'"""{heading}\n"""\n\n{exercise.code(student or getpass.getuser(), class_seed)}'


def start(
    name: Exercise | FilePath,
    folder: FilePath = ".",
    *,
    student: str | None = None,
    class_seed: int = 0,
) -> Path:
    """Write the student's file, unless there is one already."""
    exercise = find(name)
    text = starter(exercise, student=student, class_seed=class_seed)
    path = Path(folder, f"{exercise.identifier}.py")
    _STARTED[exercise.name] = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        notice, mine = f"{path} exists, and is left as it is.", read_text(path)
        if any(line not in mine for line in re.findall(r"(?m)^(?:STUDENT|CLASS_SEED) =.*\n", text)):
            notice += " It was made with another name or class seed. Move it away to start anew."
        logging.getLogger(__name__).warning("%s", notice)
    return path


def check(
    name: Exercise | FilePath, *answer: Any, hints: int = 0, seed: int | None = None
) -> Result:
    """Judge an answer on fresh random inputs.

    The answer is a file, a dict by name, or the functions themselves. With none given, it is
    whatever the notebook has defined or, for a bug hunt or your own cell, what `start` wrote.
    """
    exercise = find(name)
    result = judge(exercise, _loader(exercise, answer), np.random.default_rng(seed))
    if result.score == 1:
        return result
    # The hints and the rules are about the backward pass.
    offered, location = [*exercise.hints] * (not result.is_forward_wrong), result.location
    if location is not None:
        line = [] if exercise.shows_line else [str(location.without_kind())]
        rule = None if exercise.kind == "rule" or result.is_forward_wrong else broken_rule(location)
        offered = [*line, *filter(None, [location.kind, rule and pointer(rule)]), *offered]
    shown = [f"Hint {k}: {text}" for k, text in enumerate(offered[:hints], start=1)]
    if len(shown) < len(offered):
        more = len(shown) + 1
        shown.append(f"For hint {more} of {len(offered)}, add hints={more}.")
    return replace(result, hints=shown)


def as_part(name: Exercise | FilePath, *answer: Any, checked: bool = True) -> Any:
    """An answer as a part, such as `cell=` or `optimizer=` takes. It must pass, if `checked`.

    With no answer given, it is the notebook's or, if that defines none, the exercise's file.
    """
    exercise = find(name)
    if exercise.part is None:
        fitting = ", ".join(known.name for known in EXERCISES.values() if known.part)
        raise InputError(f"{exercise.name} is no part of the model. These are: {fitting}.")
    answer = answer or _default_answer(exercise)
    if checked and (result := check(exercise, *answer)).score < 1:
        raise InputError(f"Only a passing answer can go into the model.\n{result!r}")
    loaded = _loader(exercise, answer)()
    part = exercise.part(*exercise.for_answer(loaded).functions(loaded))
    part.__name__ = "Own" + exercise.name.removeprefix("own-").title().replace("-", "")
    part.check_gradient = False  # that has been done above, or declined
    if answer and isinstance(answer[0], str | PathLike):
        part.answer_file = str(Path(answer[0]).resolve())
    return part


def _default_answer(exercise: Exercise) -> tuple[Path, ...]:
    """The student's file, unless the notebook or script that is running has an answer."""
    found = vars(sys.modules["__main__"]).get(exercise.answer_names[-1])
    # The notebook may have imported the library's function of that name, which is no answer.
    if found is not None and not getattr(found, "__module__", "").startswith("minimtvc."):
        return ()
    file = _STARTED.get(exercise.name, Path(f"{exercise.identifier}.py"))
    return (file,)


def _loader(exercise: Exercise, given: tuple[Any, ...]) -> Callable[[], Answer]:
    wanted, notebook = exercise.answer_names, vars(sys.modules["__main__"])
    if not given and isinstance(exercise, BugExercise | OwnExercise):
        given = _default_answer(exercise)
    match given:
        case ():
            return lambda: notebook
        case (Mapping() as namespace,):
            return lambda: namespace
        case (str() | PathLike() as path,):
            if not Path(path).is_file():
                raise InputError(f"There is no {path}. Begin with: minimtvc exercise start")
            return lambda: load_answer(Path(path), exercise.wanted_names)
    if len(given) > len(wanted) or not all(map(callable, given)):
        raise InputError(f"Give a file, or these in order: {', '.join(wanted)}.")
    return lambda: dict(zip(wanted[-len(given) :], given, strict=True))
