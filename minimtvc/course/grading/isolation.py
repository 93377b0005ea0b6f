"""Running one answer so that a crash, an endless loop or an exit costs only that answer."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple


class Mark(NamedTuple):
    share: float  # of the exercise's points
    feedback: str
    flags: tuple[str, ...] = ()


def mark_in_own_process(exercise: str, answer: Path, seed: int, seconds: float) -> Mark:
    """exercise: a name, or the absolute path of an instructor's file."""
    # One thread each, since several answers run side by side. No window, and no files left behind.
    settings = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "MPLBACKEND": "agg"}
    settings |= {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONHASHSEED": "0", "PYTHONUTF8": "1"}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        result = Path(scratch, "result.json")
        worker = [sys.executable, "-m", "minimtvc.course.grading.worker"]
        try:
            ended = subprocess.run(
                [*worker, exercise, str(answer.resolve()), str(seed), str(result)],
                cwd=scratch,
                env=os.environ | settings,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=seconds,
            )
        except subprocess.TimeoutExpired:
            return Mark(0, f"Stopped at the time limit of {seconds:g} s.", ("ran out of time",))
        if not result.exists():
            return Mark(0, f"The process ended with status {ended.returncode}.", ("crashed",))
        share, feedback, flags = json.loads(result.read_bytes())
    return Mark(share, f"From {answer.name}: {feedback}", tuple(flags))
