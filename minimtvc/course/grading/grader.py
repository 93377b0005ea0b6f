"""From a folder of submissions to marks."""

import logging
import math
import os
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tqdm import tqdm

from minimtvc.course.exercises.catalogue import EXERCISES, find
from minimtvc.course.exercises.exercise import Exercise
from minimtvc.course.exercises.kinds import weighted
from minimtvc.course.exercises.own import OwnExercise, is_same_student
from minimtvc.course.grading.isolation import UNWRITTEN, Job, Mark, mark_in_own_process
from minimtvc.course.grading.janitor import end_processes_in, scratch_folder
from minimtvc.course.grading.roster import Student, find_students
from minimtvc.course.grading.sheets import earned, write_sheets
from minimtvc.course.grading.submissions import Submission, unpack, work_in
from minimtvc.data.tables import FilePath
from minimtvc.errors import InputError, a_few
from minimtvc.files import locked

DEFAULT_POINTS = 10.0
MEMORY_LIMIT = 0.6  # GB. With the grader's own, that is within Gradescope's default of 768 MB

notice = logging.getLogger(__name__).warning


def grade(
    folder: FilePath,
    out: FilePath = "grades",
    *,
    exercises: Mapping[str, float] | None = None,
    weights: Mapping[str, float] | None = None,
    single: bool = False,
    student: str | None = None,
    depth: int | None = None,
    title: str = "minimtvc",
    class_seed: int = 0,
    time_limit: float = 60,
    memory_limit: float = MEMORY_LIMIT,
    seed: int = 0,
    jobs: int | None = None,
) -> dict[str, dict[str, float]]:
    """Mark every student in a folder or zip, or with `single` the one student whose folder it is.

    exercises: points by name or by instructor's file. By default, all that anyone handed in.
    weights: for partial credit, by exercise and gradient, such as {"layer-norm.x": 4}.
    depth: 1 if each folder is a student's, and 2 if each is a section's. title: for Canvas.
    Writes the marks and the feedback under `out`. Returns the points by student.
    """
    folder, out = Path(folder), Path(out)
    _check_places(folder, out)
    if not all(
        0 < x < math.inf
        for x in (time_limit, memory_limit, *(1 if n is None else n for n in (jobs, depth)))
    ):
        raise InputError("The limits of time and memory, the jobs and the depth must be above 0.")
    limits = {"seed": seed, "class_seed": class_seed, "seconds": time_limit}
    limits["gigabytes"] = memory_limit
    with locked(out / ".lock", f"Another grader is writing to {out}."), scratch_folder() as scratch:
        _check_places(folder, out)  # another may just have finished
        source = (
            folder
            if folder.is_dir()
            else _inside_wrapper(unpack(folder, scratch / "download"), single)
        )
        name = student or folder.resolve().name
        students, nobodys = (
            ({name: Student(name, files=work_in(source))}, [])
            if single
            else find_students(source, depth or 1)
        )
        work = {
            label: Submission(who.files, scratch / str(k) / "work")
            for k, (label, who) in enumerate(students.items())
        }
        assigned = _assignment(exercises or _handed_in(work, folder))
        asked = [exercise for _, exercise, _ in assigned.values()]
        shares = _by_exercise(weights or {}, asked)
        if not single:
            if depth is None:
                _refuse_sections(students, work, asked)
            _say_who(students, work, asked, class_seed)

        def mark(pair: tuple[str, str]) -> Mark:
            label, (locator, exercise, _) = pair[0], assigned[pair[1]]
            name = _name_for_the_cell(label, students, work, exercise)
            job = {"exercise": locator, "student": name, "weights": shares[exercise.name]}
            return _mark(work[label], exercise, job | limits)

        marks: dict[str, dict[str, Mark]] = {label: {} for label in students}
        pairs = [(label, name) for label in students for name in assigned]
        pool = ThreadPoolExecutor(jobs or (1 if single else _cores()))
        try:
            done = tqdm(pool.map(mark, pairs), total=len(pairs), unit="answer", disable=None)
            for found, (label, name) in zip(done, pairs, strict=True):
                marks[label][name] = found
                for flag in found.flags:
                    notice("%s: %s %s.", label, name, flag)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            end_processes_in(scratch)
        points = {name: worth for name, (_, _, worth) in assigned.items()}
        write_sheets(out, students, marks, points, None if single else nobodys, title)
    return {label: earned(marks[label], points) for label in marks}


def _inside_wrapper(folder: Path, single: bool) -> Path:
    """A folder that has been zipped comes back as the one thing in the archive."""
    inside = [path for path in folder.iterdir() if path.name != "__MACOSX"]
    is_wrapper = (
        len(inside) == 1 and inside[0].is_dir() and "_assignsubmission_" not in inside[0].name
    )
    return inside[0] if is_wrapper and not single else folder


def _check_places(folder: Path, out: Path) -> None:
    if not folder.exists():
        raise InputError(f"There is no folder or zip of submissions at {folder}.")
    if (out / "grades.csv").exists():
        raise InputError(
            f"{out / 'grades.csv'} exists, and is left as it is. Choose another --out."
        )
    if out.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"--out {out} is among the submissions. Choose a folder outside {folder}.")


def _handed_in(work: Mapping[str, Submission], folder: Path) -> dict[str, float]:
    found = [n for n, e in EXERCISES.items() if any(s.files_for(e) for s in work.values())]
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


def _by_exercise(
    weights: Mapping[str, float], asked: list[Exercise]
) -> dict[str, dict[str, float]]:
    found: dict[str, dict[str, float]] = {exercise.name: {} for exercise in asked}
    for key, weight in weights.items():
        name, _, gradient = key.partition(".")
        if name not in found:
            raise InputError(f"--weight {key}: write EXERCISE.INPUT, for one of {a_few(found)}.")
        found[name][gradient] = weight
    for exercise in asked:
        weighted(exercise, found[exercise.name])  # to refuse a bad one before any work is done
    return found


def _refuse_sections(
    students: Mapping[str, Student], work: Mapping[str, Submission], asked: list[Exercise]
) -> None:
    """If half the folders answer one exercise several times, each may hold several students."""
    plain = [label for label, student in students.items() if not student.system]
    crowded = [label for label in plain if any(len(work[label].written(e)) > 1 for e in asked)]
    if crowded and 2 * len(crowded) >= len(plain):
        raise InputError(
            f"There are several answers to one exercise in {a_few(crowded)}. If the folders are "
            "sections with students inside, add --depth 2. If each is one student's, add --depth 1."
        )


def _say_who(
    students: Mapping[str, Student],
    work: Mapping[str, Submission],
    asked: list[Exercise],
    class_seed: int,
) -> None:
    lines = [f"Found {len(students)} students:"]
    for label, student in students.items():
        facts = [
            f"{student.system} {student.id}".strip(),
            "late" * student.is_late,
            student.section,
        ]
        files = dict.fromkeys(
            work[label].name_of(f) for e in asked for f in work[label].files_for(e)
        )
        known = f" ({', '.join(filter(None, facts))})" if any(facts) else ""
        lines.append(f"  {label}{known}: {', '.join(files) or 'no answer'}")
    notice("%s", "\n".join(lines))
    cells = [exercise for exercise in asked if isinstance(exercise, OwnExercise)]
    seeds = Counter(
        s for each in work.values() for e in cells if (s := each.stated(e, "CLASS_SEED"))
    )
    if seeds and str(class_seed) not in seeds:
        seed = seeds.most_common(1)[0][0]
        notice(
            "No answer was made with the class seed %s. Did you mean --class-seed %s?",
            class_seed,
            seed,
        )


def _name_for_the_cell(
    label: str, students: Mapping[str, Student], work: Mapping[str, Submission], exercise: Exercise
) -> str:
    """With anonymous grading only the file has the name. It counts unless another has it too."""
    if not (students[label].is_anonymous and isinstance(exercise, OwnExercise)):
        return students[label].name
    stated = work[label].stated(exercise, "STUDENT") or label
    alike = [
        w for w in work.values() if is_same_student(w.stated(exercise, "STUDENT") or "", stated)
    ]
    return stated if len(alike) == 1 else label


def _mark(submission: Submission, exercise: Exercise, job: dict[str, Any]) -> Mark:
    files, unread = submission.files_for(exercise), [file.name for file in submission.unread]
    flags = [f"may be in {a_few(unread)}, which could not be read"] * bool(unread)
    if not files:
        if not flags and not submission.answers_anything():
            flags = [f"is in none of the files: {a_few(submission.names) or 'there are none'}"]
        feedback = " ".join(
            [f"No file defines {exercise.answer_names[-1]}.", *(f"It {f}." for f in flags)]
        )
        return Mark(share=0, feedback=feedback, flags=tuple(flags), mistake="It was not handed in")
    marks = {
        file: mark_in_own_process(
            Job(answer=file, cells=submission.cells.get(file), folder=submission.folder, **job)
        )
        for file in files
    }
    # A starter left beside the real answer must neither cost the student nor hide its feedback.
    real = {file: mark for file, mark in marks.items() if mark.mistake != UNWRITTEN} or marks
    best = max(real.values(), key=lambda mark: (mark.share, -len(mark.flags)))
    flags = flags * (best.share < 1 and not set(files) & set(submission.unread))
    if len(real) > 1:
        shares = ", ".join(
            f"{submission.name_of(file)} {mark.share:.0%}" for file, mark in real.items()
        )
        flags.append(f"has {len(real)} answers, of which the best counts: {shares}")
    return best.model_copy(update={"flags": (*best.flags, *flags)})


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
