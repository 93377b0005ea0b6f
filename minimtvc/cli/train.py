import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import minimtvc
from minimtvc.cli.shared import Device, Folder, Settings, overrides_of


def train(
    config: Annotated[str, Argument(metavar="PRESET|FILE.toml", help="Such as small-attention.")],
    out: Annotated[Path, Option(metavar="RUN", help="The run folder to write.")],
    captioning: Folder = None,
    prediction: Folder = None,
    entailment: Folder = None,
    steps: Annotated[int | None, Option(help="Updates of the primary task, in all.")] = None,
    seed: Annotated[int | None, Option(help="Seeds weights, order and dropout.")] = None,
    settings: Settings = None,
    resume: Annotated[bool, Option("--resume", help="Go on from RUN/last.npz.")] = False,
    device: Device = "auto",
) -> None:
    """Train a model.

    Example: minimtvc train small-attention --captioning data/msvd --out runs/first
    """
    try:
        run = minimtvc.train(
            config,
            out,
            captioning=captioning,
            prediction=prediction,
            entailment=entailment,
            steps=steps,
            seed=seed,
            overrides=overrides_of(settings),
            resume=resume,
            device=device,
        )
    except KeyboardInterrupt as interrupt:
        print(
            str(interrupt) or "Stopped. Add --resume to go on from the last save.", file=sys.stderr
        )
        raise
    criteria = ", ".join(run.config.training.select_by)
    print(f"{run.checkpoint} is from step {run.step}, the best on validation by {criteria}.")
