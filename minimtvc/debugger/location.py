"""Where a pass goes wrong, for a terminal and for a notebook."""

import sys
import textwrap
from dataclasses import dataclass, replace
from html import escape
from pathlib import Path
from typing import Any, NamedTuple, Self

from minimtvc.debugger.slips import SLIPS, Edit
from minimtvc.debugger.tracing import Function, Site


class Quote(NamedTuple):
    """A line with its text, since a notebook shows no line numbers."""

    place: str
    line: int
    text: str

    @classmethod
    def of(cls, function: Function, line: int) -> Self:
        return cls(_place(function.file), line, function.lines[line - 1].strip())

    def __str__(self) -> str:
        return f"`{self.text}` (line {self.line} of {self.place})"


def _place(file: str) -> str:
    """A file's name, or a notebook's cell as its prompt numbers it."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    number = getattr(getattr(shell, "compile", None), "_filename_map", {}).get(file)
    return Path(file).name if number is None else f"cell [{number}]"


@dataclass(frozen=True)
class Location:
    file: str
    function: str
    line: int | None  # in the file or the cell. None if only the lines that are `left` are known
    listing: dict[int, str]  # the function's lines, by number
    variable: str
    right_lines: tuple[int, ...] = ()  # whose values were true gradients, in a pass that is mended
    gradient_of: tuple[str, Quote] | None = None  # the forward value, and its line
    verified: tuple[str, Quote, str] | None = None  # the last true gradient, its line, and of what
    left: tuple[Quote, ...] = ()
    raised: tuple[Quote, str] | None = None  # the line that raises, and what is known of it
    step: str = ""  # such as "t = 3"
    slip: str | None = None  # a key of SLIPS, if an edit of that kind was seen to mend the line
    detail: str = ""
    mends_all: bool = False  # that one edit makes everything right
    others: tuple["Location", ...] = ()  # of mistakes in the gradients that this one does not reach

    @property
    def kind(self) -> str:
        return f"{SLIPS[self.slip]}. {self.detail}".strip() if self.slip else ""

    def without_kind(self) -> "Location":
        others = tuple(other.without_kind() for other in self.others)
        return replace(self, slip=None, detail="", others=others)

    def __str__(self) -> str:
        quoted = (
            [(self.line, self.listing[self.line].strip())]
            if self.line
            else [q[1:] for q in self.left[:8]]
        )
        notes = textwrap.fill(
            " ".join(self._notes()), 96, initial_indent="  ", subsequent_indent="  "
        )
        shown = [f"{line:>6} | {text}" for line, text in quoted]
        return "\n".join(filter(None, [self._headline(), *shown, notes, *map(str, self.others)]))

    def html(self) -> str:
        rows, doubtful = [], {quote.line for quote in self.left if quote.place == _place(self.file)}
        for number, text in self.listing.items():
            sign, colour = ("✓", "#2da44e22") if number in self.right_lines else (" ", "none")
            sign, colour = ("?", "#9a670030") if number in doubtful else (sign, colour)
            sign, colour = ("✗", "#cf222e38") if number == self.line else (sign, colour)
            rows.append(
                f'<div style="background:{colour}">{sign} {number:>3}  {escape(text)}</div>'
            )
        style = "margin:.4em 0;overflow-x:auto;white-space:pre;font-family:monospace;font-size:13px"
        return (
            f'<p><b>{escape(self._headline())}</b></p><div style="{style}">{"".join(rows)}</div>'
            f"<p>{escape(' '.join(self._notes()))}</p>"
        ) + "".join(other.html() for other in self.others)

    def _headline(self) -> str:
        place = f"{self.function}, in {_place(self.file)}"
        if self.line is None:
            return f"No one line was found. These feed the wrong gradients, from {place}:"
        step = f", at {self.step}" if self.step else ""
        if self.raised and self.raised[0].line == self.line:
            return f"Line {self.line} ({place}) raises an error."
        verdict = (
            "thing that is wrong" if self.slip or self.mends_all else "value that does not fit"
        )
        return f"Line {self.line} ({place}): {self.variable} is the first {verdict}{step}."

    def _notes(self) -> list[str]:
        notes = []
        if self.raised:
            notes += [f"{self.raised[0]} raises an error."] * (self.raised[0].line != self.line)
            notes.append(self.raised[1])
        if self.gradient_of:
            notes.append("It should be the gradient of {}, in {}.".format(*self.gradient_of))
        if self.verified:
            notes.append(
                "The last value that was verified is {}, in {}. It is the gradient of {}.".format(
                    *self.verified
                )
            )
        if self.line and not (self.mends_all or self.slip or self.raised):
            notes.append(
                "No small edit mends it, so the mistake is here or in a value that it reads."
            )
        return [*notes, *filter(None, [self.kind])]


def location_of(site: Site, edit: Edit | None, **found: Any) -> Location:
    function, line = site.function, edit.line if edit else site.node.lineno
    numbers = range(function.node.lineno, (function.node.end_lineno or 0) + 1)
    listing = {number: function.lines[number - 1].rstrip() for number in numbers}
    slip, detail = (edit.slip, edit.detail) if edit else (None, "")
    return Location(
        function.file,
        function.node.name,
        line,
        listing,
        site.name,
        slip=slip,
        detail=detail,
        **found,
    )
