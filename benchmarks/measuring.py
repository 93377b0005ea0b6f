"""One side's turn at one workload, in a process of its own."""

import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from workloads import Workload

from minimtvc.backend import choose_device, to_host

SIDES = ("minimtvc", "packed", "padded")  # the last two are PyTorch's encoders
CHECKED = 2  # the first batches run without dropout, untimed, for the sides to compare
# On a GPU, the first batch of each shape is slow: kernels are compiled, or a replay is recorded.
REHEARSALS = {"cpu": 0, "gpu": 1}  # untimed passes over the other batches


class Measurement(NamedTuple):
    results: list[float]  # losses, or for a search the log-probability per word
    seconds: list[float]
    peak_bytes: int  # above the libraries and the batches


def measure(side: str, workload: Workload, device: str) -> Measurement:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_measure, side, workload, device).result()


def product_rate(device: str) -> float:
    """Operations a second in a large float32 product: the best that the machine can do."""
    xp, size = choose_device(device), 2048 if device == "cpu" else 8192
    square, times = xp.ones((size, size), "float32"), []
    for _ in range(6):
        started = time.perf_counter()
        to_host((square @ square)[0, :1])
        times.append(time.perf_counter() - started)
    return 2 * size**3 / min(times)


def _measure(side: str, workload: Workload, device: str) -> Measurement:
    if side == "minimtvc":
        from ours import Ours

        before = _resident_bytes("VmRSS")
        runner = Ours(workload, device)
    else:
        import torch._dynamo  # noqa: F401 (Adam imports it, and a library is not the model's memory)
        from peer import Peer, use_tf32

        use_tf32(os.environ.get("CUPY_TF32") == "1")
        before = _resident_bytes("VmRSS")
        runner = Peer(workload, device, packed=side == "packed")
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts afresh

    results, seconds = [], []
    checked, timed = workload.batches[:CHECKED], workload.batches[CHECKED:]
    for number, batch in enumerate(checked + timed * (REHEARSALS[device] + 1)):
        started = time.perf_counter()
        if workload.work == "beam":
            results.append(runner.search(batch))
        else:
            results.append(runner.train(batch, workload.dropout if number >= CHECKED else 0.0))
        runner.wait()
        seconds.append(time.perf_counter() - started)
    peak = runner.device_bytes() if device == "gpu" else _resident_bytes("VmHWM") - before
    return Measurement(results[:CHECKED], seconds[-len(timed) :], peak)


def _resident_bytes(field: str) -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition(f"{field}:")[2].split()[0])
