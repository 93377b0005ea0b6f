"""A text table's rows and columns, as spreadsheets, pandas, R and scripts write them."""

import csv
import io
import logging
import re
from collections.abc import Collection
from typing import Any, NamedTuple

from minimtvc.errors import InputError

MAX_LINE_LENGTH, TITLE_LINES = 100_000, 20
SPACED = re.compile(
    r"[^\s,;|]*\d[^\s,;|]* +[^\W\d]"
)  # an id, a space and a sentence, as MSVD has it
# The headings that are understood. The first that fits counts.
ROLES = {
    "clip": r"(video|vid|clip|file|image|img|movie|youtube|yt)s?(id|file)?(name|path)?|path",
    "key": r"ids?|key|name",
    "premise": r"premises?",
    "prediction": r"(pred|predict(ed|ion)|generated|hyp|output|candidate)s?(caption|text)?",
    "caption": r"(gt|en|english|raw)?(cap(tion)?|desc(ription)?|sent(ence)?|text|ref(erence)?"
    r"|hypothesis|annotation|gt|groundtruth|raw)s?(text|list)?\d*",
    "segment": r"(start|end)(time|s|sec|seconds|frame)?|timestamps?|segment(id)?",
    "language": r"lang(uage)?",
    "remark": r".*(note|comment|remark|title|url|category|label|token)s?",
}


class Column(NamedTuple):
    heading: str  # or its number, counted from 1, if it has none
    role: str
    cells: list[Any]


class Sheet(NamedTuple):
    places: list[str]  # of each row, for messages
    columns: list[Column]
    has_header: bool = True


def role_of(heading: str) -> str:
    plain = re.sub(r"[\W_]", "", heading.lower().rpartition("/")[2])
    return next((role for role, pattern in ROLES.items() if re.fullmatch(pattern, plain)), "")


def text_sheet(text: str, name: str, named: Collection[str], is_list: bool = False) -> Sheet:
    """named: the headings that the user has given. A list needs no column of captions."""
    lines = text.split("\n")  # not splitlines(), which also breaks at what a caption may hold
    if long := [k for k, line in enumerate(lines, start=1) if len(line) > MAX_LINE_LENGTH]:
        raise InputError(f"{name}, line {long[0]}: over {MAX_LINE_LENGTH:,} characters long.")
    spaced = ["" if line.startswith("#") else line.strip() for line in lines]
    if not is_list and "\t" not in text and all(map(SPACED.match, filter(None, spaced))):
        lines = [line.replace(" ", "\t", 1) for line in spaced]
    if re.match(r"(?i)sep=.\s*$", lines[0]):  # a note that only Excel reads
        lines[0] = ""
    start, delimiter, header = _header(lines, name, named, is_list)
    if any(line.strip(",;\t ") for line in lines[: max(start - 1, 0)]):
        logging.getLogger(__name__).warning("%s: the header is on line %d.", name, start)
    rows = {
        f"{name}, line {start + number}": cells
        for number, cells in _rows(lines[start:], delimiter, bool(header), name, start).items()
        if any(cells) and not (header and _filled(cells) == _filled(header))  # as in joined files
    }
    if header and all(len(row) == len(header) + 1 and row[0].isdigit() for row in rows.values()):
        header.insert(0, "")  # R gives its row numbers no heading
    header = header or [""] * max(len(next(iter(rows.values()), [])), 2 - is_list)
    roles, lengths = list(map(role_of, header)), set(map(len, rows.values()))
    # A cell too many or too few may come from a comma in a caption, unless captions are last.
    is_strict = delimiter != "\t" and len(lengths) > 1 and roles[-1] != "caption"
    for place, cells in rows.items():
        is_short = len(cells) < 2 - is_list or (is_strict and len(cells) != len(header))
        if is_short or any(cells[len(header) :]):
            raise InputError(
                f"{place}: expected {len(header)} columns with {delimiter!r} between them, and "
                f"found {len(cells)}. A text that holds {delimiter!r} needs double quotes."
            )
    columns = []
    for k, (heading, role) in enumerate(zip(header, roles, strict=True)):
        cells = [row[k] if k < len(row) else "" for row in rows.values()]
        if k < 2 - is_list or role or any(cells):
            columns.append(
                Column(heading or (f"unnamed {k + 1}" if start else str(k + 1)), role, cells)
            )
    return Sheet(list(rows), columns, bool(start))


def _filled(cells: list[str]) -> list[str]:
    return [text for cell in cells if (text := cell.strip('\ufeff" ').lower())]


def _header(
    lines: list[str], name: str, named: Collection[str], is_list: bool
) -> tuple[int, str, list[str]]:
    """The number of the header's line, or 0, the delimiter, and the headings."""
    written = [(k, line) for k, line in enumerate(lines[:TITLE_LINES], 1) if line.strip(",;\t ")]
    first = written[0][1] if written else ""
    # In a sentence a space follows the comma, so a list of premises is not cut there.
    mark = re.search(r"[,;]\S" if is_list else "[,;]", first) if ".csv" in name.lower() else None
    usual = mark[0][0] if mark and "\t" not in first else "\t"
    for number, line in written:
        for delimiter in dict.fromkeys(usual + "\t,;|"):
            cells = [
                cell.strip()
                for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            ]
            roles = set(map(role_of, cells))
            found = [roles & {"clip", "key", "premise"}, roles & {"caption", "prediction"}]
            # A heading is short, and has no full stop or file name in it.
            is_plain = all(
                role_of(c) or re.fullmatch(r"\d?|[^\W\d][\w:]*( \w+)?", c) for c in cells
            )
            is_first = (
                line == first
                and (delimiter == usual or usual not in line)
                and len(cells) > 1 - is_list
            )
            is_named = any(cell.lower() in named for cell in cells if not cell.isdigit())
            if all(found) or (is_first and (is_named or (any(found) and is_plain))):
                for k, above in written:
                    if k < number and len(_filled(above.split(delimiter))) >= max(len(cells), 2):
                        raise InputError(f"{name}, line {k}: a row stands above the header.")
                return number, delimiter, cells
    return 0, usual, []


def _rows(
    lines: list[str], delimiter: str, has_header: bool, name: str, offset: int
) -> dict[int, list[str]]:
    """By line number. Between tabs, quotes may be quoting, or only part of the text."""
    text, number, rows = "\n".join(lines), 1, {}
    unquoted = {k: [*map(str.strip, line.split(delimiter))] for k, line in enumerate(lines, 1)}
    if delimiter == "\t" and not (has_header or re.search(r'\A"|""|\t"\[', text)):
        return unquoted
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, strict=True, skipinitialspace=True)
    try:
        for cells in reader:
            # What an open quote has swallowed looks like a row: a name, and then the delimiter.
            swallowed = r"\n.*\t" if delimiter == "\t" else rf"\n\S*[\d_./]\S*[{delimiter}]"
            if reader.line_num > number and any(re.search(swallowed, cell) for cell in cells):
                raise csv.Error
            rows[number], number = [*map(str.strip, cells)], reader.line_num + 1
    except csv.Error:
        if delimiter in "\t|":
            return unquoted
        raise InputError(
            f"{name}, line {offset + number}: a double quote is not closed in its row, or has "
            "text after it. Put the whole text in double quotes, and double those inside it."
        ) from None
    return rows
