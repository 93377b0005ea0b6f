import minimtvc
from minimtvc.cli.shared import AsJson, Predictions, References, Tokenizer, print_scores


def score(
    predictions: Predictions,
    references: References,
    tokenizer: Tokenizer = "plain",
    as_json: AsJson = False,
) -> None:
    """Score any system's sentences: BLEU-4, METEOR, ROUGE-L and CIDEr-D, times 100.

    Example: minimtvc score captions.tsv data/msvd/test.tsv
    """
    print_scores(minimtvc.score(predictions, references, tokenizer=tokenizer), as_json)
