"""The rival of entailment in the paper's footnote 2: a language model, added while decoding."""

import copy
import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from minimtvc.backend import choose_device
from minimtvc.data import Dataset
from minimtvc.data.examples import Sentences, Sources
from minimtvc.decoding import Speaker, describe, perplexity, word_log_probabilities
from minimtvc.decoding.ensemble import Fusion
from minimtvc.evaluation import Scorer
from minimtvc.layers import Init, LSTMCell
from minimtvc.models.language_models import RecurrentModel
from minimtvc.runs.run import Run
from minimtvc.training import Task, Trainer

HELD_OUT_SENTENCES = 2000


def best_fusion(
    speaker: Speaker,
    sources: Sources,
    run: Run,
    dataset: Dataset,
    text: Dataset,
    weights: Sequence[float],
    device: str,
) -> Fusion:
    """Train a language model on `text`, and choose its weight on the dataset's validation split."""
    language, references = language_model(run, text, device), dataset.table("val")
    settings, beam = run.config.training, run.config.decoding.beam_width
    metrics = ("CIDEr-D",) if settings.select_by == ("loss",) else settings.select_by
    with Scorer(metrics, settings.tokenizer) as scorer:

        def merit(fusion: Fusion) -> float:
            sentences = dict(describe(fusion, sources, references, beam=beam))
            return fmean(scorer.score(sentences, references).values())

        return max((Fusion(speaker, language, weight) for weight in weights), key=merit)


def language_model(run: Run, text: Dataset, device: str) -> RecurrentModel:
    """An LSTM like the run's decoder. Returns its best state within as many updates."""
    sizes, settings, seed = run.config.model, run.config.training, run.config.seed
    init = Init(seed, sizes.init_range, np.float32)
    model = RecurrentModel(
        len(run.vocabulary), sizes.embedding_size, sizes.hidden_size, init, LSTMCell
    ).to(choose_device(device))
    trainer = Trainer(
        [Task("language", model, Sentences(text.sentences(), run.vocabulary))],
        learning_rate=settings.learning_rate,
        batch_size=settings.batch_size,
        dropout=settings.dropout,
        seed=seed,
    )
    held_out = Sentences(text.sentences("val"), run.vocabulary).ids[:HELD_OUT_SENTENCES]
    best, least = model, math.inf
    while trainer.steps < run.step:
        trainer.run(math.ceil(run.step / 10))
        if (found := perplexity(word_log_probabilities(model, held_out))) > least:
            break
        best, least = copy.deepcopy(model), found
    return best
