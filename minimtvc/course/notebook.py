"""What a lesson shows besides pictures: the library's own source, and its checked claims."""

import inspect
import textwrap
from html import escape
from pathlib import Path
from typing import Any

from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

HOLDS, FAILS = "✓ Checked:", "✗ Not so in this run:"


class Source:
    """`Source(LSTMCell.step)` shows that code as it is on disk now."""

    def __init__(self, *things: Any) -> None:
        self.file = Path(*inspect.getmodule(things[0]).__name__.split("."))  # type: ignore[union-attr]
        self.code = "\n\n".join(textwrap.dedent(inspect.getsource(thing)) for thing in things)

    def __repr__(self) -> str:
        return f"# {self.file.as_posix()}.py\n{self.code}"

    def _repr_html_(self) -> str:
        style = "margin:0;padding:.6em;overflow-x:auto;white-space:pre;color:#222;"
        style += "font:13px DejaVu Sans Mono,Menlo,Consolas,monospace;background:#f0f5fa"
        formatter = HtmlFormatter(noclasses=True, style="friendly", prestyles=style)
        code = highlight(self.code, get_lexer_by_name("python"), formatter)
        return f"<small>From <code>{escape(self.file.as_posix())}.py</code></small>{code}"


def claim(statement: str, holds: Any) -> None:
    """Say whether the run bears out what the text says. A reader's own experiment may not."""
    print(HOLDS if holds else FAILS, statement)
