"""From a config and datasets to a model and its trainer. Bad data is refused here."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any, TypeAlias

from minimtvc.data import Continuations, Dataset, Descriptions, Vocabulary
from minimtvc.data.examples import GroupedDescriptions
from minimtvc.data.features import Provenance
from minimtvc.data.vocabulary import SPECIAL_WORDS
from minimtvc.errors import InputError, a_few
from minimtvc.models import Model
from minimtvc.models.multitask import TASKS, Graph
from minimtvc.training.checkpoint import Header
from minimtvc.training.config import Config
from minimtvc.training.task import Examples, Task
from minimtvc.training.trainer import Trainer

# Makes a task of one's own from the model's parts and the run's datasets, by task.
TaskBuilder: TypeAlias = Callable[[Model, Mapping[str, Dataset]], tuple[Graph, Examples]]


@dataclass(frozen=True)
class Assembly:
    header: Header
    model: Model
    trainer: Trainer
    held_out: Descriptions  # the primary task's validation split
    data_digests: dict[str, str]


def assemble(
    config: Config,
    given: Mapping[str, Dataset],
    xp: ModuleType,
    custom: Mapping[str, Any],
    extra_tasks: Mapping[str, TaskBuilder],
) -> Assembly:
    """given: datasets that stand in for the config's folders. custom: `cell`, `attention`."""
    _check_task_names(config, extra_tasks)
    datasets = _open_datasets(config, given)
    vocabulary, provenance = _vocabulary(config, datasets, given), _provenance(datasets)
    examples: dict[str, Any] = {
        task: task_examples(config, task, dataset, "train", vocabulary)
        for task, dataset in datasets.items()
    }
    held_out = task_examples(config, config.primary, datasets[config.primary], "val", vocabulary)
    digests = {task: own.digest for task, own in examples.items()} | {"validation": held_out.digest}
    if (size := config.training.captions_per_clip) > 1 and "captioning" in examples:
        examples["captioning"] = GroupedDescriptions(examples["captioning"], size)

    header = Header(
        config=config,
        vocabulary=vocabulary.words,
        provenance=provenance,
        custom={role: kind.__name__ for role, kind in custom.items()},
    )
    model = Model(header.architecture, datasets, seed=config.seed, **custom)
    for name, build in extra_tasks.items():
        model.tasks[name], examples[name] = build(model, datasets)
    model.to(xp)

    trainer = Trainer(
        [Task(name, model.tasks[name], examples[name], n) for name, n in config.blocks.items()],
        learning_rate=config.training.learning_rate,
        batch_size=config.training.batch_size,
        dropout=config.training.dropout,
        clip_norm=config.training.clip_norm,
        seed=config.seed,
    )
    return Assembly(header, model, trainer, held_out, digests)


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
            datasets[task] = given.get(task) or Dataset.open(folder)
            require_kind(task, datasets[task])
        else:
            raise InputError(f"This config trains {task}. Give its dataset folder: --{task} DIR.")
    return datasets


def require_kind(task: str, dataset: Dataset) -> None:
    """Refuse clips where premises belong, and the other way round."""
    if task != "entailment":
        dataset.require_features()
    elif dataset.features is not None:
        raise InputError(
            f"{dataset.name} has a features.h5, so it holds clips. Entailment needs a folder of "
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
    vocabulary = Vocabulary.of((s for text in texts for s in text), config.data.min_word_count)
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
    data = config.data
    if task == "prediction":
        return Continuations(dataset, max_frames=data.max_frames, seen_fraction=data.seen_fraction)
    return Descriptions(
        dataset, split, vocabulary, max_frames=data.max_frames, max_words=data.max_words
    )
