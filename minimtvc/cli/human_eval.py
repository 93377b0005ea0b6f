from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import minimtvc
from minimtvc.cli.shared import Predictions, SamplingSeed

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
) -> None:
    """Write a page for raters, and a key for you. Give the baseline first.

    Example: minimtvc human-eval export baseline.tsv m2m.tsv --videos clips --out study
    """
    page = minimtvc.export_ratings(
        predictions_a, predictions_b, out, videos=videos, items=items, seed=seed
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
