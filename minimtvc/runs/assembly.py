"""From a config and datasets to a model and its trainer. Bad data is refused here."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from types import ModuleType
from typing import Any, TypeAlias

from minimtvc.data import Continuations, Dataset, Descriptions, Vocabulary
from minimtvc.data.features import Provenance
from minimtvc.data.vocabulary import SPECIAL_WORDS, TOKENIZERS
from minimtvc.errors import InputError, a_few
from minimtvc.layers import CrossEntropy, SmoothedCrossEntropy
from minimtvc.models import FrameStatistics, Model
from minimtvc.models.multitask import TASKS, Graph
from minimtvc.runs.checkpoint import Header
from minimtvc.runs.config import Config, DataConfig, TrainingConfig
from minimtvc.runs.custom import part_names
from minimtvc.speed.grouping import grouped
from minimtvc.training.adam import Adam
from minimtvc.training.schedule import linear_decay
from minimtvc.training.trainer import Examples, Task, Trainer


class TrainingData(dict[str, Dataset]):
    """A run's datasets by task, and its `vocabulary`."""

    def __init__(self, datasets: Mapping[str, Dataset], vocabulary: Vocabulary) -> None:
        super().__init__(datasets)
        self.vocabulary = vocabulary


# Makes a task of one's own from the model's parts and the run's data.
TaskBuilder: TypeAlias = Callable[[Model, TrainingData], tuple[Graph, Examples]]


@dataclass(frozen=True)
class Assembly:
    header: Header
    model: Model
    trainer: Trainer
    datasets: TrainingData
    held_out: Descriptions  # the primary task's validation split
    data_digests: dict[str, str]


def assemble(
    config: Config,
    given: Mapping[str, Dataset],
    xp: ModuleType,
    custom: Mapping[str, Any],
    extra_tasks: Mapping[str, TaskBuilder],
) -> Assembly:
    """given: datasets that stand in for the config's folders. custom: parts of one's own."""
    _check_task_names(config, extra_tasks)
    opened, settings = _open_datasets(config, given), config.training
    vocabulary = _vocabulary(config, opened, given)
    datasets = TrainingData(opened, vocabulary)
    header = Header(
        config=config,
        vocabulary=vocabulary.words,
        provenance=_provenance(datasets),
        custom=part_names(custom),
    )
    examples: dict[str, Any] = {
        task: task_examples(config, task, dataset, "train", vocabulary)
        for task, dataset in datasets.items()
    }
    for task in (task for task in examples if task != "prediction"):
        examples[task].note_what_is_cut()
    held_out = task_examples(config, config.primary, datasets[config.primary], "val", vocabulary)
    digests = {task: own.digest for task, own in examples.items()} | {"validation": held_out.digest}

    parts = _built_in_parts(settings) | dict(custom)
    optimizer, schedule = parts.pop("optimizer"), parts.pop("schedule")
    statistics = _frame_statistics(config.data, datasets)
    model = Model(
        header.architecture, datasets, seed=config.seed, frame_statistics=statistics, **parts
    )
    for name, build in extra_tasks.items():
        model.tasks[name], examples[name] = build(model, datasets)
    graphs = dict(model.to(xp).tasks)
    if settings.captions_per_clip > 1 and (task := "captioning") in graphs:
        graphs[task], examples[task] = grouped(
            graphs[task], examples[task], settings.captions_per_clip
        )

    trainer = Trainer(
        [Task(name, graphs[name], examples[name], n) for name, n in config.blocks.items()],
        learning_rate=settings.learning_rate,
        batch_size=settings.batch_size,
        dropout=settings.dropout,
        clip_norm=settings.clip_norm,
        seed=config.seed,
        optimizer=optimizer,
        schedule=schedule,
        average_decay=settings.average_decay,
    )
    return Assembly(header, model, trainer, datasets, held_out, digests)


def _built_in_parts(settings: TrainingConfig) -> dict[str, Any]:
    smoothing, decay_steps = settings.label_smoothing, settings.decay_steps
    return {
        "loss": partial(SmoothedCrossEntropy, smoothing) if smoothing else CrossEntropy,
        "optimizer": Adam,
        "schedule": linear_decay(decay_steps) if decay_steps else None,
    }


def _frame_statistics(data: DataConfig, datasets: Mapping[str, Dataset]) -> FrameStatistics | None:
    """Of captioning's training clips if there are any. Prediction shares its frame embedding."""
    dataset = datasets.get("captioning") or datasets.get("prediction")
    if dataset is None or not data.standardize:
        return None
    features = dataset.require_features()
    return FrameStatistics.of(features.frames(c, data.max_frames) for c in dataset.training_clips())


def _check_task_names(config: Config, extra_tasks: Mapping[str, TaskBuilder]) -> None:
    if unknown := [task for task in config.mixing if task not in (*TASKS, *extra_tasks)]:
        raise InputError(
            f"Unknown config key 'mixing.{unknown[0]}'. The tasks are {', '.join(TASKS)}, "
            "and any that Python code passes as extra_tasks."
        )
    if idle := [task for task in extra_tasks if task in TASKS or task not in config.blocks]:
        raise InputError(f"The extra task {a_few(idle)} needs a new name, and a place in mixing.")


def _open_datasets(config: Config, given: Mapping[str, Dataset]) -> dict[str, Dataset]:
    datasets = {}
    for task in TASKS:
        folder = getattr(config.data, task)
        if task not in config.blocks:
            if (folder or task in given) and not _lends_words(config, task):
                logging.getLogger(__name__).warning(
                    "The %s data is not used: this config has no mixing.%s.", task, task
                )
        elif task in given or folder:
            datasets[task] = _as_read(config, given.get(task) or Dataset.open(folder))
            require_kind(task, datasets[task])
        else:
            raise InputError(f"This config trains {task}. Give its dataset folder: --{task} DIR.")
    return datasets


def _as_read(config: Config, dataset: Dataset) -> Dataset:
    return replace(dataset, features=dataset.features and config.data.reading(dataset.features))


def require_kind(task: str, dataset: Dataset) -> None:
    """Refuse clips where premises belong, and the other way round."""
    if task != "entailment":
        dataset.require_features()
    elif dataset.has_clips:
        raise InputError(
            f"{dataset.name} holds clips. Entailment needs a folder of "
            "premise TAB hypothesis tables."
        )


def _lends_words(config: Config, task: str) -> bool:
    return config.data.one_vocabulary and task != "prediction" and task not in config.blocks


def _vocabulary(
    config: Config, datasets: Mapping[str, Dataset], given: Mapping[str, Dataset]
) -> Vocabulary:
    texts = [data.sentences() for task, data in datasets.items() if task != "prediction"]
    for task in TASKS:
        folder = getattr(config.data, task)
        if _lends_words(config, task) and (folder or task in given):
            texts.append((given.get(task) or Dataset.open(folder)).sentences())
    sentences, tokenize = (s for text in texts for s in text), TOKENIZERS[config.data.tokens]
    vocabulary = Vocabulary.of(sentences, config.data.min_word_count, tokenize)
    if len(vocabulary) == len(SPECIAL_WORDS):
        raise InputError(
            f"No word occurs {config.data.min_word_count} times in the training text. "
            "Add sentences, or set data.min_word_count=1."
        )
    return vocabulary


def _provenance(datasets: Mapping[str, Dataset]) -> Provenance | None:
    found = [data.features for data in datasets.values() if data.features is not None]
    for other in found[1:]:
        found[0].provenance.require_same(other.provenance, found[0].name, other.name)
    return found[0].provenance if found else None


def task_examples(
    config: Config, task: str, dataset: Dataset, split: str, vocabulary: Vocabulary
) -> Any:
    data, dataset = config.data, _as_read(config, dataset)
    if task == "prediction":
        return Continuations(dataset, max_frames=data.max_frames, seen_fraction=data.seen_fraction)
    return Descriptions(
        dataset, split, vocabulary, max_frames=data.max_frames, max_words=data.max_words
    )
