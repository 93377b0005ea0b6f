"""From a config and datasets to a model and its trainer. Bad data is refused here."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from minimtvc.data import Continuations, Dataset, Descriptions, Vocabulary
from minimtvc.data.features import Provenance
from minimtvc.data.vocabulary import SPECIAL_WORDS, TOKENIZERS
from minimtvc.errors import InputError
from minimtvc.models import FrameStatistics, Model
from minimtvc.models.grouping import grouped
from minimtvc.models.multitask import TASKS
from minimtvc.runs.checkpoint import Header
from minimtvc.runs.config import Config, DataConfig
from minimtvc.runs.grouped_batches import GroupedDescriptions
from minimtvc.runs.part_checks import check_parts
from minimtvc.runs.parts import Parts, TaskBuilder, extra_tasks, record
from minimtvc.runs.speed import Choice
from minimtvc.runs.task_data import TaskData
from minimtvc.training.schedule import linear_decay
from minimtvc.training.trainer import Examples, Task, Trainer


@dataclass(frozen=True)
class Assembly:
    header: Header
    choice: Choice
    model: Model
    trainer: Trainer
    datasets: dict[str, Dataset]
    held_out: Descriptions  # the primary task's validation split
    extra_held_out: dict[str, Examples]  # by extra task, for those that have any
    data_digests: dict[str, str]
    checked: list[str]  # the user's parts whose gradients were found right


def assemble(
    config: Config,
    given: Mapping[str, Dataset],
    parts: Parts,
    device: str,
    resumed: Header | None = None,
) -> Assembly:
    """given: datasets that stand in for the config's folders."""
    builders, settings = extra_tasks(parts), config.training
    _check_task_names(config, builders)
    choice = Choice(config, parts, device)
    opened = _open_datasets(config, given, is_wanted=bool(builders))
    keeps_apart = resumed is None or resumed.keeps_clips_apart
    opened = _kept_apart(opened) if keeps_apart else opened
    datasets = {task: dataset for task, dataset in opened.items() if task in config.blocks}
    vocabulary = _vocabulary(config, datasets, given)
    header = Header(
        config=config,
        vocabulary=vocabulary.words,
        provenance=_provenance(opened),
        parts=record(parts),
        keeps_clips_apart=keeps_apart,
    )
    examples: dict[str, Any] = {
        task: task_examples(config, task, dataset, "train", vocabulary)
        for task, dataset in datasets.items()
    }
    for task in (task for task in examples if task != "prediction"):
        examples[task].note_what_is_cut()
    held_out = task_examples(config, config.primary, datasets[config.primary], "val", vocabulary)
    digests = {task: examples[task].digest for task in examples} | {"validation": held_out.digest}

    model = Model(
        header.architecture,
        datasets,
        seed=config.seed,
        frame_statistics=_frame_statistics(config.data, datasets),
        loss=choice.loss,
        **choice.model_parts,
    )
    extra_held_out: dict[str, Examples] = {}
    for name, build in builders.items():
        model.tasks[name], examples[name], *rest = build(
            model, TaskData(opened, config, vocabulary, "train")
        )
        extra_held_out |= {name: rest[0]} if rest else {}
    extras = [Task(name, model.tasks[name], examples[name]) for name in builders]
    checked = [] if resumed else list(check_parts(parts, extras))

    graphs = dict(choice.place(model).tasks)
    if settings.captions_per_clip > 1 and (task := "captioning") in graphs:
        graphs[task] = grouped(graphs[task])
        examples[task] = GroupedDescriptions(examples[task], settings.captions_per_clip)
    graphs |= {task: choice.wrap(graphs[task]) for task in datasets}
    decay = linear_decay(settings.decay_steps) if settings.decay_steps else None
    trainer = Trainer(
        [Task(name, graphs[name], examples[name], n) for name, n in config.blocks.items()],
        learning_rate=settings.learning_rate,
        batch_size=settings.batch_size,
        dropout=settings.dropout,
        clip_norm=settings.clip_norm,
        seed=config.seed,
        optimizer=choice.optimizer,
        schedule=parts["schedule"].make if "schedule" in parts else decay,
        average_decay=settings.average_decay,
    )
    return Assembly(
        header, choice, model, trainer, datasets, held_out, extra_held_out, digests, checked
    )


def _kept_apart(datasets: dict[str, Dataset]) -> dict[str, Dataset]:
    """No task may train on a clip that captioning is validated or tested on."""
    for dataset in datasets.values():
        dataset.require_separate_splits()
    if "prediction" not in datasets or "captioning" not in datasets:
        return datasets
    unseen = datasets["prediction"].without_held_out_clips_of(datasets["captioning"])
    return datasets | {"prediction": unseen}


def _frame_statistics(data: DataConfig, datasets: Mapping[str, Dataset]) -> FrameStatistics | None:
    """Of captioning's training clips if there are any. Prediction shares its frame embedding."""
    dataset = datasets.get("captioning") or datasets.get("prediction")
    if dataset is None or not data.standardize:
        return None
    features = dataset.require_features()
    return FrameStatistics.of(features.frames(c, data.max_frames) for c in dataset.training_clips())


def _check_task_names(config: Config, builders: Mapping[str, TaskBuilder]) -> None:
    if unknown := [task for task in config.mixing if task not in (*TASKS, *builders)]:
        raise InputError(
            f"Unknown config key 'mixing.{unknown[0]}'. The tasks are {', '.join(TASKS)}, and any "
            f"that you add with --part task.{unknown[0]}=FILE:NAME or, in Python, extra_tasks."
        )
    if idle := [task for task in builders if task in TASKS or task not in config.blocks]:
        raise InputError(f"The extra task {idle[0]!r} needs a new name, and a turn in mixing.")


def _open_datasets(
    config: Config, given: Mapping[str, Dataset], is_wanted: bool
) -> dict[str, Dataset]:
    """is_wanted: whether an extra task may read the data of a task that does not train."""
    datasets = {}
    for task in TASKS:
        folder = getattr(config.data, task)
        if not (folder or task in given):
            if task in config.blocks:
                raise InputError(
                    f"This config trains {task}. Give its dataset folder: --{task} DIR."
                )
        elif task in config.blocks or is_wanted:
            datasets[task] = _as_read(config, given.get(task) or Dataset.open(folder))
            require_kind(task, datasets[task])
        elif not _lends_words(config, task):
            logging.getLogger(__name__).warning(
                "The %s data is not used: this config has no mixing.%s.", task, task
            )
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
