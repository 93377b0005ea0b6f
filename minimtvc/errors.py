"""The exceptions that mean "fix your input or set-up", as opposed to "report a bug"."""

import os
import shlex
import subprocess
from collections.abc import Iterable


class InputError(ValueError):
    """A mistake in a file, option or argument. The message names it and says what to do."""


class ToolError(RuntimeError):
    """A program that minimtvc runs, such as Java, has failed."""


def a_few(names: Iterable[object], limit: int = 3) -> str:
    """List the first few names for a message, and count the rest."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - limit} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + rest


def command_line(*words: object) -> str:
    """A command for a message, quoted for this system's shell."""
    return (subprocess.list2cmdline if os.name == "nt" else shlex.join)([str(w) for w in words])
