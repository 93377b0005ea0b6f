from pathlib import Path
from typing import Annotated

from typer import Option

import minimtvc
from minimtvc.cli.shared import AsJson, Beam, Device, Runs, Tokenizer, print_scores


def evaluate(
    runs: Runs,
    data: Annotated[Path, Option(metavar="DIR", help="A captioning or entailment folder.")],
    split: Annotated[str, Option(help="train, val or test.")] = "test",
    beam: Beam = None,
    tokenizer: Tokenizer = "plain",
    as_json: AsJson = False,
    device: Device = "auto",
) -> None:
    """Decode a split of a dataset, and score it.

    Example: minimtvc evaluate runs/first --data data/msvd
    """
    scores = minimtvc.evaluate(
        runs, data, split=split, beam=beam, tokenizer=tokenizer, device=device
    )
    print_scores(scores, as_json)
