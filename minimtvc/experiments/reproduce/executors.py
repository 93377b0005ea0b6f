"""What runs the jobs: processes on this machine, or a Dask cluster."""

import importlib
import json
import os
import queue
import subprocess
import sys
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

import numpy as np

from minimtvc.backend import choose_device, gpu_problem
from minimtvc.errors import InputError, ToolError
from minimtvc.experiments.reproduce.jobs import Job, attempt
from minimtvc.interrupts import APART
from minimtvc.kernels.cpu import blas_threads
from minimtvc.runs.loop import IS_CANCELLED

# Each job as it ends, with why it failed, or None.
Outcomes: TypeAlias = Generator[tuple[Job, str | None], None, None]

THREAD_VARIABLES = ("OPENBLAS", "OMP", "MKL")


def local_slots(jobs: int | None, device: str) -> list[dict[str, str]]:
    """The environment of each process that runs at one time: its threads, and its GPU."""
    xp, gpus = choose_device(device), []
    if xp is not np:
        gpus = [str(number) for number in range(xp.cuda.runtime.getDeviceCount())]
        gpus = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(gpus)).split(",")
    count = jobs or len(gpus) or 1
    share = str(max(1, blas_threads() // count))
    threads = {f"{library}_NUM_THREADS": share for library in THREAD_VARIABLES}
    cards = [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in gpus] or [{}]
    return [threads | cards[slot % len(cards)] for slot in range(count)]


class LocalExecutor:
    """A fresh process for each job, so that one that is killed takes no other with it."""

    def __init__(self, jobs: int | None, device: str) -> None:
        # Never "auto": a worker that then finds no GPU must fail, and not train on the CPU.
        self.device = "cpu" if choose_device(device) is np else "gpu"
        self.slots: queue.Queue[dict[str, str]] = queue.Queue()
        for slot in local_slots(jobs, device):
            self.slots.put(slot)

    def run(self, jobs: Sequence[Job]) -> Outcomes:
        with TemporaryDirectory() as scratch, ThreadPoolExecutor(self.slots.qsize()) as pool:
            stop_sign = Path(scratch, "stop")
            futures = {pool.submit(self._run, job, stop_sign): job for job in jobs}
            try:
                for future in as_completed(futures):
                    yield futures[future], future.result()
            finally:
                stop_sign.touch()  # each worker saves, and ends

    def _run(self, job: Job, stop_sign: Path) -> str | None:
        slot = self.slots.get()
        try:
            if stop_sign.exists():
                return "It was not begun."
            worker = [sys.executable, "-P", "-m", "minimtvc.experiments.reproduce.worker"]
            ended = subprocess.run(
                [*worker, self.device, str(os.getpid()), str(stop_sign)],
                input=job.model_dump_json(exclude_none=True).encode() + b"\n",
                stdout=subprocess.PIPE,
                env=os.environ | slot,
                **APART,  # Ctrl-C reaches it once, through this process
            )
        finally:
            self.slots.put(slot)
        if not ended.stdout:
            return f"Its process ended with status {ended.returncode}. Did memory run out?"
        problem: str | None = json.loads(ended.stdout.splitlines()[-1])  # a user's part may print
        return problem


class DaskExecutor:
    """Dask hands a dead worker's job to another, which resumes it from the shared folder."""

    def __init__(self, address: str, device: str) -> None:
        self.address = address
        # A client with no GPU may be a login node, and then "auto" is left to each worker.
        self.device = "gpu" if device == "auto" and gpu_problem() is None else device

    def run(self, jobs: Sequence[Job]) -> Outcomes:
        try:
            import distributed
        except ImportError:
            raise ToolError('--scheduler needs Dask: pip install -e ".[cluster]"') from None
        dask: Any = distributed
        try:
            client = dask.Client(self.address, timeout=20)
        except (OSError, ValueError):
            raise InputError(f"--scheduler {self.address}: no Dask scheduler answers.") from None
        with client:
            futures = {client.submit(_on_dask, job, self.device, pure=False): job for job in jobs}
            for future in dask.as_completed(futures):
                try:
                    problem = future.result()
                except Exception as error:  # it has killed several workers, or cannot be loaded
                    problem = f"{type(error).__name__}: {error}"
                yield futures[future], problem


def _on_dask(job: Job, device: str) -> str | None:
    """Dask only marks a started task as cancelled when its client leaves. So look for the mark."""
    worker = importlib.import_module("distributed").get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    token = IS_CANCELLED.set(lambda: task.state == "cancelled")
    try:
        return attempt(job, device)
    except KeyboardInterrupt as interrupt:  # the training has saved
        return str(interrupt)
    finally:
        IS_CANCELLED.reset(token)
