"""The commands. Each parses its options, calls the library and prints."""

import logging
import sys
from typing import Annotated

import typer

import minimtvc
from minimtvc.cli import course, data, doctor, experiments, runs
from minimtvc.errors import InputError, ToolError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    course.demo,
    data.prepare,
    data.extract,
    runs.train,
    runs.caption,
    runs.entail,
    runs.evaluate,
    runs.score,
    experiments.compare,
    experiments.reproduce,
    experiments.report,
    course.gradcheck,
    course.lessons,
    doctor.doctor,
):
    app.command()(command)
app.add_typer(course.app, name="exercise")
app.add_typer(experiments.app, name="human-eval")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"minimtvc {minimtvc.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Learn backpropagation through time on a multi-task video captioner.

    Start with: minimtvc demo
    """


def main(arguments: list[str] | None = None) -> None:
    logging.basicConfig(format="%(message)s")
    # Tables are UTF-8, also where output that goes to a file would by default not be.
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        app(arguments, prog_name="minimtvc")
    except (InputError, ToolError, OSError) as error:
        sys.exit(f"Error: {error}")
    except UnicodeEncodeError as error:
        sys.exit(f"Error: this locale cannot spell {error.object!a}. Set PYTHONUTF8=1.")
    except MemoryError:
        sys.exit(
            "Error: out of memory. To train, lower training.batch_size, data.max_frames or "
            "model.hidden_size with --set. To decode, lower --beam, or give fewer runs."
        )
