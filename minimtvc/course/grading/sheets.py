"""Writing marks down: a CSV for the class, and Gradescope's results.json for a student."""

import json
from collections.abc import Mapping
from pathlib import Path

from minimtvc.course.grading.isolation import Mark
from minimtvc.files import csv_text, write_text


def earned(marks: Mapping[str, Mark], points: Mapping[str, float]) -> dict[str, float]:
    return {name: round(marks[name].share * points[name], 2) for name in points}


def write_csv(
    path: Path, marks: Mapping[str, Mapping[str, Mark]], points: Mapping[str, float]
) -> None:
    rows: list[list[str | float]] = [["student", *points, "total", "out of", "flags"]]
    for student, own in marks.items():
        scores = list(earned(own, points).values())
        flags = "; ".join(f"{name} {flag}" for name in points for flag in own[name].flags)
        rows.append([student, *scores, sum(scores), sum(points.values()), flags])
    write_text(path, csv_text(rows))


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
    write_text(
        path, json.dumps({"score": round(sum(scores.values()), 2), "tests": tests}, indent=2)
    )
