"""One student's files. They are copied apart, so that none can import another student's."""

import os
import re
import shutil
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

from minimtvc.course.exercises.answers import code_cells, defines, is_written
from minimtvc.course.exercises.catalogue import EXERCISES
from minimtvc.course.exercises.exercise import Exercise
from minimtvc.errors import InputError

SUFFIXES = (".py", ".ipynb")
# A browser adds a suffix to a file that it saves: `lesson.ipynb.json`, or `linear.py (1).txt`.
SAVED = re.compile(r"(\.py|\.ipynb)( ?\(\d+\))?\.(txt|json)$", re.I)
LARGEST_FILE, LARGEST_ARCHIVE, DEEPEST_ARCHIVE = 50e6, 2e9, 3  # bytes, unpacked; zips within zips
# What marks a folder as installed packages, and not as a student's work.
ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}
NOT_WORK = {"site-packages", "node_modules"}


class Submission:
    def __init__(self, files: dict[Path, Path], folder: Path) -> None:
        """files: by the path that each should have within `folder`, where it is now."""
        self.folder, self.names = folder, [path.name for path in files]
        self.unread: list[Path] = []
        for path, file in files.items():
            copy = folder / path.with_name(_proper_name(path.name, file))
            self._take(file, folder / "saved" / copy.relative_to(folder) if copy.exists() else copy)
        self.cells: dict[Path, list[str]] = {}  # a .py file is one cell
        for file in (path for path in work_in(folder).values() if path.suffix.lower() in SUFFIXES):
            self.unread.append(file)
            with suppress(InputError, OSError):
                self.cells[file] = _code(file)
                self.unread.pop()

    def _take(self, file: Path, copy: Path, level: int = 1) -> None:
        copy.parent.mkdir(parents=True, exist_ok=True)
        try:
            if file.suffix.lower() == ".zip" and level <= DEEPEST_ARCHIVE:
                for inner in work_in(unpack(file, copy.with_suffix(".unpacked"))).values():
                    renamed = inner.with_name(_proper_name(inner.name, inner))
                    if inner.suffix.lower() == ".zip" or not renamed.exists():
                        self._take(inner, renamed, level + 1)
            elif file.stat().st_size <= LARGEST_FILE and file.suffix.lower() != ".zip":
                shutil.copyfile(file, copy)
            elif is_work(file):
                self.unread.append(file)
        except (InputError, OSError):
            self.unread.append(file)

    def name_of(self, file: Path) -> str:
        return file.relative_to(self.folder).as_posix().replace(".unpacked/", ".zip/")

    def written(self, exercise: Exercise) -> list[Path]:
        """The files that have an answer of their own, and not just the starter."""
        name = exercise.answer_names[-1]
        return [f for f, cells in self.cells.items() if any(is_written(c, name) for c in cells)]

    def answers_anything(self) -> bool:
        return any(self.files_for(exercise) for exercise in EXERCISES.values())

    def stated(self, exercise: Exercise, constant: str) -> str | None:
        """What the answer's line `constant = ...` says, without running it."""
        text = "\n".join(cell for f in self.files_for(exercise) for cell in self.cells.get(f, ()))
        return next(
            (value.strip("\"' ") for value in re.findall(rf"(?m)^{constant} *= *(.+)", text)), None
        )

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


def work_in(folder: Path) -> dict[Path, Path]:
    """By path within the folder: its files, without hidden ones and installed packages."""
    files = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [child for child in folders if is_work_folder(Path(parent, child))]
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


def is_work_folder(folder: Path) -> bool:
    is_installed = any((folder / mark).exists() for mark in ENVIRONMENT_MARKS)
    return _is_visible(folder.name) and folder.name not in NOT_WORK and not is_installed


def is_work(file: Path) -> bool:
    return _proper_name(file.name, file).lower().endswith((*SUFFIXES, ".zip"))


def _proper_name(name: str, file: Path) -> str:
    """Without what a browser has added. Google Drive saves a notebook with no suffix at all."""
    if "." not in name and file.is_file() and file.stat().st_size <= LARGEST_FILE:
        return name + ".ipynb" * (b'"nbformat"' in file.read_bytes())
    return SAVED.sub(r"\2\1", name)


def _code(file: Path) -> list[str]:
    if file.suffix.lower() == ".ipynb":
        return code_cells(file)
    return [file.read_text(encoding="utf-8-sig", errors="replace")]  # only searched, never run
