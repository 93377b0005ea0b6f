"""From a folder of submissions to marks."""

import math
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tqdm.auto import tqdm

from minimtvc.course.exercises.catalogue import EXERCISES, find
from minimtvc.course.exercises.exercise import Exercise
from minimtvc.course.grading.isolation import Mark, mark_in_own_process
from minimtvc.course.grading.sheets import earned, write_csv, write_gradescope
from minimtvc.course.grading.submissions import Submission, read_class
from minimtvc.data.tables import FilePath
from minimtvc.errors import InputError, a_few

DEFAULT_POINTS = 10.0


def grade(
    folder: FilePath,
    out: FilePath = "grades",
    *,
    exercises: Mapping[str, float] | None = None,
    single: bool = False,
    time_limit: float = 60,
    seed: int = 0,
    jobs: int | None = None,
) -> dict[str, dict[str, float]]:
    """Mark every student in `folder`, or with `single` the one student whose folder it is.

    exercises: points by name or by instructor's file. By default, all that anyone handed in.
    Writes `grades.csv` and each `results.json` under `out`. Returns the points by student.
    """
    folder, out = Path(folder), Path(out)
    _check_places(folder, out)
    if not 0 < time_limit < math.inf or (jobs is not None and jobs < 1):
        raise InputError("The time limit and the number of jobs must be above 0.")
    students = {folder.resolve().name: Submission(folder)} if single else read_class(folder)
    assigned = _assignment(exercises or _handed_in(students, folder))
    points = {name: worth for name, (_, _, worth) in assigned.items()}
    out.mkdir(parents=True, exist_ok=True)

    def mark(job: tuple[str, str]) -> Mark:
        submission, (source, exercise, _) = students[job[0]], assigned[job[1]]
        return _mark(submission, source, exercise, seed, time_limit)

    work = [(student, name) for student in students for name in assigned]
    marks: dict[str, dict[str, Mark]] = {student: {} for student in students}
    with ThreadPoolExecutor(jobs or _cores()) as pool:
        done = tqdm(pool.map(mark, work), total=len(work), unit="answer", disable=None)
        for found, (student, name) in zip(done, work, strict=True):
            marks[student][name] = found

    for student, own in marks.items():
        write_gradescope((out if single else out / student) / "results.json", own, points)
    write_csv(out / "grades.csv", marks, points)
    return {student: earned(own, points) for student, own in marks.items()}


def _check_places(folder: Path, out: Path) -> None:
    if not folder.is_dir():
        raise InputError(f"There is no folder of submissions at {folder}. Unzip an archive first.")
    if (out / "grades.csv").exists():
        raise InputError(
            f"{out / 'grades.csv'} exists, and is left as it is. Choose another --out."
        )
    if out.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"--out {out} is among the submissions. Choose a folder outside {folder}.")


def _handed_in(students: Mapping[str, Submission], folder: Path) -> dict[str, float]:
    found = [n for n, e in EXERCISES.items() if any(s.files_for(e) for s in students.values())]
    if not found:
        raise InputError(f"Nothing in {folder} answers a built-in exercise. Name one: --exercise.")
    return dict.fromkeys(found, DEFAULT_POINTS)


def _assignment(exercises: Mapping[str, float]) -> dict[str, tuple[str, Exercise, float]]:
    """By name: how a worker finds the exercise, the exercise, and its points."""
    assigned = {}
    for source, points in exercises.items():
        exercise = find(source)
        if exercise.name in assigned or not 0 <= points < math.inf:
            raise InputError(f"--exercise {source}: give it once, with points from 0 up.")
        is_ours = EXERCISES.get(exercise.name) is exercise
        locator = exercise.name if is_ours else str(Path(source).resolve())
        assigned[exercise.name] = (locator, exercise, points)
    return assigned


def _mark(submission: Submission, source: str, exercise: Exercise, seed: int, limit: float) -> Mark:
    files = submission.files_for(exercise)
    if not files:
        feedback = f"No file defines {exercise.answer_names[-1]}."
        unread = a_few(file.name for file in submission.unread)
        flags = (f"may be in {unread}, which could not be read",) if unread else ()
        return Mark(0, " ".join([feedback, *(f"It {flag}." for flag in flags)]), flags)
    # A starter left beside the real answer must not cost the student.
    marks = [mark_in_own_process(source, file, seed, limit) for file in files]
    return max(marks, key=lambda mark: (mark.share, -len(mark.flags)))


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
