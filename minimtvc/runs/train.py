"""`train`: from a preset and dataset folders to a run folder, afresh or resumed."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

from minimtvc.data import Dataset
from minimtvc.data.tables import FilePath
from minimtvc.data.vocabulary import TOKENIZERS
from minimtvc.errors import InputError, a_few
from minimtvc.evaluation import METRICS, Scorer
from minimtvc.files import locked, write_text
from minimtvc.runs.assembly import assemble
from minimtvc.runs.checkpoint import Header, read_header
from minimtvc.runs.config import (
    DATA_TASKS,
    Config,
    config_text,
    flat_settings,
    load_config,
    stated_keys,
)
from minimtvc.runs.loop import Loop
from minimtvc.runs.parts import (
    REPLACED_SETTINGS,
    PartKeywords,
    Parts,
    extra_tasks,
    given_parts,
    require_parts,
)
from minimtvc.runs.run import BEST, CONFIG, LAST, LOG, Run
from minimtvc.runs.warm_start import inherited_config

notice = logging.getLogger(__name__).warning


def train(
    config: Config | FilePath,
    out: FilePath,
    *,
    captioning: Dataset | FilePath | None = None,
    prediction: Dataset | FilePath | None = None,
    entailment: Dataset | FilePath | None = None,
    sentences: Dataset | FilePath | None = None,
    start_from: Run | FilePath | None = None,
    steps: int | None = None,
    seed: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    resume: bool = False,
    device: str = "auto",
    progress: bool = True,
    **parts: Unpack[PartKeywords],
) -> Run:
    """Train a preset or a TOML file into the folder `out`. docs/training.md has the details."""
    folder = Path(out)
    data = {"captioning": captioning, "prediction": prediction, "entailment": entailment}
    data["sentences"] = sentences
    given = {task: source for task, source in data.items() if isinstance(source, Dataset)}
    options: dict[str, Any] = {f"data.{task}": data[task] for task in data if task not in given}
    options |= {"training.steps": steps, "seed": seed, "start_from": start_from and str(start_from)}
    options = {key: value for key, value in options.items() if value is not None}
    overrides = {**(overrides or {}), **options}
    settings = load_config(config, overrides)

    stored = _checkpoint_to_resume(folder, resume)
    if stored and stored.config.start_from:  # its weights are in the checkpoint, wherever it is now
        settings = settings.model_copy(update={"start_from": stored.config.start_from})
    settings, theirs = with_parts(settings, given_parts(parts))
    if settings.start_from:
        origin = stored or Run(settings.start_from).header
        settings = inherited_config(settings, stated_keys(config, overrides), origin.config)
    if stored:
        _require_same_parts(stored, theirs, folder)
        settings = resumed_config(settings, stated_keys(config, overrides), stored.config, folder)
    scorer = _scorer(settings)
    if "METEOR" in settings.training.select_by and "METEOR" not in scorer.metrics:
        if stored:
            raise InputError(f"{folder} chooses its best checkpoint by METEOR, which needs Java.")
        select_by = without_meteor(settings.training.select_by)
        settings = load_config(settings, {"training.select_by": select_by})

    assembly = assemble(settings, given, theirs, device, stored)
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
                notice("Nothing to resume in %s: starting.", folder)
            (folder / LOG).write_bytes(b"")
        write_text(folder / CONFIG, config_text(settings))
        training.run()
    return Run(folder, **parts)


def with_parts(config: Config, parts: Parts) -> tuple[Config, Parts]:
    """Make the config tell the truth about these parts, and give every extra task a name."""
    parts, changes = dict(parts), dict[str, Any]()
    for kind, setting in REPLACED_SETTINGS.items():
        if kind in parts and (value := getattr(config.training, setting)):
            changes[f"training.{setting}"] = 0
            notice(
                "training.%s is 0, not %s: %s takes its place.", setting, value, parts[kind].name
            )
    if "attention" in parts and not config.model.attention:
        raise InputError(f"model.attention is false, so {parts['attention'].name} would not run.")
    if unnamed := parts.pop("task", None):
        free = [name for name in config.mixing if name not in (*DATA_TASKS, *extra_tasks(parts))]
        parts[f"task.{free[0] if len(free) == 1 else unnamed.name}"] = unnamed
    if "sentences" in config.blocks and "task.sentences" not in parts:
        changes["data.joint_space"] = True
    changes |= {f"mixing.{name}": 1 for name in extra_tasks(parts) if name not in config.mixing}
    return load_config(config, changes) if changes else config, parts


def _require_same_parts(stored: Header, parts: Parts, folder: Path) -> None:
    require_parts(stored.parts, parts, folder)
    # Up to format 2 a run did not record its extra tasks. Its mixing shows them.
    if new := [key for key in parts if key not in stored.parts and not key.startswith("task.")]:
        raise InputError(
            f"{folder} began with the built-in {new[0]}, and cannot resume with another."
        )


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
    # A run makes its log first, and then its config. One without the other is the user's own.
    is_empty_log = present == [LOG] and not (folder / LOG).stat().st_size
    if present in ([CONFIG], [LOG]) and not is_empty_log:
        raise InputError(
            f"{folder / present[0]} belongs to no run, and a run would write over it. Choose "
            f"another --out, such as {folder / 'run'}."
        )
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


FOLDERS = tuple(f"data.{task}" for task in DATA_TASKS)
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
    kept["speed"] = new["speed"] if "speed" in stated else old["speed"]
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
