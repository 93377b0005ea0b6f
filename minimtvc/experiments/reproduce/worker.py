"""One job in a process of its own: the job on standard input, the outcome on standard output."""

import json
import logging
import os
import signal
import sys
import threading

from pydantic import TypeAdapter

from minimtvc.experiments.reproduce.jobs import Job, attempt


def _stop_with_the_parent() -> None:
    os.read(0, 1)  # returns when the parent closes the pipe, or dies
    signal.raise_signal(signal.SIGINT)  # a training then saves first


if __name__ == "__main__":
    # Each job would repeat the notices about the data. Those about parts only a worker can give.
    logging.basicConfig(format="%(message)s", level=logging.ERROR)
    for name in ("minimtvc.kernels", "minimtvc.runs.speed", "minimtvc.runs.part_checks"):
        logging.getLogger(name).setLevel(logging.WARNING)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    job: Job = TypeAdapter(Job).validate_json(sys.stdin.buffer.readline())
    threading.Thread(target=_stop_with_the_parent, daemon=True).start()
    try:
        print(json.dumps(attempt(job, device=sys.argv[1])))
    except KeyboardInterrupt:
        sys.exit(1)
