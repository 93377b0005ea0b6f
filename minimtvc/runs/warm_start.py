"""`start_from`: a new run that begins with the weights, words and sizes of a trained one."""

import logging
from collections.abc import Collection

import numpy as np

from minimtvc.errors import InputError, a_few
from minimtvc.models import Model
from minimtvc.runs.config import Config, flat_settings, load_config
from minimtvc.tokens import UNKNOWN

# Other values of these would give the weights another meaning, so they cannot be changed.
FIXED = (
    "data.standardize",
    "data.joint_space",
    "data.tokens",
    "model.attention",
    "model.share_attention",
    "model.embedding_size",
    "model.hidden_size",
)
# These follow the trained run too, unless the user states them.
FOLLOWED = ("data.max_frames", "data.frame_sampling", "data.trim_padding", "model.init_range")


def inherited_config(asked: Config, stated: Collection[str], trained: Config) -> Config:
    new, old = flat_settings(asked), flat_settings(trained)
    if changed := [key for key in FIXED if key in stated and new[key] != old[key]]:
        raise InputError(
            f"{changed[0]} is {old[changed[0]]} in {asked.start_from}, and a run that starts from "
            "it must keep that."
        )
    kept = {key: old[key] for key in (*FIXED, *FOLLOWED) if key in FIXED or key not in stated}
    kept["model.share_attention"] = [t for t in trained.model.share_attention if t in asked.blocks]
    if asked.data.captioning is None and asked.data.entailment and not asked.mixing:
        kept["primary"] = "entailment"
    return load_config(asked, kept)


def take_weights(model: Model, trained: Model, origin: object) -> None:
    """A word that the trained run lacks was <unknown> to it, and so it starts as that did."""
    known, words = trained.architecture.vocabulary_size, model.architecture.vocabulary_size
    rows = np.r_[:known, [UNKNOWN] * (words - known)].astype(int)
    theirs, ours = trained.parameters(), model.parameters()
    for name in ours.keys() & theirs.keys():
        has_words = name.startswith(("word_embedding.", "word_output."))
        ours[name].value[...] = theirs[name].value[rows] if has_words else theirs[name].value
    # The new words and <unknown> now share the probability that <unknown> had.
    ours["word_output.b"].value[rows == UNKNOWN] -= np.log(1 + words - known)
    fresh = {name.partition(".")[0]: None for name in ours if name not in theirs}
    logging.getLogger(__name__).warning(
        "Starting from %s, with %s words added to its %s.%s",
        *(origin, f"{words - known:,}", f"{known:,}"),
        f" It has no {a_few(fresh)}, which start untrained." * bool(fresh),
    )
