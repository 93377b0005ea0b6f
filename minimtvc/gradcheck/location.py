"""Where a pass first goes wrong, for a terminal and for a notebook."""

import textwrap
from dataclasses import dataclass, replace
from html import escape
from pathlib import Path

from minimtvc.gradcheck.slips import SLIPS


@dataclass(frozen=True)
class Location:
    file: str
    function: str
    line: int  # in the file, or in the notebook's cell
    listing: dict[int, str]  # the function's lines, by number
    variable: str
    right_lines: tuple[int, ...] = ()  # whose values were all true gradients until then
    gradient_of: tuple[str, int] | None = None  # the forward value, and its line
    step: str = ""  # such as "t = 3"
    slip: str | None = None  # a key of SLIPS, if an edit of that kind was seen to mend the line
    detail: str = ""
    mends_all: bool = False  # that one edit makes everything right
    share_right: float = 0.0  # the share of the function's lines of gradients that are right

    @property
    def kind(self) -> str:
        return f"{SLIPS[self.slip]}. {self.detail}".strip() if self.slip else ""

    def without_kind(self) -> "Location":
        return replace(self, slip=None, detail="")

    def __str__(self) -> str:
        shown = f"{self.line:>6} | {self.listing[self.line].strip()}"
        notes = textwrap.fill(
            " ".join(self._notes()), 96, initial_indent="  ", subsequent_indent="  "
        )
        return "\n".join(filter(None, [self._headline(), shown, notes]))

    def html(self) -> str:
        rows = []
        for number, text in self.listing.items():
            sign, colour = ("✓", "#2da44e22") if number in self.right_lines else (" ", "none")
            sign, colour = ("✗", "#cf222e38") if number == self.line else (sign, colour)
            rows.append(
                f'<div style="background:{colour}">{sign} {number:>3}  {escape(text)}</div>'
            )
        style = "margin:.4em 0;overflow-x:auto;white-space:pre;font-family:monospace;font-size:13px"
        return (
            f'<p><b>{escape(self._headline())}</b></p><div style="{style}">{"".join(rows)}</div>'
            f"<p>{escape(' '.join(self._notes()))}</p>"
        )

    def _headline(self) -> str:
        is_file = self.file.endswith(".py") and "ipykernel" not in self.file
        place = f"{self.function}, in {Path(self.file).name}" if is_file else self.function
        step = f", at {self.step}" if self.step else ""
        return (
            f"Line {self.line} ({place}): {self.variable} is the first thing that is wrong{step}."
        )

    def _notes(self) -> list[str]:
        notes = []
        if self.gradient_of:
            notes.append(
                "It should be the gradient of {}, of the forward pass's line {}.".format(
                    *self.gradient_of
                )
            )
        if self.right_lines:
            *others, last = map(str, self.right_lines)
            lines = f"Lines {', '.join(others)} and {last} are" if others else f"Line {last} is"
            notes.append(f"{lines} right up to there.")
        return [*notes, *filter(None, [self.kind])]
