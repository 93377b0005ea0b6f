"""A table with a header, as spreadsheets save it: commas, semicolons or tabs, and quoting."""

import csv
import io
import logging
import re
from collections.abc import Iterator, Mapping, Sequence

from minimtvc.corpora.files import SourceFile
from minimtvc.data.vocabulary import tokenize
from minimtvc.errors import InputError

TITLE_LINES = 20  # how far down the header may be


def read_records(
    file: SourceFile, columns: Mapping[str, Sequence[str]], optional: Sequence[str] = ()
) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield (where, the row's value for each column). columns: its headings, the best first."""
    lines = file.text().split("\n")
    start, delimiter, header, places = _find_header(file, lines, columns, optional)
    if any(line.strip(",;\t ") for line in lines[:start]):
        logging.getLogger(__name__).warning("%s: the header is on line %d.", file.label, start + 1)
    body = io.StringIO("\n".join(lines[start + 1 :]))
    reader = csv.reader(body, delimiter=delimiter, strict=True, skipinitialspace=True)
    while True:
        where = f"{file.label}, line {start + 2 + reader.line_num}"
        try:
            fields = next(reader, None)
        except csv.Error:
            raise InputError(
                f"{where}: a double quote is not closed, or has text after it. Put the whole "
                'text in double quotes, and write each one inside it twice: "".'
            ) from None
        if fields is None:
            return
        if not any(field.strip() for field in fields):
            continue
        if any(field.strip() for field in fields[len(header) :]) or len(fields) <= max(
            places.values()
        ):
            raise InputError(
                f"{where}: {len(fields)} columns, where the header has {len(header)}. "
                f"A text that holds {delimiter!r} needs double quotes around it."
            )
        if any(re.search(rf"\n[\w.-]*[\d_.][\w.-]*{delimiter}", field) for field in fields):
            raise InputError(f"{where}: a double quote opens here and swallows the next row.")
        yield where, {name: fields[place].strip() for name, place in places.items()}


def _find_header(
    file: SourceFile,
    lines: list[str],
    columns: Mapping[str, Sequence[str]],
    optional: Sequence[str],
) -> tuple[int, str, list[str], dict[str, int]]:
    for start, line in enumerate(lines[:TITLE_LINES]):
        for delimiter in "\t,;":
            header = ["".join(tokenize(heading)) for heading in line.split(delimiter)]
            found = {name: [h for h in known if h in header] for name, known in columns.items()}
            if all(found[name] or name in optional for name in columns):
                best = {name: headings[0] for name, headings in found.items() if headings}
                if twice := [heading for heading in best.values() if header.count(heading) > 1]:
                    raise InputError(f"{file.label} has two columns named {twice[0]}. Keep one.")
                return start, delimiter, header, {n: header.index(h) for n, h in best.items()}
    wanted = " and ".join(repr(known[0]) for name, known in columns.items() if name not in optional)
    raise InputError(f"{file.label} needs a header row that names the columns {wanted}.")
