"""Using trained runs: captions, entailments and scores. Several runs make an ensemble."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from minimtvc.data import Dataset, Features
from minimtvc.data.clip_ids import are_sentences
from minimtvc.data.examples import Sources
from minimtvc.data.tables import FilePath
from minimtvc.decoding import Ensemble, Speaker, beam_search, describe
from minimtvc.decoding.hypothesis import Search
from minimtvc.errors import InputError, a_few
from minimtvc.evaluation import METRICS, score
from minimtvc.runs.run import Run
from minimtvc.runs.run_data import require_kind
from minimtvc.tokens import UNKNOWN

Runs: TypeAlias = Run | FilePath | Sequence[Run | FilePath]


def caption(
    runs: Runs,
    features: Features | FilePath | Mapping[str, ArrayLike],
    *,
    clips: Iterable[str] | None = None,
    beam: int | None = None,
    temperature: float | None = None,
    seed: int = 0,
    device: str = "auto",
) -> dict[str, str]:
    """A caption for each clip, by id. Beam search, or sampling if given a temperature."""
    if isinstance(features, Mapping):
        features = Features({clip: np.asarray(frames) for clip, frames in features.items()})
    elif not isinstance(features, Features):
        features = Features.open(features)
    keys = features.clips if clips is None else _listed(clips)
    return _describe(runs, features, keys, beam, temperature, seed, device)


def entail(
    runs: Runs,
    premises: str | Iterable[str],
    *,
    beam: int | None = None,
    temperature: float | None = None,
    seed: int = 0,
    device: str = "auto",
) -> dict[str, str]:
    """A sentence that follows from each premise, by premise."""
    members, keys = open_ensemble(runs), _listed(premises)
    if foreign := [key for key in keys if set(members[0].vocabulary.encode(key)) == {UNKNOWN}]:
        raise InputError(
            f"{members[0]} knows no word of the premise {a_few(foreign)}, so it has nothing to go "
            "on. Use words of the text that it was trained on."
        )
    return _describe(members, None, keys, beam, temperature, seed, device)


def evaluate(
    runs: Runs,
    data: Dataset | FilePath,
    *,
    split: str = "test",
    task: str | None = None,
    beam: int | None = None,
    metrics: Iterable[str] = METRICS,
    tokenizer: str = "plain",
    allow_trained: bool = False,
    device: str = "auto",
) -> dict[str, float]:
    """Score a split. `task` is captioning or entailment, by default as the dataset shows."""
    dataset = data if isinstance(data, Dataset) else Dataset.open(data)
    references = dataset.table(split)
    dataset.require_separate_splits()
    if task not in (None, "captioning", "entailment"):
        raise InputError(f"Unknown task {task!r}. Choose captioning or entailment.")
    has_premises = not dataset.has_clips and are_sentences(references)
    try:
        require_kind(task or ("entailment" if has_premises else "captioning"), dataset)
    except InputError as error:
        advice = (
            "" if task or dataset.has_clips else " If it holds premises, add --task entailment."
        )
        raise InputError(f"{error}{advice}") from None
    runs = open_runs(runs)
    for run in runs if not allow_trained else ():
        require_unseen(run, dataset, split, " To score them all the same, add --allow-trained.")
    predictions = _describe(runs, dataset.features, list(references), beam, None, 0, device)
    return score(predictions, references, metrics=metrics, tokenizer=tokenizer)


def require_unseen(run: Run, dataset: Dataset, split: str, remedy: str = "") -> None:
    """To name the training split is to ask for such clips. A run up to format 2 knows none."""
    if split == "train" or dataset.features is None or not run.header.trained_on:
        return
    trained, table = set(run.header.trained_on), dataset.table(split)
    clips = (clip for clip in dataset.features.clips if clip in table)
    if seen := [clip for clip in clips if dataset.marks(clip, split) & trained]:
        raise InputError(
            f"{run} was trained on {len(seen):,} of the {len(table):,} {split} clips of "
            f"{dataset.name}: {a_few(seen)}. Their score is not that of unseen clips.{remedy}"
        )


def _listed(keys: str | Iterable[str]) -> list[str]:
    return [keys] if isinstance(keys, str) else list(dict.fromkeys(keys))


def _describe(
    runs: Runs,
    features: Features | None,
    keys: list[str],
    beam: int | None,
    temperature: float | None,
    seed: int,
    device: str,
) -> dict[str, str]:
    if beam is not None and temperature is not None:
        raise InputError("Give a beam width or a temperature, not both: sampling has no beam.")
    members = open_ensemble(runs)
    speaker, sources = open_model(members, features, device)
    sources.check(keys)
    sources.note_long_premises(keys)
    width = members[0].config.decoding.beam_width if beam is None else beam
    search = search_of(members, device)
    found = describe(
        speaker, sources, keys, beam=width, temperature=temperature, seed=seed, search=search
    )
    return dict(tqdm(found, total=len(keys), desc="decoding", leave=False, delay=3, disable=None))


def open_model(runs: Runs, features: Features | None, device: str) -> tuple[Speaker, Sources]:
    """The runs as one speaker, and what feeds it: these clips or, given none, premises."""
    members, task = open_ensemble(runs), "entailment" if features is None else "captioning"
    speakers = [run.model(task, device=device).tasks[task] for run in members]
    for run in members:
        if features is not None and run.provenance is not None:
            run.provenance.require_same(features.provenance, f"run {run}", features.name)
    limits = members[0].config.data
    features = features and limits.reading(features)
    sources = Sources(features, members[0].vocabulary, limits.max_frames, limits.max_words)
    return Ensemble(speakers) if len(speakers) > 1 else speakers[0], sources


def search_of(members: Sequence[Run], device: str) -> Search:
    """The search that all the members would choose, and the plain one if they differ."""
    first, *others = {run.search(device) for run in members}
    return beam_search if others else first


def open_runs(runs: Runs) -> list[Run]:
    listed = [runs] if isinstance(runs, Run | str | PathLike) else list(runs)
    members = [run if isinstance(run, Run) else Run(run) for run in listed]
    if not members:
        raise InputError("Give at least one run.")
    return members


def open_ensemble(runs: Runs) -> list[Run]:
    members = open_runs(runs)
    for other in members[1:]:
        if other.vocabulary.words != members[0].vocabulary.words:
            raise InputError(
                f"{members[0]} and {other} have different vocabularies, so they cannot make an "
                "ensemble. Train the members on the same captioning and entailment data."
            )
    return members
