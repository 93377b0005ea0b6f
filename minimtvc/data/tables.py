"""Users' text files, and the tables of a dataset folder."""

import gzip
import io
import zlib
from os import PathLike
from pathlib import Path
from typing import IO, TypeAlias

from minimtvc.errors import InputError

FilePath: TypeAlias = str | PathLike[str]
# Each clip or premise, with all the sentences that describe it.
Table: TypeAlias = dict[str, list[str]]

MAX_BYTES = 200_000_000


def read_text(path: FilePath) -> str:
    try:
        with Path(path).open("rb") as file:
            return text_of(file, str(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def text_of(stream: IO[bytes], name: str) -> str:
    """UTF-8, with or without a byte-order mark, with any line ends, and gzipped if so named."""
    try:
        raw = (gzip.open(stream) if name.endswith(".gz") else stream).read(MAX_BYTES + 1)  # noqa: SIM115
        if len(raw) > MAX_BYTES:
            raise InputError(f"{name} is larger than the limit of {MAX_BYTES // 10**6} MB.")
        text = io.TextIOWrapper(io.BytesIO(raw), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}, line {line}: not UTF-8 text. Save the file as UTF-8.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"{name} is not a whole gzip file.") from None
    if "\0" in text:
        raise InputError(f"{name} is not UTF-8 text: it has zero bytes. Save it as UTF-8.")
    return text


def write_table(path: FilePath, table: Table) -> None:
    """Tabs and line breaks in a sentence become spaces, which leaves its tokens as they were."""
    with Path(path).open("w", encoding="utf-8", newline="\n") as file:
        for key, sentences in table.items():
            file.writelines(f"{key}\t{' '.join(sentence.split())}\n" for sentence in sentences)
