from pathlib import Path
from typing import Annotated

from typer import Argument

import minimtvc
from minimtvc.cli.shared import AsJson, Tokenizer, print_scores


def score(
    predictions: Annotated[Path, Argument(help="id TAB sentence, one row a clip; or COCO JSON.")],
    references: Annotated[Path, Argument(help="id TAB sentence, several a clip; or COCO JSON.")],
    tokenizer: Tokenizer = "plain",
    as_json: AsJson = False,
) -> None:
    """Score any system's sentences: BLEU-4, METEOR, ROUGE-L and CIDEr-D, times 100.

    Example: minimtvc score captions.tsv data/msvd/test.tsv
    """
    print_scores(minimtvc.score(predictions, references, tokenizer=tokenizer), as_json)
