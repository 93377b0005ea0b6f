import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument


def lessons(folder: Annotated[Path, Argument(metavar="DIR", help="Where to put them.")]) -> None:
    """Copy the course's notebooks. A file that is there already is left as it is.

    Example: minimtvc lessons my-course
    """
    from minimtvc.course.lessons import copy_lessons

    copied = copy_lessons(folder)
    print(f"Copied {len(copied)} files. Open them with: jupyter lab {shlex.quote(str(folder))}")
