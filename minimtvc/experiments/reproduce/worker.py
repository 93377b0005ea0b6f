"""One job in a process of its own: the job on standard input, the outcome on standard output."""

import json
import logging
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil
from pydantic import TypeAdapter

from minimtvc.experiments.reproduce.jobs import Job, attempt


def _stop_with_the_parent(parent: psutil.Process, stop_sign: Path) -> None:
    # It looks, and does not wait on a pipe: on Windows that can hang the loading of a library.
    with suppress(psutil.NoSuchProcess):
        while parent.status() != psutil.STATUS_ZOMBIE and not stop_sign.exists():
            time.sleep(0.1)
    signal.raise_signal(signal.SIGINT)  # a training then saves first


if __name__ == "__main__":
    # Each job would repeat the notices about the data. Those about parts only a worker can give.
    logging.basicConfig(format="%(message)s", level=logging.ERROR)
    for name in ("minimtvc.kernels", "minimtvc.runs.speed", "minimtvc.runs.part_checks"):
        logging.getLogger(name).setLevel(logging.WARNING)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    job: Job = TypeAdapter(Job).validate_json(sys.stdin.buffer.readline())
    lifeline = psutil.Process(int(sys.argv[2])), Path(sys.argv[3])
    threading.Thread(target=_stop_with_the_parent, args=lifeline, daemon=True).start()
    try:
        print(json.dumps(attempt(job, device=sys.argv[1])))
    except KeyboardInterrupt:
        sys.exit(1)
