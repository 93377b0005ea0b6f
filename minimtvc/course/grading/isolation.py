"""Running one answer so that a crash, an endless loop or an exit costs only that answer."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from pydantic import BaseModel, ValidationError

from minimtvc.course.grading.janitor import TAG, end_processes_in

UNWRITTEN = "It is not written"


class Job(BaseModel):
    exercise: str  # a name, or the absolute path of an instructor's file
    answer: Path
    cells: list[str] | None  # read beforehand, since importing nbformat takes seconds
    folder: Path  # the student's own files
    student: str
    class_seed: int
    seed: int
    seconds: float
    gigabytes: float
    weights: dict[str, float] = {}  # by gradient


class Mark(BaseModel):
    share: float  # of the exercise's points
    feedback: str
    flags: tuple[str, ...] = ()
    mistake: str = ""  # in words that are the same for all who made it
    reason: str = ""  # for partial credit
    listing: dict[int, str] = {}  # the function that has the wrong line
    line: int | None = None


def mark_in_own_process(job: Job) -> Mark:
    # One thread each, since several answers run side by side. No window, and no files left behind.
    settings = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "MPLBACKEND": "agg"}
    settings |= {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONHASHSEED": "0", "PYTHONUTF8": "1"}
    with tempfile.TemporaryDirectory(dir=job.folder.parent, ignore_cleanup_errors=True) as scratch:
        task, result = Path(scratch, "job.json"), Path(scratch, "result.json")
        task.write_text(job.model_dump_json(), encoding="utf-8")
        worker = [sys.executable, "-m", "minimtvc.course.grading.worker"]
        try:
            ended = subprocess.run(
                [*worker, str(task), str(result)],
                cwd=scratch,
                env=os.environ | settings | {TAG: scratch},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=job.seconds,
            )
            mark = Mark.model_validate_json(result.read_bytes())
        except subprocess.TimeoutExpired:
            return _failure(f"Stopped at the time limit of {job.seconds:g} s.", "ran out of time")
        except (FileNotFoundError, ValidationError):
            return _failure(f"The process ended with status {ended.returncode}.", "crashed")
        finally:
            end_processes_in(Path(scratch))
    return mark.model_copy(update={"feedback": f"From {job.answer.name}: {mark.feedback}"})


def _failure(feedback: str, flag: str) -> Mark:
    return Mark(share=0, feedback=feedback, flags=(flag,), mistake=f"It {flag}")
