"""Tables with notes, as Markdown and as a page. In both, a user's text stays text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


@dataclass(frozen=True)
class Grid:
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""


@dataclass(frozen=True, repr=False)
class Sheet:
    title: str
    grids: Sequence[Grid]
    notes: Sequence[str]

    def __str__(self) -> str:
        """As Markdown."""
        blocks = [f"# {_plain(self.title)}"]
        for grid in self.grids:
            table = [
                _line(grid.headings),
                "|---" * len(grid.headings) + "|",
                *map(_line, grid.rows),
            ]
            blocks += [f"## {_plain(grid.title)}", _plain(grid.caption), "\n".join(table)]
        blocks.append("\n".join(f"- {_plain(note)}" for note in self.notes))
        return "\n\n".join(filter(None, blocks)) + "\n"

    __repr__ = __str__


def page(template: str, **values: Any) -> str:
    pages = Environment(
        loader=PackageLoader("minimtvc.experiments"), autoescape=True, undefined=StrictUndefined
    )
    return pages.get_template(template).render(**values)


def _line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(map(_plain, cells))} |"


def _plain(text: str) -> str:
    # An underscore within a word, and a bracket with no address after it, are already plain.
    special = r"[\\`*<>|&~$]|(?<![^\W_])_|_(?![^\W_])|\](?=\()"
    return re.sub(special, r"\\\g<0>", " ".join(text.split()))
