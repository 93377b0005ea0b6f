"""Who handed in what, from the names in a folder or in a course system's download."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from minimtvc.course.grading.submissions import is_work, is_work_folder, work_in
from minimtvc.errors import InputError, a_few

# How each system names a student's file or folder. Anonymous Canvas files have no name.
SYSTEMS = {
    "Moodle": r"(?P<name>.+)_(?P<id>\d+)_assignsubmission_(?:onlinetext|file)_?(?P<file>.*)",
    "Blackboard": r"(?P<id>.+)_attempt_(?P<upload>\d{4}(?:-\d\d){5})_?(?P<file>.*)",
    "Canvas": r"(?:(?P<name>.*?[^\d_].*?)_)??(?P<late>LATE_)?(?P<id>anon_(?!LATE_)[^\W_]+|\d+)"
    r"(?:_(?P<upload>\d{3,})|(?=_(?:text|link)\.html$))_(?P<file>.+)",
}


@dataclass
class Student:
    name: str
    system: str = ""
    id: str = ""
    is_late: bool = False
    is_anonymous: bool = False
    section: str = ""
    files: dict[Path, Path] = field(default_factory=dict)  # by the path that each should have


def find_students(folder: Path, depth: int = 1) -> tuple[dict[str, Student], list[str]]:
    """The students, each under a label that no other has, and the files that are nobody's.

    depth: 2 if the folders are sections, each with its students inside.
    """
    nobodys: list[str] = []
    students = list(_students_in(folder, folder, depth, nobodys))
    if nobodys:
        message = "Not graded, being no folder, .py file, notebook or zip: %s"
        logging.getLogger(__name__).warning(message, a_few(nobodys, len(nobodys)))
    if not students:
        raise InputError(f"{folder} holds no submissions: a folder or a file for each student.")
    labels = [student.name for student in students]
    for more in (
        lambda s: s.id,
        lambda s: s.section.replace("/", "_"),
        lambda s: students.index(s) + 1,
    ):
        counts = Counter(map(str.casefold, labels))  # each label names a folder
        pairs = zip(labels, students, strict=True)
        labels = [f"{k}_{more(s)}" if counts[k.casefold()] > 1 and more(s) else k for k, s in pairs]
    return dict(sorted(zip(labels, students, strict=True), key=lambda pair: pair[0])), nobodys


def _students_in(folder: Path, top: Path, depth: int, nobodys: list[str]) -> Iterator[Student]:
    places, found = _entries(folder), dict[tuple[str, str], Student]()
    section, named = "/".join(folder.relative_to(top).parts), _named_by_a_system(places)
    for place, (system, match) in sorted(named.items(), key=lambda item: _upload(item[1][1])):
        parts = match.groupdict("")
        is_anonymous = parts["id"].startswith("anon_") or parts.get("name") in (
            "",
            "anon",
            "Participant",
        )
        name = (
            f"anon_{parts['id'].removeprefix('anon_')}" if is_anonymous else parts.get("name", "")
        )
        new = Student(name, system, parts["id"], False, is_anonymous, section)
        student = found.setdefault((system, parts["id"]), new)
        student.is_late |= bool(parts.get("late"))
        _add_upload(student, place, parts["file"], parts.get("upload", ""))
    _name_blackboards([student for student in found.values() if student.system == "Blackboard"])

    for place in (place for place in places if place not in named):
        if place.is_dir() and (depth > 1 or len(_ids_in(place)) > 1):
            yield from _students_in(place, top, depth - 1, nobodys)
        elif place.is_dir() or is_work(place):
            name = (
                place.name if place.is_dir() else re.sub(r"(\.(py|ipynb))?\.\w+$", "", place.name)
            )
            student = found.setdefault(("", name), Student(name, section=section))
            files = work_in(place) if place.is_dir() else {Path(place.name): place}
            student.files |= {
                path if path not in student.files else Path("beside") / path: file
                for path, file in files.items()
            }
        else:
            nobodys.append(place.relative_to(top).as_posix())
    yield from found.values()


def _entries(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.iterdir()) if is_work_folder(path)]


def _ids_in(folder: Path) -> set[str]:
    return {match["id"] for _, match in _named_by_a_system(_entries(folder)).values()}


def _named_by_a_system(places: list[Path]) -> dict[Path, tuple[str, re.Match[str]]]:
    named = {}
    for place in places:
        for system, pattern in SYSTEMS.items():
            match = re.fullmatch(pattern, place.name, re.I)
            if match and place not in named and (system == "Moodle" or place.is_file()):
                named[place] = system, match
    # Canvas gives every file a number of its own. `hw_1_2026_mia.py` only looks like one of those.
    uploads = Counter(match["upload"] for system, match in named.values() if system == "Canvas")
    return {
        p: (s, m)
        for p, (s, m) in named.items()
        if s != "Canvas" or not m["upload"] or uploads[m["upload"]] == 1
    }


def _upload(match: re.Match[str]) -> int:
    return int(match.groupdict("0").get("upload", "0").replace("-", ""))


def _add_upload(student: Student, place: Path, name: str, upload: str) -> None:
    """Every file is kept. The latest of a name gets that name, since another may import it."""
    if place.is_dir():
        student.files |= {
            path if path not in student.files else Path(place.name) / path: file
            for path, file in work_in(place).items()
        }
        return
    # Canvas calls a file that is handed in again `helpers-1.py`, which no import could find.
    plain = Path(re.sub(r"(?<!own-cell)-\d+\.py$", ".py", name))
    if plain in student.files:
        earlier = student.files[plain]
        student.files[Path(f"before-{upload}") / plain] = earlier
    student.files[plain if name != ".txt" else Path("receipt.txt")] = place


def _name_blackboards(students: list[Student]) -> None:
    """Their files start with the assignment's title and the login. The receipt has the name."""
    title = os.path.commonprefix([student.id for student in students]).rpartition("_")[0]  # noqa: RUF071
    for student in students:
        student.name = student.id = student.id[len(title) :].lstrip("_")
        if receipt := student.files.pop(Path("receipt.txt"), None):
            said = re.match(
                r"\W*Name: *([^(/\\\n]*[^(/\\\s.])", receipt.read_text("utf-8", "replace")
            )
            student.name = said[1] if said else student.name
