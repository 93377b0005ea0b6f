"""From a folder of submissions to marks."""

import math
import os
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from minimtvc.course.exercises.catalogue import EXERCISES, find
from minimtvc.course.exercises.exercise import Exercise
from minimtvc.course.grading.isolation import Job, Mark, mark_in_own_process
from minimtvc.course.grading.sheets import earned, write_sheets
from minimtvc.course.grading.submissions import Submission, read_class, unpack, work_in
from minimtvc.data.tables import FilePath
from minimtvc.errors import InputError, a_few

DEFAULT_POINTS = 10.0


def grade(
    folder: FilePath,
    out: FilePath = "grades",
    *,
    exercises: Mapping[str, float] | None = None,
    single: bool = False,
    student: str | None = None,
    class_seed: int = 0,
    time_limit: float = 60,
    memory_limit: float = 2,
    seed: int = 0,
    jobs: int | None = None,
) -> dict[str, dict[str, float]]:
    """Mark every student in a folder or zip, or with `single` the one student whose folder it is.

    exercises: points by name or by instructor's file. By default, all that anyone handed in.
    Writes the marks and the feedback under `out`. Returns the points by student.
    """
    folder, out = Path(folder), Path(out)
    _check_places(folder, out)
    if not all(
        0 < limit < math.inf for limit in (time_limit, memory_limit, 1 if jobs is None else jobs)
    ):
        raise InputError("The limits of time and memory, and the number of jobs, must be above 0.")
    limits = {
        "seed": seed,
        "class_seed": class_seed,
        "seconds": time_limit,
        "gigabytes": memory_limit,
    }
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
        scratch, name = Path(temporary), student or folder.resolve().name
        source = (
            folder
            if folder.is_dir()
            else _inside_wrapper(unpack(folder, scratch / "download"), single)
        )
        if single:
            students = {name: Submission(name, work_in(source), scratch / "work")}
        else:
            students = read_class(source, scratch)
        assigned = _assignment(exercises or _handed_in(students, folder))
        out.mkdir(parents=True, exist_ok=True)
        work = [(learner, name) for learner in students for name in assigned]
        marks: dict[str, dict[str, Mark]] = {learner: {} for learner in students}
        with ThreadPoolExecutor(jobs or _cores()) as pool:
            done = pool.map(
                lambda job: _mark(students[job[0]], *assigned[job[1]][:2], limits), work
            )
            for found, (learner, name) in zip(
                tqdm(done, total=len(work), unit="answer", disable=None), work, strict=True
            ):
                marks[learner][name] = found

    points = {name: worth for name, (_, _, worth) in assigned.items()}
    write_sheets(out, marks, points, single)
    return {learner: earned(marks[learner], points) for learner in marks}


def _inside_wrapper(folder: Path, single: bool) -> Path:
    """A folder that has been zipped comes back as the one thing in the archive."""
    inside = [path for path in folder.iterdir() if path.name != "__MACOSX"]
    return inside[0] if len(inside) == 1 and inside[0].is_dir() and not single else folder


def _check_places(folder: Path, out: Path) -> None:
    if not folder.exists():
        raise InputError(f"There is no folder or zip of submissions at {folder}.")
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


def _mark(submission: Submission, source: str, exercise: Exercise, limits: dict[str, Any]) -> Mark:
    files = submission.files_for(exercise)
    if not files:
        feedback = f"No file defines {exercise.answer_names[-1]}."
        unread = a_few(file.name for file in submission.unread)
        flags = (f"may be in {unread}, which could not be read",) if unread else ()
        feedback = " ".join([feedback, *(f"It {flag}." for flag in flags)])
        return Mark(share=0, feedback=feedback, flags=flags, mistake="It was not handed in")
    job = partial(Job, exercise=source, folder=submission.folder, student=submission.name, **limits)
    # A starter left beside the real answer must not cost the student.
    marks = [
        mark_in_own_process(job(answer=file, cells=submission.cells.get(file))) for file in files
    ]
    return max(marks, key=lambda mark: (mark.share, -len(mark.flags)))


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
