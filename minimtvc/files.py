"""Writing files so that a killed process, a full disk or a second writer spoils nothing."""

import csv
import errno
import io
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from filelock import FileLock, Timeout

from minimtvc.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Write a file that takes the place of `path` only once it is whole."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        reason = f"Cannot write {path}: {error.strerror or error}. Any earlier version is unharmed."
        raise OSError(error.errno, reason) from None
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(text.encode())


def require_unused(folder: Path) -> None:
    if folder.is_file() or (folder.exists() and any(folder.iterdir())):
        raise InputError(f"{folder} is not empty, and is left as it is. Choose another --out.")


@contextmanager
def building(folder: Path) -> Iterator[Path]:
    """A path at which to make a new folder, which appears as `folder` only once it is whole."""
    require_unused(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".unfinished-") as scratch:
        yield Path(scratch, "folder")
        if folder.exists():
            folder.rmdir()
        Path(scratch, "folder").rename(folder)


@contextmanager
def locked(lock: Path, refusal: str) -> Iterator[None]:
    """Be the only holder of the lock, or refuse. The system frees it when its holder dies."""
    lock.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(lock).acquire(timeout=0)
    except Timeout:
        # Where a file system has no locks, the file itself is the lock, and outlives a crash.
        raise InputError(f"{refusal} If you are sure that none is, delete {lock}.") from None
    except (NotImplementedError, OSError) as error:
        if getattr(error, "errno", errno.ENOSYS) not in (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP):
            raise
        raise InputError(
            f"The file system of {lock.parent} cannot lock a file, so two writers could spoil each "
            "other's work. Choose --out on another disk, or ask to have NFS's lock service started "
            "or Lustre mounted with the option flock."
        ) from None
    with held:
        yield


# What a spreadsheet would turn into a formula, a number, a date or a truth value.
_NOT_TEXT = re.compile(
    r"[\W\d_]|(true|false)$|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W*\d", re.I
)


def csv_text(rows: Iterable[Iterable[str | float | None]]) -> str:
    """CSV for a spreadsheet, in which text stays text."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    return "\N{BYTE ORDER MARK}" + text.getvalue()  # which is how Excel knows that it is UTF-8


def _cell(value: str | float | None) -> str:
    if isinstance(value, str):
        return f"'{value}" if _NOT_TEXT.match(value) else value
    return "" if value is None else f"{value:.15g}"
