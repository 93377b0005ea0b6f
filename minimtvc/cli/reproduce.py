from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import minimtvc
from minimtvc.cli.shared import Device, Folder, Settings, overrides_of, resumable
from minimtvc.errors import InputError

EXPERIMENTS = "table1 to table4, shared-attention, frame-split, language-model, or a TOML file."


def reproduce(
    experiment: Annotated[str, Argument(help=EXPERIMENTS)],
    out: Annotated[Path, Option(metavar="DIR", help="Gets the runs and the table.")],
    captioning: Annotated[
        list[Path] | None, Option(metavar="DIR", help="Repeat it for other features of the clips.")
    ] = None,
    prediction: Folder = None,
    entailment: Folder = None,
    scale: Annotated[
        Literal["paper", "small"] | None, Option(help="Default: paper, or small with no data.")
    ] = None,
    row: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only this row. Repeatable.")
    ] = None,
    seeds: Annotated[int | None, Option(help="At most this many seeds a row.")] = None,
    settings: Settings = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only measure time and disk.")] = False,
    jobs: Annotated[int | None, Option(help="Runs at once. Default: one, or one a GPU.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler.")] = None,
    device: Device = "auto",
) -> None:
    """Run a whole experiment, and write its table. With no data it uses the shapes world.

    Example: minimtvc reproduce table1 --out runs/table1 --dry-run
    """
    with resumable():
        result = minimtvc.reproduce(
            experiment,
            out,
            captioning=captioning or (),
            prediction=prediction,
            entailment=entailment,
            scale=scale,
            rows=row or (),
            seeds=seeds,
            overrides=overrides_of(settings),
            dry_run=dry_run,
            jobs=jobs,
            scheduler=scheduler,
            device=device,
        )
    print(result.table, end="")
    if result.failed:
        raise InputError(
            "Some runs failed, as the table's notes say. The others are kept, "
            "and the same command tries these again."
        )
