"""Judging an answer on several fresh draws, and telling the student how it went."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from html import escape

import numpy as np

from minimtvc.course.exercises.credit import Credit, partial_credit
from minimtvc.course.exercises.exercise import Answer, Attempt, Exercise, describe_failure
from minimtvc.debugger.location import Location
from minimtvc.errors import InputError
from minimtvc.gradcheck import Report
from minimtvc.gradcheck.report import COLOURS

REDRAWS = 5


@dataclass(frozen=True, repr=False)
class Result:
    name: str
    passed: dict[str, bool]  # by part: right on every draw
    feedback: str = ""
    report: Report | None = None
    flags: list[str] = field(default_factory=list)
    hints: list[str] = field(default_factory=list)
    loaded: bool = True
    location: Location | None = None  # the first wrong line
    shows_line: bool = True
    partial: Credit | None = None  # None if it is all or nothing
    is_forward_wrong: bool = False

    @property
    def line(self) -> int | None:
        return self.location.line if self.location else None

    @property
    def _shown(self) -> Location | None:
        """The kind of slip is held back as a hint."""
        return self.location.without_kind() if self.location and self.shows_line else None

    @property
    def _report(self) -> Report | None:
        return self.report if self.report is None else replace(self.report, location=self._shown)

    @property
    def score(self) -> float:
        """The share of the parts that are right, from 0 to 1."""
        return sum(self.passed.values()) / len(self.passed)

    @property
    def credit(self) -> float:
        """The share of the points that it earns. docs/grading.md gives the rule."""
        return self.partial.share if self.partial else float(self.score == 1)

    @property
    def ok(self) -> bool:
        return self.score == 1 and not self.flags

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        report = str(self._shown or "") if self.report is None else repr(self._report)
        return "\n".join(filter(None, [self._headline(), self.feedback, report, *self._notes()]))

    def _repr_html_(self) -> str:
        colour = COLOURS["right" if self.ok else "inconclusive"]
        html = f'<p><b style="color:{colour}">{escape(self._headline())}</b></p>'
        if self.feedback:
            style = "white-space:pre-wrap;font-family:monospace"
            html += f'<pre style="{style}">{escape(self.feedback)}</pre>'
        if self._report is not None:
            html += self._report._repr_html_()
        elif self._shown:
            html += self._shown.html()
        style = "white-space:pre-wrap"
        return html + "".join(f'<p style="{style}">{escape(note)}</p>' for note in self._notes())

    def _headline(self) -> str:
        if self.score == 1:
            return f"{self.name}: {'passed' if self.ok else 'right, but not your own work'}."
        parts = f" {sum(self.passed.values())} of {len(self.passed)} parts are right."
        return f"{self.name}: not yet.{parts if self.score else ''}"

    def _notes(self) -> list[str]:
        return [*(f"Flagged: it {flag}." for flag in self.flags), *self.hints]


def judge(exercise: Exercise, load: Callable[[], Answer], generator: np.random.Generator) -> Result:
    """Whatever the student's code does, on loading or later, ends up in the result."""
    try:
        answer = load()
    except (Exception, SystemExit) as error:
        return Result(exercise.name, {"runs": False}, describe_failure(error), loaded=False)
    try:
        if not any(name in answer for name in exercise.answer_names):
            raise InputError(f"The answer must define {' and '.join(exercise.answer_names)}.")
        exercise, attempts = exercise.for_answer(answer), []
        for _ in range(exercise.trials):
            attempts.append(_conclusive(exercise, answer, generator))
            if not all(attempts[-1].passed.values()):
                break
    except (Exception, SystemExit) as error:
        return Result(exercise.name, {"runs": False}, describe_failure(error))
    passed = {part: all(a.passed[part] for a in attempts) for part in attempts[0].passed}
    flags = exercise.flags(answer, generator)
    if any(right for part, right in passed.items() if part != "forward"):
        with suppress(Exception, SystemExit):  # code that fails here has not shown any sign
            if exercise.is_numerical(answer, generator):
                feedback = "Its gradients are measured, and the exercise is to derive them."
                flags.append("differentiates numerically")
                return Result(exercise.name, dict.fromkeys(passed, False), feedback, flags=flags)
    if all(passed.values()):
        remarks = attempts[-1].report.remarks if attempts[-1].report is not None else ()
        return Result(exercise.name, passed, " ".join(remarks), flags=flags)
    _, feedback, report, locate, is_forward_wrong = attempts[-1]
    location, weights = locate(), exercise.gradient_weights()
    if report is not None:
        report = replace(report, location=location)
    return Result(
        exercise.name,
        passed,
        feedback,
        report,
        flags,
        location=location,
        shows_line=exercise.shows_line,
        partial=partial_credit(passed, weights, report, location) if weights is not None else None,
        is_forward_wrong=is_forward_wrong,
    )


def _conclusive(exercise: Exercise, answer: Answer, generator: np.random.Generator) -> Attempt:
    """A draw that happens to hide a gradient is nobody's fault, so draw again."""
    for _ in range(REDRAWS):
        attempt = exercise.attempt(answer, generator)
        findings = {} if attempt.report is None else attempt.report.findings
        if all(finding.verdict != "inconclusive" for finding in findings.values()):
            break
    return attempt
