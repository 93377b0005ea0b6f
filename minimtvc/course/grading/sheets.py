"""Writing marks down: the class's table and commonest mistakes, and each student's feedback."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from jinja2 import Environment, PackageLoader

from minimtvc.course.grading.isolation import Mark
from minimtvc.course.grading.roster import Student
from minimtvc.files import csv_text, write_text


def earned(marks: Mapping[str, Mark], points: Mapping[str, float]) -> dict[str, float]:
    return {name: round(marks[name].share * points[name], 2) for name in points}


def write_sheets(
    out: Path,
    students: Mapping[str, Student],
    marks: Mapping[str, Mapping[str, Mark]],
    points: Mapping[str, float],
    nobodys: list[str] | None,
    title: str,
) -> None:
    """nobodys: the files that were not graded, or None if this is one student and no class."""
    single = nobodys is None
    pages = Environment(loader=PackageLoader("minimtvc.course.grading"), autoescape=True)
    for student, work in marks.items():
        folder, scores = out if single else out / student, earned(work, points)
        _write_gradescope(folder / "results.json", work, points)
        page = pages.get_template("feedback.html")
        write_text(
            folder / "feedback.html",
            page.render(student=student, marks=work, scores=scores, points=points),
        )
    if not single:
        tallies = {name: _commonest(marks, name) for name in points}
        flags = {label: found for label in marks if (found := _flags(marks[label]))}
        write_text(
            out / "mistakes.html",
            pages.get_template("mistakes.html").render(
                tallies=tallies, size=len(marks), flags=flags, nobodys=nobodys
            ),
        )
    _write_canvas(out / "canvas.csv", students, marks, points, title)
    _write_csv(out / "grades.csv", students, marks, points)


def _commonest(
    marks: Mapping[str, Mapping[str, Mark]], exercise: str
) -> list[tuple[str, list[str]]]:
    """Each mistake with the students who made it, the commonest first."""
    students = defaultdict(list)
    for student, work in marks.items():
        if work[exercise].mistake:
            students[work[exercise].mistake].append(student)
    return sorted(students.items(), key=lambda item: -len(item[1]))


def _flags(marks: Mapping[str, Mark]) -> str:
    return "; ".join(f"{name} {flag}" for name, mark in marks.items() for flag in mark.flags)


def _id(student: Student) -> str | int:
    """Digits are left bare, so that the course system knows them again."""
    return int(student.id) if re.fullmatch(r"[1-9]\d{0,14}", student.id) else student.id


def _write_csv(
    path: Path,
    students: Mapping[str, Student],
    marks: Mapping[str, Mapping[str, Mark]],
    points: Mapping[str, float],
) -> None:
    rows: list[list[str | float]] = [["student", *points, "total", "out of", "flags", "id", "late"]]
    for label, student in students.items():
        scores, flags = list(earned(marks[label], points).values()), _flags(marks[label])
        rows.append(
            [
                label,
                *scores,
                sum(scores),
                sum(points.values()),
                flags,
                _id(student),
                "late" * student.is_late,
            ]
        )
    write_text(path, csv_text(rows))


def _write_canvas(
    path: Path,
    students: Mapping[str, Student],
    marks: Mapping[str, Mapping[str, Mark]],
    points: Mapping[str, float],
    title: str,
) -> None:
    """Canvas's gradebook finds a student by the ID, and wants these headings in this order."""
    rows: list[list[str | float]] = [
        [label, _id(student), "", sum(earned(marks[label], points).values())]
        for label, student in students.items()
        if student.system == "Canvas" and student.id.isdigit()
    ]
    if rows:
        possible: list[str | float] = ["Points Possible", "", "", sum(points.values())]
        write_text(path, csv_text([["Student", "ID", "Section", title], possible, *rows]))


def _write_gradescope(path: Path, marks: Mapping[str, Mark], points: Mapping[str, float]) -> None:
    scores = earned(marks, points)
    tests = [
        {
            "name": name,
            "score": scores[name],
            "max_score": points[name],
            "status": "passed" if mark.share == 1 and not mark.flags else "failed",
            "output": mark.feedback,
            "output_format": "text",
            "visibility": "visible",
        }
        for name, mark in marks.items()
    ]
    write_text(
        path, json.dumps({"score": round(sum(scores.values()), 2), "tests": tests}, indent=2)
    )
