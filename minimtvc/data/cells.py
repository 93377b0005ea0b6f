"""CSV for a spreadsheet, in which text stays text."""

import csv
import io
import re
from collections.abc import Iterable

# What a spreadsheet would turn into a formula, a number, a date or a truth value.
_NOT_TEXT = re.compile(
    r"[\W\d_]|(true|false)$|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W*\d", re.I
)


def csv_text(rows: Iterable[Iterable[str | float | None]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    return "\N{BYTE ORDER MARK}" + text.getvalue()  # which is how Excel knows that it is UTF-8


def _cell(value: str | float | None) -> str:
    if isinstance(value, str):
        return f"'{value}" if _NOT_TEXT.match(value) else value
    return "" if value is None else f"{value:g}"
