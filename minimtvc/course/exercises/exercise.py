"""What every exercise has: a starter file, parts that earn credit, and hints."""

import inspect
import re
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from minimtvc.debugger.location import Location
from minimtvc.debugger.tracing import calls_during
from minimtvc.errors import InputError
from minimtvc.gradcheck import Report

# The student's functions or classes, by name.
Answer: TypeAlias = Mapping[str, Any]

PACKAGE = Path(__file__).parents[2]
# Library functions that are the answer to no exercise.
HELPERS = {"sigmoid", "softmax", "log_softmax", "_shifted", "array_module", "as_array"}
AUTOGRAD = {"torch", "jax", "tensorflow", "autograd"}


class Attempt(NamedTuple):
    """How an answer did on one draw of inputs."""

    passed: dict[str, bool]  # by part
    feedback: str = ""
    report: Report | None = None
    # Finds the first wrong line. That takes a while, so only one attempt is asked.
    locate: Callable[[], Location | None] = lambda: None
    is_forward_wrong: bool = False


@dataclass(frozen=True, kw_only=True)
class Exercise(ABC):
    name: str
    title: str
    hints: Sequence[str] = ()  # from a nudge to nearly the answer
    kind: str = "homework"
    file: str = ""  # the name of an instructor's file that defines it
    trials: int = 3
    shows_line: bool = True  # False: the first wrong line is a hint that must be asked for
    # Makes a part of the real model out of an answer's `functions`.
    part: Callable[..., Any] | None = None

    @property
    def identifier(self) -> str:
        return self.name.replace("-", "_")

    def __post_init__(self) -> None:
        if not self.identifier.isidentifier():
            raise InputError(f"{self.name!r} cannot name an exercise. Use letters and hyphens.")

    @property
    @abstractmethod
    def answer_names(self) -> tuple[str, ...]:
        """What the student's file defines. Fewer functions than these are taken as the last."""

    @property
    def wanted_names(self) -> tuple[str, ...]:
        """All that is taken from a notebook."""
        return self.answer_names

    def functions(self, answer: Answer) -> tuple[Any, ...]:
        """What the answer defines, callable by the names of the starter's arguments."""
        return tuple(answer[name] for name in self.answer_names)

    def for_student(self, student: str, class_seed: int) -> Self:
        """The version that this student must answer. Most exercises are the same for all."""
        return self

    def for_answer(self, answer: Answer) -> Self:
        """The version that this answer says that it is for."""
        return self

    def gradient_weights(self) -> Mapping[str, float] | None:
        """For partial credit. None if it is all or nothing."""
        return None

    def is_numerical(self, answer: Answer, generator: np.random.Generator) -> bool:
        """Does it measure the gradients that it was asked to derive?"""
        return False

    @property
    def checked_as(self) -> str:
        """What a student gives to `exercise check`."""
        return self.file or self.name

    @abstractmethod
    def code(self, student: str, class_seed: int = 0) -> str:
        """The starter's code."""

    @abstractmethod
    def attempt(self, answer: Answer, generator: np.random.Generator) -> Attempt:
        """Judge on one fresh draw."""

    @abstractmethod
    def rehearse(self, answer: Answer, generator: np.random.Generator) -> None:
        """Run the student's code once, and no code of the answer key's."""

    def is_shortcut(self, code: CodeType) -> bool:
        """Would a call to this function stand in for the student's own work?"""
        file = Path(code.co_filename)
        is_library = file.is_relative_to(PACKAGE) and not file.is_relative_to(PACKAGE / "course")
        return is_library and code.co_name not in HELPERS

    def flags(self, answer: Answer, generator: np.random.Generator) -> list[str]:
        def rehearse() -> None:
            with suppress(Exception, SystemExit):  # `attempt` reports it
                self.rehearse(answer, generator)

        calls = [code for code in calls_during(rehearse) if code.co_name[0] != "<"]
        paths = " ".join(Path(code.co_filename).as_posix() for code in calls)
        packages = set(re.findall(r"-packages/(\w+)/", paths))
        flags = [f"calls the library's {c.co_qualname}" for c in calls if self.is_shortcut(c)][:1]
        flags += [f"uses {name}" for name in sorted(AUTOGRAD & packages)[:1]]
        return flags


def called_like(ours: Callable[..., Any], theirs: Callable[..., Any]) -> Callable[..., Any]:
    """`theirs`, taking the argument names of `ours`, even if the student has renamed them."""
    names = list(inspect.signature(ours).parameters)
    try:
        inspect.signature(theirs).bind(**dict.fromkeys(names))
    except TypeError:
        return lambda **arguments: theirs(*(arguments[name] for name in names if name in arguments))
    return theirs


def describe_failure(error: BaseException) -> str:
    """An exception from a student's code, with the last line of theirs that it passed."""
    if isinstance(error, InputError):
        return str(error)
    libraries = (PACKAGE, Path(np.__file__).parent, Path(traceback.__file__).parent)
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not any(map(Path(frame.filename).is_relative_to, libraries))
        and not frame.filename.startswith("<frozen")
    ]
    if isinstance(error, NotImplementedError) and frames:
        return f"{frames[-1].name} is not written yet."
    place = f"In {frames[-1].name}, line {frames[-1].lineno}: {frames[-1].line}\n" if frames else ""
    return place + "".join(traceback.format_exception_only(error)).strip()[:1000]
