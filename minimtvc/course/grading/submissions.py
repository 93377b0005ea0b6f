"""Who handed in what."""

import logging
import re
from contextlib import suppress
from pathlib import Path

from minimtvc.course.exercises.answers import code_cells, defines
from minimtvc.course.exercises.exercise import Exercise
from minimtvc.errors import InputError, a_few

SUFFIXES = (".py", ".ipynb")


class Submission:
    """One student's files."""

    def __init__(self, place: Path) -> None:
        inside = (file for file in sorted(place.rglob("*")) if _is_visible(file.relative_to(place)))
        files = [file for file in (inside if place.is_dir() else [place]) if file.is_file()]
        self.texts: dict[Path, str] = {}
        self.unread = [file for file in files if file.suffix.lower() == ".zip"]
        for file in (file for file in files if file.suffix.lower() in SUFFIXES):
            self.unread.append(file)
            with suppress(InputError, OSError):
                self.texts[file] = _code(file)
                self.unread.pop()

    def files_for(self, exercise: Exercise) -> list[Path]:
        """The files that are named after the exercise, or that define a part of its answer."""
        names = exercise.answer_names
        files = [
            file
            for file in (*self.texts, *self.unread)
            if (
                file.stem.lower().replace("-", "_") == exercise.identifier and file.suffix != ".zip"
            )
            or any(
                re.search(rf"^(def|class) +{n}\b", self.texts.get(file, ""), re.M) for n in names
            )
        ]
        # A file that only imports or assigns the name is the answer only if there is no other.
        return files or [file for file, text in self.texts.items() if defines(text, names[-1])]


def read_class(folder: Path) -> dict[str, Submission]:
    """Each folder, `.py` file or notebook in `folder` is one student, and is named after them."""
    students: dict[str, Submission] = {}
    others = []
    for place in sorted(folder.iterdir()):
        if not _is_visible(Path(place.name)):
            continue
        if not place.is_dir() and place.suffix.lower() not in SUFFIXES:
            others.append(place.name)
            continue
        name = place.name if place.is_dir() else place.stem
        if name in students:
            raise InputError(f"{folder} has two entries for {name}. Put them in one folder.")
        students[name] = Submission(place)
    if others:
        logging.getLogger(__name__).warning(
            "Not graded, being no folder, .py file or notebook: %s", a_few(others, len(others))
        )
    if not students:
        raise InputError(f"{folder} holds no submissions: a folder or a file for each student.")
    return students


def _is_visible(path: Path) -> bool:
    """Leaves out .ipynb_checkpoints, .venv, __pycache__, __MACOSX and their like."""
    return not any(part.startswith((".", "__")) for part in path.parts)


def _code(file: Path) -> str:
    if file.suffix.lower() == ".ipynb":
        return "\n".join(code_cells(file))
    return file.read_text(encoding="utf-8-sig", errors="replace")  # only searched, never run
