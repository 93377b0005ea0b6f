import json
from typing import Annotated

from typer import Option

import minimtvc
from minimtvc.cli.shared import AsJson, Predictions, References, SamplingSeed, Tokenizer


def compare(
    predictions_a: Predictions,
    predictions_b: Predictions,
    references: References,
    samples: Annotated[int, Option(help="Resamples of the clips.")] = 100_000,
    seed: SamplingSeed = 0,
    tokenizer: Tokenizer = "plain",
    as_json: AsJson = False,
) -> None:
    """Test whether two systems differ, by the paired bootstrap.

    Example: minimtvc compare m2m.tsv baseline.tsv data/msvd/test.tsv
    """
    found = minimtvc.compare(
        predictions_a, predictions_b, references, samples=samples, seed=seed, tokenizer=tokenizer
    )
    if as_json:
        print(json.dumps({metric: own._asdict() for metric, own in found.items()}))
        return
    print(f"{'':<8} {'A':>6} {'B':>6} {'A - B':>7}  {'95% interval':<16}  p")
    for metric, (a, b, difference, low, high, p) in found.items():
        interval = f"[{low:+6.2f}, {high:+6.2f}]"
        print(f"{metric:<8} {a:6.2f} {b:6.2f} {difference:+7.2f}  {interval}  {p:.2g}")
