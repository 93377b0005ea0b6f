"""Options and output that several commands have in common."""

import json
import signal
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from minimtvc.errors import InputError, a_few, command_line

Runs = Annotated[
    list[Path],
    Argument(metavar="RUN...", help="A run folder, or pretrained. Several make an ensemble."),
]
Folder = Annotated[Path | None, Option(metavar="DIR", help="This task's dataset folder.")]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeatable.")
]
PartOptions = Annotated[
    list[str] | None,
    Option(
        "--part",
        metavar="KIND=FILE:NAME",
        help="A part of your own, such as cell=parts.py:GRU, or KIND=EXERCISE for your answer to "
        "an exercise. It runs that file. Repeatable.",
    ),
]
Columns = Annotated[
    list[str] | None,
    Option(
        "--column",
        metavar="ROLE=HEADING",
        help="Say what a table's column is, such as prediction=blip or ignore=notes. Repeatable.",
    ),
]
Predictions = Annotated[Path, Argument(help="id TAB sentence, one row a clip; or COCO JSON.")]
References = Annotated[Path, Argument(help="id TAB sentence, several a clip; or COCO JSON.")]
Device = Annotated[Literal["auto", "cpu", "gpu"], Option(help="auto takes a GPU if one works.")]
Beam = Annotated[int | None, Option(help="Beam width; 1 is greedy. Default: the run's.")]
Temperature = Annotated[float | None, Option(help="Sample at this temperature, with no beam.")]
SamplingSeed = Annotated[int, Option(help="The seed for sampling.")]
Weights = Annotated[
    Path | None, Option(metavar="FILE", help="The backbone's weights, in place of a download.")
]
Tokenizer = Annotated[Literal["plain", "ptb"], Option(help="ptb is the COCO server's. Needs Java.")]
AsJson = Annotated[bool, Option("--json", help="Print the scores as JSON.")]


@contextmanager
def resumable() -> Iterator[None]:
    """For work that the same command takes up again. SIGTERM stops it as Ctrl-C does."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    report_ignored = sys.unraisablehook

    def interrupt_again(ignored: Any) -> None:
        # Python drops an exception that is raised while it frees an object, Ctrl-C's included.
        if ignored.exc_type is KeyboardInterrupt:
            threading.Timer(0.02, signal.raise_signal, [signal.SIGTERM]).start()
        else:
            report_ignored(ignored)

    sys.unraisablehook = interrupt_again
    try:
        yield
    except KeyboardInterrupt as interrupt:
        again = f"Stopped. To go on: {command_line('minimtvc', *sys.argv[1:])}"
        print(str(interrupt) or again, file=sys.stderr)
        raise
    finally:
        sys.unraisablehook = report_ignored
        signal.signal(signal.SIGTERM, previous)


def overrides_of(settings: list[str] | None) -> dict[str, Any]:
    from minimtvc.runs.config import parse_override

    return dict(map(parse_override, settings or []))


def parts_of(options: list[str] | None) -> dict[str, Any]:
    """`--part` as keywords for one model."""
    if not options:
        return {}
    from minimtvc.part_options import load_parts, one_of_each, split_option

    return one_of_each(load_parts(map(split_option, options)))


def runs_of(paths: list[Path], options: list[str] | None) -> list[Any]:
    if not options:
        return paths
    from minimtvc.part_options import load_parts, runs_with, split_option

    return runs_with(paths, load_parts(map(split_option, options)))


def exit_if_any(failed: Mapping[str, str]) -> None:
    if failed:
        raise InputError(f"These videos could not be read, and were left out: {a_few(failed, 20)}.")


def print_scores(scores: Mapping[str, float], as_json: bool) -> None:
    if as_json:
        print(json.dumps(scores))
    else:
        print("\n".join(f"{name:<8} {value:6.2f}" for name, value in scores.items()))
