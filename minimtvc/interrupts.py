"""Putting off Ctrl-C until the work is at a point where it can stop."""

import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# For Popen: a process that the terminal's Ctrl-C does not reach. Windows has no sessions.
APART: dict[str, Any] = {"start_new_session": True}
if sys.platform == "win32":
    APART = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}


@contextmanager
def deferred_interrupts() -> Iterator[threading.Event]:
    """Ctrl-C or SIGTERM sets the event. A second one interrupts at once."""
    requested = threading.Event()

    def handle(*_: object) -> None:
        if requested.is_set():
            raise KeyboardInterrupt
        requested.set()

    # Only the main thread gets signals, or may set their handlers.
    on_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if on_main else ()
    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield requested
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
