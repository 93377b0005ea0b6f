"""Writing marks down: a CSV for the class, and Gradescope's results.json for a student."""

import csv
import json
import re
from collections.abc import Mapping
from pathlib import Path

from minimtvc.course.grading.isolation import Mark

# What a spreadsheet would turn into a formula, a number, a date or a truth value.
_NOT_TEXT = re.compile(
    r"[\W\d_]|(true|false)$|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W*\d", re.I
)


def earned(marks: Mapping[str, Mark], points: Mapping[str, float]) -> dict[str, float]:
    return {name: round(marks[name].share * points[name], 2) for name in points}


def write_csv(
    path: Path, marks: Mapping[str, Mapping[str, Mark]], points: Mapping[str, float]
) -> None:
    # The byte-order mark is how Excel knows that the names are UTF-8.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["student", *map(_as_text, points), "total", "out of", "flags"])
        for student, own in marks.items():
            scores = list(earned(own, points).values())
            numbers = [f"{x:g}" for x in (*scores, sum(scores), sum(points.values()))]
            flags = "; ".join(f"{name} {flag}" for name in points for flag in own[name].flags)
            writer.writerow([_as_text(student), *numbers, _as_text(flags)])


def write_gradescope(path: Path, marks: Mapping[str, Mark], points: Mapping[str, float]) -> None:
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
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"score": round(sum(scores.values()), 2), "tests": tests}, indent=2))


def _as_text(cell: str) -> str:
    return f"'{cell}" if _NOT_TEXT.match(cell) else cell
