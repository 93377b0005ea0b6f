"""What a check found, for a terminal and for a notebook."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from html import escape
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from minimtvc.backend import Array
from minimtvc.debugger.location import Location

Verdict: TypeAlias = Literal["right", "wrong", "inconclusive"]

CAUSES = {
    "wrong_sign": "The sign is wrong",
    "constant_factor": "It is off by a constant factor",
    "transposed": "Something is transposed",
    "gate_block": "The error is in one gate's block",
    "swapped_blocks": "Two blocks are swapped",
    "lost_carry": "What goes back from step to step is wrong",
    "overwritten": "Its shares are not all added up",
    "repeated_indices": "A repeated index counts only once",
    "padding_leak": "Gradient leaks through the padding",
    "forward_not_repeatable": "The forward pass is not repeatable",
    "backward_not_repeatable": "The backward pass is not repeatable",
    "changes_arguments": "The backward pass changes its cache or inputs",
    "ignores_upstream": "The upstream gradient is ignored",
    "unused_output": "The gradient of one of the outputs is never used",
    "clipped": "It is clipped",
    "wrong_shape": "The shape is wrong",
    "missing": "The gradient is missing",
    "all_zero": "The gradient is all zeros",
    "not_finite": "The gradient has NaN or infinity",
    "raises": "The backward pass raises an error",
    "unknown": "No experiment found the cause",
}

COLOURS = {"right": "#1a7f37", "wrong": "#cf222e", "inconclusive": "#9a6700"}


class Diagnosis(NamedTuple):
    cause: str  # a key of CAUSES
    evidence: str = ""


@dataclass(frozen=True)
class Finding:
    """The verdict on one tensor's gradient."""

    verdict: Verdict
    error: float | None = None  # by relative norm
    method: str = ""
    cause: str | None = None
    note: str = ""
    # Each entry's error as a share of the largest gradient; 0 where the entry is not wrong.
    errors: Array | None = field(default=None, repr=False)

    @property
    def explanation(self) -> str:
        return (
            f"{CAUSES[self.cause]} [{self.cause}]. {self.note}".strip() if self.cause else self.note
        )


@dataclass(frozen=True, repr=False)
class Report:
    findings: dict[str, Finding]
    location: Location | None = None  # of the first wrong line, if it could be found
    remarks: tuple[str, ...] = ()  # habits that do no harm here, and might elsewhere
    search: Callable[[], Location | None] = field(default=lambda: None, compare=False)

    def located(self) -> "Report":
        """With the wrong line, which takes some seconds to find."""
        return replace(self, location=self.search())

    @property
    def line(self) -> int | None:
        """The first wrong line, in its file or its notebook cell."""
        return self.location.line if self.location else None

    @property
    def verdict(self) -> Verdict:
        verdicts = {finding.verdict for finding in self.findings.values()}
        return (
            "wrong" if "wrong" in verdicts else "right" if verdicts == {"right"} else "inconclusive"
        )

    @property
    def ok(self) -> bool:
        """True if every gradient was shown to be right. An inconclusive check is not ok."""
        return self.verdict == "right"

    @property
    def failed(self) -> list[str]:
        """The tensors whose gradient was shown to be wrong."""
        return [name for name, finding in self.findings.items() if finding.verdict == "wrong"]

    @property
    def causes(self) -> dict[str, str]:
        """For each failed tensor, a key of CAUSES."""
        return {name: finding.cause for name, finding in self.findings.items() if finding.cause}

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        width = max(map(len, self.findings))
        lines = [self._headline(), *([str(self.location)] if self.location else [])]
        for name, finding in self.findings.items():
            lines.append(f"  {name:<{width}}  {finding.verdict:<12}  {_measured(finding)}".rstrip())
            lines += textwrap.wrap(
                self._explanation(finding), 96, initial_indent=" " * 6, subsequent_indent=" " * 6
            )
        return "\n".join(
            [*lines, *(textwrap.fill(f"Remark: {remark}", 96) for remark in self.remarks)]
        )

    def _repr_html_(self) -> str:
        rows = [f'<p><b style="color:{COLOURS[self.verdict]}">{escape(self._headline())}</b></p>']
        rows.append(self.location.html() if self.location else "")
        rows.append('<table style="margin-left:0;table-layout:auto">')
        for name, finding in self.findings.items():
            picture = "" if finding.errors is None else error_map(finding.errors)
            cells = (
                f"<code>{escape(name)}</code>",
                f'<b style="color:{COLOURS[finding.verdict]}">{finding.verdict}</b>',
                f'<span style="white-space:nowrap">{_measured(finding)}</span>',
                escape(self._explanation(finding)) + picture,
            )
            style = "text-align:left;vertical-align:top;max-width:44em"
            rows += ["<tr>", *(f'<td style="{style}">{cell}</td>' for cell in cells), "</tr>"]
        return "".join(
            [*rows, "</table>", *(f"<p>{escape(remark)}</p>" for remark in self.remarks)]
        )

    def _explanation(self, finding: Finding) -> str:
        """Beside a line, each cause is told once, and one that is unknown not at all."""
        first = next(other for other in self.findings.values() if other.cause == finding.cause)
        is_noise = finding.cause in ("unknown", "raises") or (
            finding.cause and first is not finding
        )
        return "" if self.location and is_noise else finding.explanation

    def _headline(self) -> str:
        count = sum(finding.verdict == self.verdict for finding in self.findings.values())
        return f"{self.verdict.capitalize()}: {count} of {len(self.findings)} gradients."


def _measured(finding: Finding) -> str:
    return "" if finding.error is None else f"error {finding.error:.0e} ({finding.method})"


CELL, GAP = 10, 14  # pixels


def error_map(errors: Array) -> str:
    """One square an entry: grey where it is not wrong, and redder the more wrong it is."""
    grids = np.atleast_2d(errors)
    grids = grids.reshape(-1, *grids.shape[-2:])
    layout = "rows and columns as in the array"
    if errors.ndim > 2:
        layout = "one grid for each index of the first axis"
    elif grids.shape[1] > 2 * grids.shape[2]:
        grids, layout = grids.swapaxes(1, 2), "transposed: the first axis runs across"
    pitch = grids.shape[2] * CELL + GAP
    squares = []
    for (grid, row, column), error in np.ndenumerate(grids):
        fill = f"rgba(207,34,46,{0.35 + 0.65 * min(error, 1):.2f})" if error else "#8884"
        squares.append(
            f'<rect x="{grid * pitch + column * CELL}" y="{row * CELL}" width="{CELL - 1}" '
            f'height="{CELL - 1}" fill="{fill}"/>'
        )
    width, height = len(grids) * pitch, grids.shape[1] * CELL
    return (
        f'<div style="margin-top:4px"><svg role="img" aria-label="The wrong entries, in red" '
        f'width="{width}" viewBox="0 0 {width} {height}" style="max-width:100%">'
        f"{''.join(squares)}</svg><br><small>Shape {errors.shape}, wrong entries in red; "
        f"{layout}.</small></div>"
    )
