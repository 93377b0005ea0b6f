"""`train`: from a preset and dataset folders to a run folder, afresh or resumed."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from minimtvc.backend import choose_device
from minimtvc.data import Dataset
from minimtvc.data.tables import FilePath
from minimtvc.data.vocabulary import TOKENIZERS
from minimtvc.errors import InputError, a_few
from minimtvc.evaluation import METRICS, Scorer
from minimtvc.files import locked, write_text
from minimtvc.layers.attention import AttentionType
from minimtvc.layers.softmax import LossType
from minimtvc.layers.through_time import CellType, LoopType
from minimtvc.models.multitask import TASKS
from minimtvc.runs.assembly import TaskBuilder, assemble
from minimtvc.runs.checkpoint import Header, read_header
from minimtvc.runs.config import Config, config_text, flat_settings, load_config, stated_keys
from minimtvc.runs.custom import ROLES, given_parts, require_same_parts
from minimtvc.runs.loop import Loop
from minimtvc.runs.run import BEST, CONFIG, LAST, LOG, Run
from minimtvc.training.adam import OptimizerType
from minimtvc.training.schedule import Schedule


def train(
    config: Config | FilePath,
    out: FilePath,
    *,
    captioning: Dataset | FilePath | None = None,
    prediction: Dataset | FilePath | None = None,
    entailment: Dataset | FilePath | None = None,
    steps: int | None = None,
    seed: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    resume: bool = False,
    device: str = "auto",
    progress: bool = True,
    cell: CellType | None = None,
    attention: AttentionType | None = None,
    loop: LoopType | None = None,
    loss: LossType | None = None,
    optimizer: OptimizerType | None = None,
    schedule: Schedule | None = None,
    extra_tasks: Mapping[str, TaskBuilder] | None = None,
) -> Run:
    """Train a preset or a TOML file into the folder `out`. docs/training.md has the details."""
    folder = Path(out)
    custom = given_parts(
        cell=cell, attention=attention, loop=loop, loss=loss, optimizer=optimizer, schedule=schedule
    )
    data = {"captioning": captioning, "prediction": prediction, "entailment": entailment}
    given = {task: source for task, source in data.items() if isinstance(source, Dataset)}
    options: dict[str, Any] = {f"data.{task}": data[task] for task in data if task not in given}
    options |= {"training.steps": steps, "seed": seed}
    options = {key: value for key, value in options.items() if value is not None}
    overrides = {**(overrides or {}), **options}
    settings = load_config(config, overrides)

    stored = _checkpoint_to_resume(folder, resume)
    if stored:
        settings = resumed_config(settings, stated_keys(config, overrides), stored.config, folder)
        require_same_parts(stored.custom, custom, ROLES, folder)
    scorer = _scorer(settings)
    if "METEOR" in settings.training.select_by and "METEOR" not in scorer.metrics:
        if stored:
            raise InputError(f"{folder} chooses its best checkpoint by METEOR, which needs Java.")
        select_by = without_meteor(settings.training.select_by)
        settings = load_config(settings, {"training.select_by": select_by})

    assembly = assemble(settings, given, choose_device(device), custom, extra_tasks or {})
    if not stored:  # a run that has begun goes on with the data that it began with
        for dataset in assembly.datasets.values():
            dataset.require_separate_splits()
    with locked(folder / ".lock", f"Another training is writing to {folder}."), scorer:
        # Another process may have used the folder while the data was being read.
        if _checkpoint_to_resume(folder, resume) != stored:
            raise InputError(f"Another training has just written to {folder}. Try again.")
        training = Loop(assembly, folder, scorer, progress)
        if stored and stored.resumption:
            require_same_data(assembly.data_digests, stored.resumption.data_digests, folder)
            if assembly.header.vocabulary != stored.vocabulary:
                raise InputError(f"{folder} cannot resume: the text gives another vocabulary now.")
            training.restore(stored.resumption)
        else:
            if resume:
                logging.getLogger(__name__).warning("Nothing to resume in %s: starting.", folder)
            (folder / LOG).write_bytes(b"")
        write_text(folder / CONFIG, config_text(settings))
        training.run()
    return Run(folder, cell=cell, attention=attention, loop=loop)


def _checkpoint_to_resume(folder: Path, resume: bool) -> Header | None:
    """The header of `last.npz`, or None for a fresh start that would overwrite nothing."""
    if folder.is_file():
        raise InputError(f"--out {folder} is a file. Give a folder.")
    if resume and (folder / LAST).exists():
        header = read_header(folder / LAST)
        if header.resumption is None:
            raise InputError(f"{folder / LAST} has weights, but not what resuming needs.")
        return header
    present = [name for name in (CONFIG, LOG, BEST, LAST) if (folder / name).exists()]
    if resume and BEST in present:
        raise InputError(f"{folder} has no {LAST} to resume from. Choose another --out.")
    if present and not resume:
        raise InputError(
            f"{folder} already holds a run ({a_few(present, 4)}). Add --resume to go on with it, "
            "or choose another --out."
        )
    return None


def _scorer(config: Config) -> Scorer:
    """The three metrics that cost little, and METEOR only if it has a say."""
    select_by = config.training.select_by
    if select_by == ("loss",) and not config.training.log_scores:
        return Scorer(())
    metrics = [name for name in METRICS if name != "METEOR" or name in select_by]
    return Scorer(metrics, config.training.tokenizer, TOKENIZERS[config.data.tokens])


FOLDERS = tuple(f"data.{task}" for task in TASKS)
LIMITS = ("training.steps", "training.epochs", "training.patience")


def without_meteor(select_by: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in select_by if name != "METEOR") or ("loss",)


def resumed_config(asked: Config, stated: set[str], stored: Config, folder: Path) -> Config:
    """`asked`, with the run's own dataset folders and recipe wherever the user states none.

    A later release may tune a preset or change a default, and the run must go on as it began.
    """
    new, old = flat_settings(asked), flat_settings(stored)
    recipe = {key for key in old if key.startswith(("data.", "training."))} - {*LIMITS, *FOLDERS}
    kept = {key: old[key] for key in recipe - stated}
    kept |= {key: old[key] for key in FOLDERS if new[key] is None and old[key] is not None}
    if stored.training.select_by == without_meteor(asked.training.select_by):
        kept["training.select_by"] = stored.training.select_by  # it began without Java
    changed = [
        f"{key} was {old.get(key)} and is now {new.get(key)}"
        for key in old | new
        if key not in (*FOLDERS, *LIMITS, *kept) and old.get(key) != new.get(key)
    ]
    if changed:
        raise InputError(
            f"{folder} cannot resume with other settings: {'; '.join(changed)}. "
            f"Train from {folder / 'config.toml'} to keep them."
        )
    return load_config(asked, kept)


def require_same_data(now: dict[str, str], stored: dict[str, str], folder: Path) -> None:
    if changed := [name for name in stored if now.get(name) != stored[name]]:
        raise InputError(
            f"{folder} cannot resume: the {' and '.join(changed)} data is not what it began "
            "with. Restore the data, or start a new run."
        )
