"""A run's datasets, words and examples. Bad data is refused here, and held-out clips kept out."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from minimtvc.data import Continuations, Dataset, Descriptions, Vocabulary
from minimtvc.data.features import CLIP, Provenance
from minimtvc.data.sentence_clips import SentenceClips, described_there
from minimtvc.data.vocabulary import SPECIAL_WORDS, TOKENIZERS
from minimtvc.errors import InputError
from minimtvc.models.frames import FrameStatistics, JointSpace
from minimtvc.runs.config import DATA_TASKS, Config, DataConfig
from minimtvc.video import clip_weights

notice = logging.getLogger(__name__).warning


def open_datasets(
    config: Config, given: Mapping[str, Dataset], extra_tasks: Collection[str]
) -> dict[str, Dataset]:
    """Those of the tasks that train, and any that lends its words or an extra task may read."""
    datasets = {}
    for task in (task for task in DATA_TASKS if task not in extra_tasks):
        folder = getattr(config.data, task)
        if not (folder or task in given):
            if task in config.blocks:
                raise InputError(
                    f"This config trains {task}. Give its dataset folder: --{task} DIR."
                )
        elif task in config.blocks or extra_tasks or _lends_words(config, task):
            datasets[task] = _as_read(config, given.get(task) or Dataset.open(folder))
            if task in config.blocks:
                require_kind(task, datasets[task])
        else:
            notice("The %s data is not used: this config has no mixing.%s.", task, task)
    return datasets


def _as_read(config: Config, dataset: Dataset) -> Dataset:
    return replace(dataset, features=dataset.features and config.data.reading(dataset.features))


def require_kind(task: str, dataset: Dataset) -> None:
    """Refuse clips where premises belong, and the other way round."""
    if task in ("captioning", "prediction"):
        dataset.require_features()
    elif task == "entailment" and dataset.has_clips:
        raise InputError(
            f"{dataset.name} holds clips. Entailment needs a folder of "
            "premise TAB hypothesis tables."
        )


def _lends_words(config: Config, task: str) -> bool:
    return config.data.one_vocabulary and task != "prediction"


def kept_apart(datasets: Mapping[str, Dataset]) -> dict[str, Dataset]:
    """No task may train on a clip that captioning is validated or tested on, or on its captions."""
    kept = dict(datasets)
    for dataset in datasets.values():
        dataset.require_separate_splits()
    if captioning := datasets.get("captioning"):
        if "prediction" in datasets:
            kept["prediction"] = datasets["prediction"].without_held_out_clips_of(captioning)
        if text := datasets.get("sentences"):
            held_out = (t for s in ("val", "test") for t in captioning.tables.get(s, {}).values())
            leaks = described_there(text.table("train"), held_out)
            table = {
                clip: texts for clip, texts in text.table("train").items() if clip not in leaks
            }
            if leaks:
                message = "%s clips of %s are left out: they have held-out clips' captions."
                notice(message, f"{len(leaks):,}", text.name)
            kept["sentences"] = Dataset(text.name, {"train": table}, awaits_features=True)
    return kept


def vocabulary_of(
    config: Config, datasets: Mapping[str, Dataset], known: tuple[str, ...] = ()
) -> Vocabulary:
    """known: the words of the run that this one starts from, which keep their ids."""
    tasks = (
        t for t in datasets if t != "prediction" and (t in config.blocks or _lends_words(config, t))
    )
    sentences = (sentence for task in tasks for sentence in datasets[task].sentences())
    tokenize = TOKENIZERS[config.data.tokens]
    counted = Vocabulary.of(sentences, config.data.min_word_count, tokenize)
    vocabulary = Vocabulary([*known, *counted.words], tokenize)
    if len(vocabulary) == len(SPECIAL_WORDS):
        raise InputError(
            f"No word occurs {config.data.min_word_count} times in the training text. "
            "Add sentences, or set data.min_word_count=1."
        )
    return vocabulary


def provenance_of(config: Config, datasets: Mapping[str, Dataset]) -> Provenance | None:
    tasks = [task for task in ("captioning", "prediction") if task in datasets]
    found = [datasets[task].require_features() for task in tasks]
    for other in found[1:]:
        found[0].provenance.require_same(other.provenance, found[0].name, other.name)
    if config.data.joint_space:
        if not found or found[0].backbone is None:
            raise InputError(
                "This run reads CLIP's features, so it needs clips from extract --backbone clip. "
                "If your features are those, import them with prepare's --backbone clip."
            )
        published = found[0].provenance._replace(backbone=CLIP, weights=clip_weights.IMAGE_DIGEST)
        published.require_same(found[0].provenance, "what --backbone clip makes", found[0].name)
    return found[0].provenance if found else None


def frame_statistics(
    data: DataConfig, datasets: Mapping[str, Dataset]
) -> FrameStatistics | JointSpace | None:
    """Of captioning's training clips if there are any. Prediction shares its frame embedding."""
    dataset = datasets.get("captioning") or datasets.get("prediction")
    if dataset is None or not (data.standardize or data.joint_space):
        return None
    features = dataset.require_features()
    clips = (features.frames(clip, data.max_frames) for clip in dataset.training_clips())
    return (
        JointSpace.of(clips, clip_weights.projection())
        if data.joint_space
        else FrameStatistics.of(clips)
    )


def training_marks(datasets: Mapping[str, Dataset]) -> set[str]:
    """By which `evaluate` knows a clip that was trained on."""
    with_clips = (dataset for dataset in datasets.values() if dataset.has_clips)
    return {m for data in with_clips for clip in data.training_clips() for m in data.marks(clip)}


def task_examples(
    config: Config, task: str, dataset: Dataset, split: str, vocabulary: Vocabulary
) -> Any:
    data, dataset = config.data, _as_read(config, dataset)
    if task == "prediction":
        return Continuations(dataset, max_frames=data.max_frames, seen_fraction=data.seen_fraction)
    if task == "sentences":
        limits = {"max_frames": data.max_frames, "max_words": data.max_words}
        table, embed = dataset.table(split), clip_weights.sentence_vectors
        return SentenceClips(table, embed, vocabulary, noise=data.sentence_noise, **limits)
    return Descriptions(
        dataset, split, vocabulary, max_frames=data.max_frames, max_words=data.max_words
    )
