"""Two-column text tables: `clip TAB caption`, or `premise TAB hypothesis`."""

import logging
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from minimtvc.data.vocabulary import tokenize
from minimtvc.errors import InputError

FilePath: TypeAlias = str | PathLike[str]
# Each clip or premise, with all the sentences that describe it.
Table: TypeAlias = dict[str, list[str]]

MAX_LINE_LENGTH = 10_000

_FIRST_HEADINGS = {"id", "clip", "video", "image", "key", "name", "file", "premise", "sentence1"}
_SECOND_HEADINGS = {"caption", "description", "sentence", "text", "reference", "prediction"}
_SECOND_HEADINGS |= {"hypothesis", "sentence2"}


def read_text(path: FilePath) -> str:
    """Read a user's text file, with or without a byte-order mark, with any line ends."""
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text: it has zero bytes. Save it as UTF-8.")
    return text


def read_rows(path: FilePath) -> Iterator[tuple[str, list[str]]]:
    """Yield each row that is not blank: where it is, for messages, and its fields."""
    # Not splitlines(), which also breaks at characters that a caption may hold.
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        place = f"{path}, line {number}"
        if len(line) > MAX_LINE_LENGTH:
            raise InputError(f"{place}: longer than the limit of {MAX_LINE_LENGTH:,} characters.")
        if line.strip():
            yield place, [field.strip() for field in line.split("\t")]


def read_table(path: FilePath, *, empty_sentences: bool = False) -> Table:
    """Group the rows by their first column. A system's output may have `empty_sentences`."""
    table: Table = {}
    for place, (key, *rest) in read_rows(path):
        if not rest or any(rest[1:]):
            raise InputError(
                f"{place}: expected 2 columns with a TAB between them, found {1 + len(rest)}: "
                f"{key[:60]!r}. Save the table as tab-separated text, with no title, and no "
                "quoted line breaks."
            )
        sentence = rest[0]
        if not table and _is_header(key, sentence):
            logging.getLogger(__name__).warning("%s: skipped, as a header.", place)
            continue
        if not key:
            raise InputError(f"{place}: the first column is empty.")
        if not empty_sentences and not tokenize(sentence):
            raise InputError(f"{place}: the sentence {sentence!r} has no words. Remove the row.")
        table.setdefault(key, []).append(sentence)
    return table


def read_first_column(path: FilePath) -> list[str]:
    """The lines of a list, or each different first column of a table."""
    rows = [fields for _, fields in read_rows(path)]
    if not rows:
        raise InputError(f"{path} is empty.")
    is_table = all(any(fields[1:]) for fields in rows)
    return list(read_table(path)) if is_table else [" ".join(fields).strip() for fields in rows]


def write_table(path: FilePath, table: Table) -> None:
    """Tabs and line breaks in a sentence become spaces, which leaves its tokens as they were."""
    with Path(path).open("w", encoding="utf-8", newline="\n") as file:
        for key, sentences in table.items():
            file.writelines(f"{key}\t{' '.join(sentence.split())}\n" for sentence in sentences)


def _is_header(first: str, second: str) -> bool:
    def heading(field: str) -> str:
        return "".join(tokenize(field)).removesuffix("s")

    is_first = heading(first).removesuffix("id").removesuffix("name") in _FIRST_HEADINGS | {""}
    return is_first and heading(second) in _SECOND_HEADINGS
