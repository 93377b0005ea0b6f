import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import minimtvc
from minimtvc.cli.shared import Device

Folder = Annotated[Path | None, Option(metavar="DIR", help="This task's dataset folder.")]


def train(
    config: Annotated[str, Argument(metavar="PRESET|FILE.toml", help="Such as small-attention.")],
    out: Annotated[Path, Option(metavar="RUN", help="The run folder to write.")],
    captioning: Folder = None,
    prediction: Folder = None,
    entailment: Folder = None,
    steps: Annotated[int | None, Option(help="Updates of the primary task, in all.")] = None,
    seed: Annotated[int | None, Option(help="Seeds weights, order and dropout.")] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeatable.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from RUN/last.npz.")] = False,
    device: Device = "auto",
) -> None:
    """Train a model.

    Example: minimtvc train small-attention --captioning data/msvd --out runs/first
    """
    from minimtvc.training.config_files import parse_override

    try:
        run = minimtvc.train(
            config,
            out,
            captioning=captioning,
            prediction=prediction,
            entailment=entailment,
            steps=steps,
            seed=seed,
            overrides=dict(map(parse_override, settings or [])),
            resume=resume,
            device=device,
        )
    except KeyboardInterrupt as interrupt:
        print(interrupt, file=sys.stderr)
        raise
    criteria = ", ".join(run.config.training.select_by)
    print(f"{run.checkpoint} is from step {run.step}, the best on validation by {criteria}.")
