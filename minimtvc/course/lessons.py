"""Finding the course's notebooks, and copying them out for a student."""

import logging
import shutil
from pathlib import Path

from minimtvc.data.tables import FilePath
from minimtvc.errors import a_few

# A wheel carries them inside the package. A clone has them beside it.
_IN_WHEEL = Path(__file__).parent / "notebooks"
LESSONS = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parents[2] / "lessons"


def copy_lessons(folder: FilePath) -> list[Path]:
    """Copy the notebooks and their guides, never over a student's work. Returns the new files."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    files = sorted([*LESSONS.glob("*.ipynb"), *LESSONS.glob("*.md")])
    if kept := [file.name for file in files if Path(folder, file.name).exists()]:
        logging.getLogger(__name__).warning("Left as they are: %s.", a_few(kept))
    new = [file for file in files if file.name not in kept]
    return [shutil.copyfile(file, Path(folder, file.name)) for file in new]
