"""From a config and datasets to a model and its trainer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from minimtvc.data import Dataset, Descriptions
from minimtvc.errors import InputError
from minimtvc.models import Model
from minimtvc.models.grouping import grouped
from minimtvc.models.multitask import TASKS
from minimtvc.models.self_critical import SelfCritical
from minimtvc.runs import run_data
from minimtvc.runs.checkpoint import Header
from minimtvc.runs.config import DATA_TASKS, Config
from minimtvc.runs.grouped_batches import GroupedDescriptions
from minimtvc.runs.inference import require_unseen
from minimtvc.runs.part_checks import check_parts
from minimtvc.runs.parts import Parts, TaskBuilder, extra_tasks, record
from minimtvc.runs.rewarded_batches import RewardedSamples
from minimtvc.runs.run import Run
from minimtvc.runs.speed import Choice
from minimtvc.runs.task_data import TaskData
from minimtvc.runs.warm_start import take_weights
from minimtvc.training.schedule import linear_decay
from minimtvc.training.trainer import Examples, Task, Trainer


@dataclass(frozen=True)
class Assembly:
    header: Header
    choice: Choice
    model: Model
    trainer: Trainer
    held_out: Descriptions  # the primary task's validation split
    extra_held_out: dict[str, Examples]  # by extra task, for those that have any
    data_digests: dict[str, str]
    datasets: dict[str, Dataset]
    checked: list[str]  # the user's parts whose gradients were found right


def assemble(
    config: Config,
    given: Mapping[str, Dataset],
    parts: Parts,
    device: str,
    resumed: Header | None = None,
) -> Assembly:
    """given: datasets that stand in for the config's folders."""
    builders, choice = extra_tasks(parts), Choice(config, parts, device)
    _check_task_names(config, builders)
    origin = Run(config.start_from, **parts) if config.start_from and not resumed else None  # type: ignore[arg-type]
    opened = run_data.open_datasets(config, given, builders)
    if not resumed or resumed.trained_on is not None:  # an older run goes on as it began
        opened = run_data.kept_apart(opened)
    datasets = {task: dataset for task, dataset in opened.items() if task in config.blocks}
    earlier = origin.header if origin else resumed if config.start_from else None
    vocabulary = run_data.vocabulary_of(config, opened, earlier.vocabulary if earlier else ())
    provenance = run_data.provenance_of(config, datasets)
    if origin and origin.provenance and provenance:
        origin.provenance.require_same(provenance, f"run {origin}", "the features to train on")

    examples: dict[str, Any] = {
        task: run_data.task_examples(config, task, dataset, "train", vocabulary)
        for task, dataset in datasets.items()
    }
    for task in examples.keys() & {"captioning", "entailment"}:
        examples[task].note_what_is_cut()
    primary = config.primary
    held_out = run_data.task_examples(config, primary, datasets[primary], "val", vocabulary)
    digests = {task: examples[task].digest for task in examples} | {"validation": held_out.digest}
    if origin:
        try:
            require_unseen(origin, datasets[primary], "val")
        except (
            InputError
        ) as error:  # it only chooses the checkpoint, and `evaluate` guards the test
            run_data.notice("%s", error)
    inherited = (origin and origin.header.trained_on) or ()
    read = opened if builders else datasets
    header = Header(
        config=config,
        vocabulary=vocabulary.words,
        provenance=provenance,
        parts=record(parts),
        trained_on=resumed.trained_on
        if resumed
        else tuple(sorted({*inherited, *run_data.training_marks(read)})),
    )

    trained = origin.model(device="cpu") if origin else None
    if resumed:
        statistics = resumed.blank_statistics()
    elif trained and trained.architecture.feature_size and provenance:
        statistics = trained.frame_statistics
    else:
        statistics = run_data.frame_statistics(config.data, datasets)
    model = Model(
        header.architecture,
        datasets,
        seed=config.seed,
        frame_statistics=statistics,
        loss=choice.loss,
        **choice.model_parts,
    )
    extra_held_out: dict[str, Examples] = {}
    for name, build in builders.items():
        task_data = TaskData(opened, config, vocabulary, "train")
        model.tasks[name], examples[name], *validation = build(model, task_data)
        extra_held_out |= {name: validation[0]} if validation else {}
    extras = {
        name: Task(name, model.tasks[name], examples[name], config.blocks[name])
        for name in builders
    }
    checked = [] if resumed else list(check_parts(parts, list(extras.values())))
    if trained:
        take_weights(model, trained, origin)

    choice.place(model)
    tasks = [
        extras.get(name) or _task(name, model, examples[name], choice) for name in config.blocks
    ]
    trainer = _trainer(tasks, choice)
    return Assembly(
        header, choice, model, trainer, held_out, extra_held_out, digests, datasets, checked
    )


def _task(name: str, model: Model, examples: Any, choice: Choice) -> Task:
    graph, settings, block = model.tasks[name], choice.config.training, choice.config.blocks[name]
    if settings.self_critical and name in (choice.config.primary, "sentences"):
        samples = RewardedSamples(graph, examples, settings.self_critical)
        return Task(name, SelfCritical(grouped(graph)), samples, block)
    if settings.captions_per_clip > 1 and name == "captioning":
        graph, examples = grouped(graph), GroupedDescriptions(examples, settings.captions_per_clip)
    return Task(name, choice.wrap(graph), examples, block)


def _trainer(tasks: list[Task], choice: Choice) -> Trainer:
    settings = choice.config.training
    decay = linear_decay(settings.decay_steps) if settings.decay_steps else None
    return Trainer(
        tasks,
        learning_rate=settings.learning_rate,
        batch_size=settings.batch_size,
        dropout=settings.dropout,
        clip_norm=settings.clip_norm,
        seed=choice.config.seed,
        optimizer=choice.optimizer,
        schedule=choice.given["schedule"].make if "schedule" in choice.given else decay,
        average_decay=settings.average_decay,
    )


def _check_task_names(config: Config, builders: Mapping[str, TaskBuilder]) -> None:
    if unknown := [task for task in config.mixing if task not in (*DATA_TASKS, *builders)]:
        raise InputError(
            f"Unknown config key 'mixing.{unknown[0]}'. The tasks are {', '.join(DATA_TASKS)}, "
            f"and any that you add with --part task.{unknown[0]}=FILE:NAME or extra_tasks."
        )
    if idle := [task for task in builders if task in TASKS or task not in config.blocks]:
        raise InputError(f"The extra task {idle[0]!r} needs a new name, and a turn in mixing.")
