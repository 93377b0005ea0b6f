"""Who handed in what. Each student's files are copied apart, so that none can import another's."""

import logging
import os
import re
import shutil
import zipfile
import zlib
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from minimtvc.course.exercises.answers import code_cells, defines
from minimtvc.course.exercises.exercise import Exercise
from minimtvc.errors import InputError, a_few

SUFFIXES = (".py", ".ipynb")
LARGEST_FILE, LARGEST_ARCHIVE = 50e6, 2e9  # bytes, unpacked
CANVAS = re.compile(r"(?P<student>.+?)(?:_late)?_(?P<user>\d+)_(?P<upload>\d+)_(?P<name>.+)", re.I)
# What marks a folder as installed packages, and not as a student's work.
ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}
NOT_WORK = {"site-packages", "node_modules"}


class Submission:
    """One student's files, copied into `folder`. `name` is the student's, as the course has it."""

    def __init__(self, name: str, files: dict[Path, Path], folder: Path) -> None:
        """files: by the path that each should have, where it is now."""
        self.name, self.folder = name, folder
        self.unread: list[Path] = []
        for path, file in files.items():
            self._take(file, folder / path)
        self.cells: dict[Path, list[str]] = {}  # a .py file is one cell
        for file in (path for path in work_in(folder).values() if path.suffix.lower() in SUFFIXES):
            self.unread.append(file)
            with suppress(InputError, OSError):
                self.cells[file] = _code(file)
                self.unread.pop()

    def _take(self, file: Path, copy: Path) -> None:
        copy.parent.mkdir(parents=True, exist_ok=True)
        try:
            if file.suffix.lower() == ".zip":
                unpack(file, copy.with_suffix(".unpacked"))
            elif file.stat().st_size <= LARGEST_FILE:
                shutil.copyfile(file, copy)
            elif file.suffix.lower() in SUFFIXES:
                self.unread.append(file)
        except (InputError, OSError):
            self.unread.append(file)

    def files_for(self, exercise: Exercise) -> list[Path]:
        """The files that are named after the exercise, or that define a part of its answer."""
        names = exercise.answer_names
        texts = {file: "\n".join(cells) for file, cells in self.cells.items()}

        def is_answer(file: Path) -> bool:
            is_named = file.stem.lower().replace("-", "_") == exercise.identifier
            text = texts.get(file, "")
            return is_named or any(re.search(rf"^(def|class) +{n}\b", text, re.M) for n in names)

        copies = [*texts, *(path for path in self.unread if path.is_relative_to(self.folder))]
        # A file that only imports or assigns the name is the answer only if there is no other.
        importing = [file for file, text in texts.items() if defines(text, names[-1])]
        return list(filter(is_answer, copies)) or importing


def read_class(folder: Path, scratch: Path) -> dict[str, Submission]:
    """A student is a folder, a file, or the files that Canvas has named after them."""
    found: dict[tuple[str, str], dict[Path, Path]] = defaultdict(dict)  # by name and Canvas's id
    others = []
    places = [
        path
        for path in sorted(folder.iterdir())
        if _is_visible(path.name) and not _is_environment(path)
    ]
    canvas = [match for path in places if path.is_file() and (match := CANVAS.fullmatch(path.name))]
    for match in sorted(canvas, key=lambda upload: int(upload["upload"])):
        # Canvas calls a file that is handed in again "linear-1.py". The latest counts.
        name = re.sub(r"(?<!own-cell)-\d+(\.\w+)$", r"\1", match["name"])
        found[match["student"], match["user"]][Path(name)] = folder / match[0]
    for place in (path for path in places if not (path.is_file() and CANVAS.fullmatch(path.name))):
        key = (place.name if place.is_dir() else place.stem, "")
        if not place.is_dir() and place.suffix.lower() not in (*SUFFIXES, ".zip"):
            others.append(place.name)
        elif key in found:
            raise InputError(f"{folder} has two entries for {key[0]}. Put them in one folder.")
        else:
            found[key] = work_in(place) if place.is_dir() else {Path(place.name): place}
    if others:
        logging.getLogger(__name__).warning(
            "Not graded, being no folder, .py file, notebook or zip: %s", a_few(others, len(others))
        )
    if not found:
        raise InputError(f"{folder} holds no submissions: a folder or a file for each student.")
    names = [name for name, _ in found]
    return {
        f"{name}_{user}" if user and names.count(name) > 1 else name: Submission(
            name, files, scratch / str(k) / "work"
        )
        for k, ((name, user), files) in enumerate(sorted(found.items()))
    }


def work_in(folder: Path) -> dict[Path, Path]:
    """By path within the folder: its files, without hidden ones and installed packages."""
    files = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [
            child
            for child in folders
            if _is_visible(child) and not _is_environment(Path(parent, child))
        ]
        files += [
            Path(parent, name) for name in names if _is_visible(name) or name == "__init__.py"
        ]
    return {file.relative_to(folder): file for file in sorted(files) if not file.is_symlink()}


def unpack(archive: Path, folder: Path) -> Path:
    try:
        with zipfile.ZipFile(archive) as opened:
            if sum(member.file_size for member in opened.infolist()) > LARGEST_ARCHIVE:
                raise InputError(f"{archive} would be over {LARGEST_ARCHIVE / 1e9:g} GB unpacked.")
            opened.extractall(folder)  # which writes nowhere else, whatever the names are
    except (zipfile.BadZipFile, zlib.error, RuntimeError, NotImplementedError):
        raise InputError(f"{archive} is not a whole zip archive, or needs a password.") from None
    return folder


def _is_visible(name: str) -> bool:
    """Leaves out .ipynb_checkpoints, __pycache__, __MACOSX and their like."""
    return not name.startswith((".", "__"))


def _is_environment(folder: Path) -> bool:
    return folder.name in NOT_WORK or any((folder / mark).exists() for mark in ENVIRONMENT_MARKS)


def _code(file: Path) -> list[str]:
    if file.suffix.lower() == ".ipynb":
        return code_cells(file)
    return [file.read_text(encoding="utf-8-sig", errors="replace")]  # only searched, never run
