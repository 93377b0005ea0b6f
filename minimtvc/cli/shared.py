"""Options and output that several commands have in common."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

Runs = Annotated[
    list[Path], Argument(metavar="RUN...", help="A run folder. Several make an ensemble.")
]
Device = Annotated[Literal["auto", "cpu", "gpu"], Option(help="auto takes a GPU if one works.")]
Beam = Annotated[int | None, Option(help="Beam width; 1 is greedy. Default: the run's.")]
Temperature = Annotated[float | None, Option(help="Sample at this temperature, with no beam.")]
SamplingSeed = Annotated[int, Option(help="The seed for sampling.")]
AsJson = Annotated[bool, Option("--json", help="Print the scores as JSON.")]


def print_scores(scores: Mapping[str, float], as_json: bool) -> None:
    if as_json:
        print(json.dumps(scores))
    else:
        print("\n".join(f"{name:<8} {value:6.2f}" for name, value in scores.items()))
