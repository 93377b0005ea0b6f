"""Writing marks down: the class's table and commonest mistakes, and each student's feedback."""

import json
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from jinja2 import Environment, PackageLoader

from minimtvc.course.grading.isolation import Mark
from minimtvc.files import csv_text, write_text


def earned(marks: Mapping[str, Mark], points: Mapping[str, float]) -> dict[str, float]:
    return {name: round(marks[name].share * points[name], 2) for name in points}


def write_sheets(
    out: Path, marks: Mapping[str, Mapping[str, Mark]], points: Mapping[str, float], single: bool
) -> None:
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
        write_text(
            out / "mistakes.html",
            pages.get_template("mistakes.html").render(tallies=tallies, size=len(marks)),
        )
    _write_csv(out / "grades.csv", marks, points)


def _commonest(
    marks: Mapping[str, Mapping[str, Mark]], exercise: str
) -> list[tuple[str, list[str]]]:
    """Each mistake with the students who made it, the commonest first."""
    students = defaultdict(list)
    for student, work in marks.items():
        if work[exercise].mistake:
            students[work[exercise].mistake].append(student)
    return sorted(students.items(), key=lambda item: -len(item[1]))


def _write_csv(
    path: Path, marks: Mapping[str, Mapping[str, Mark]], points: Mapping[str, float]
) -> None:
    rows: list[list[str | float]] = [["student", *points, "total", "out of", "flags"]]
    for student, work in marks.items():
        scores = list(earned(work, points).values())
        flags = "; ".join(f"{name} {flag}" for name in points for flag in work[name].flags)
        rows.append([student, *scores, sum(scores), sum(points.values()), flags])
    write_text(path, csv_text(rows))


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
