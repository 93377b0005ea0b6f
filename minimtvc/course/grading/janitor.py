"""Clears up after a grader, even one that is killed: SCRATCH_FOLDER."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from minimtvc.interrupts import APART

TAG = "MINIMTVC_ANSWER"  # every process that an answer starts inherits this variable


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A folder for copies of students' files. It goes, with all that runs in it, when we do."""
    folder = tempfile.mkdtemp(prefix="minimtvc-grading-")
    # It runs from its file, and so imports neither the course nor NumPy.
    with subprocess.Popen([sys.executable, "-P", __file__, folder], stdin=subprocess.PIPE, **APART):
        yield Path(folder)


def end_processes_in(folder: Path) -> None:
    """By the tag, since a process whose parent has ended is nobody's child."""
    for _ in range(10):  # one that is ended may just have started another
        tags = {p: (p.info["environ"] or {}).get(TAG) for p in psutil.process_iter(["environ"])}
        if not (left := [p for p, tag in tags.items() if tag and Path(tag).is_relative_to(folder)]):
            return
        for process in left:
            with suppress(psutil.Error):
                process.kill()


if __name__ == "__main__":
    sys.stdin.buffer.read()  # returns when the grader closes the pipe, or dies
    end_processes_in(Path(sys.argv[1]))
    shutil.rmtree(sys.argv[1], ignore_errors=True)
