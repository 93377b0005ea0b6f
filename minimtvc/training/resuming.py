"""What must match for a run to resume: its settings and its data, though not their paths."""

from pathlib import Path

from minimtvc.errors import InputError
from minimtvc.models.multitask import TASKS
from minimtvc.training.config import Config
from minimtvc.training.config_files import flat_settings, load_config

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
