"""Comparing systems, and whole experiments."""

import json
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

import minimtvc
from minimtvc.cli.options import (
    AsJson,
    Columns,
    Device,
    Folder,
    PartOptions,
    Predictions,
    References,
    SamplingSeed,
    Settings,
    Tokenizer,
    overrides_of,
    resumable,
    runs_of,
)
from minimtvc.errors import InputError


def compare(
    predictions_a: Predictions,
    predictions_b: Predictions,
    references: References,
    samples: Annotated[int, Option(help="Resamples of the clips.")] = 100_000,
    seed: SamplingSeed = 0,
    tokenizer: Tokenizer = "plain",
    as_json: AsJson = False,
    columns: Columns = None,
) -> None:
    """Test whether two systems differ, by the paired bootstrap.

    Example: minimtvc compare m2m.tsv baseline.tsv data/msvd/test.tsv
    """
    found = minimtvc.compare(
        predictions_a,
        predictions_b,
        references,
        samples=samples,
        seed=seed,
        tokenizer=tokenizer,
        columns=columns or (),
    )
    if as_json:
        print(json.dumps({metric: result._asdict() for metric, result in found.items()}))
        return
    print(f"{'':<8} {'A':>6} {'B':>6} {'A - B':>7}  {'95% interval':<16}  p")
    for metric, (a, b, difference, low, high, p) in found.items():
        interval = f"[{low:+6.2f}, {high:+6.2f}]"
        print(f"{metric:<8} {a:6.2f} {b:6.2f} {difference:+7.2f}  {interval}  {p:.2g}")


EXPERIMENTS = "table1 to table4, shared-attention, frame-split, language-model, or a TOML file."


def reproduce(
    experiment: Annotated[str, Argument(help=EXPERIMENTS)],
    out: Annotated[Path, Option(metavar="DIR", help="Gets the runs and the table.")],
    captioning: Annotated[
        list[Path] | None, Option(metavar="DIR", help="Repeat it for other features of the clips.")
    ] = None,
    prediction: Folder = None,
    entailment: Folder = None,
    sentences: Folder = None,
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
    parts: PartOptions = None,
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
            sentences=sentences,
            scale=scale,
            rows=row or (),
            seeds=seeds,
            overrides=overrides_of(settings),
            parts=parts or (),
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


def report(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Run folders, side by side.")],
    out: Annotated[Path, Option(metavar="FILE.html", help="The page to write.")],
    captioning: Folder = None,
    prediction: Folder = None,
    entailment: Folder = None,
    videos: Annotated[
        Path | None, Option(metavar="DIR", help="The clips, to show frames with the attention.")
    ] = None,
    split: Annotated[str, Option(help="train, val or test.")] = "test",
    parts: PartOptions = None,
    device: Device = "auto",
) -> None:
    """Write a page of curves, attention maps and captions. Give data only if it has moved.

    Example: minimtvc report runs/m2m runs/first --out report.html
    """
    page = minimtvc.report(
        runs_of(runs, parts),
        out,
        captioning=captioning,
        prediction=prediction,
        entailment=entailment,
        videos=videos,
        split=split,
        device=device,
    )
    print(page)


app = Typer(
    no_args_is_help=True,
    help="Let people compare two systems blind.\n\n"
    "Example: minimtvc human-eval export baseline.tsv m2m.tsv --videos clips --out study",
)


@app.command()
def export(
    predictions_a: Predictions,
    predictions_b: Predictions,
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for the page and its key.")],
    videos: Annotated[
        Path | None, Option(metavar="DIR", help="The clips. Leave it out for entailments.")
    ] = None,
    items: Annotated[int, Option(help="How many to sample.")] = 300,
    seed: SamplingSeed = 0,
    columns: Columns = None,
) -> None:
    """Write a page for raters, and a key for you. Give the baseline first.

    Example: minimtvc human-eval export baseline.tsv m2m.tsv --videos clips --out study
    """
    page = minimtvc.export_ratings(
        predictions_a,
        predictions_b,
        out,
        videos=videos,
        items=items,
        seed=seed,
        columns=columns or (),
    )
    print(f"Send each rater the folder {page.parent}, and keep the key that lies beside it.")


@app.command()
def tally(
    study: Annotated[Path, Argument(help="The exported folder, or its key.json.")],
    ratings: Annotated[list[Path], Argument(help="The files that the raters saved.")],
) -> None:
    """Count the raters' verdicts, and measure their agreement.

    Example: minimtvc human-eval tally study ratings-a.json ratings-b.json
    """
    print(minimtvc.tally_ratings(study, ratings), end="")
