"""Reading a config from a preset or a TOML file, changing its settings, and writing it."""

import difflib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError

from minimtvc.data.tables import FilePath, read_text
from minimtvc.errors import InputError
from minimtvc.models.multitask import TASKS
from minimtvc.training.config import Config

PRESET_FOLDER = Path(__file__).parent / "presets"
PRESETS = sorted(file.stem for file in PRESET_FOLDER.glob("*.toml"))


def load_config(source: Config | FilePath, overrides: Mapping[str, Any] | None = None) -> Config:
    """A preset or a TOML file, with overrides such as {"training.dropout": 0.2}."""
    if isinstance(source, Config):
        settings, name = source.model_dump(exclude_none=True), "The config"
    else:
        settings, name = _read_settings(source), str(source)
    for key, value in (overrides or {}).items():
        _override(settings, key, value)
    _anchor_folders(settings, Path.cwd())
    try:
        return Config.model_validate(settings)
    except ValidationError as error:
        raise InputError(f"{name}: {' '.join(map(_explain, error.errors()))}") from None


def parse_override(assignment: str) -> tuple[str, Any]:
    """Split KEY=VALUE. The value is TOML, in which a plain word or a path needs no quotes."""
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not equals:
        raise InputError(f"--set {assignment}: write KEY=VALUE, such as training.dropout=0.2.")
    try:
        return key, tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        pass
    if text.startswith("[") and text.endswith("]"):  # the shell has eaten the inner quotes
        return key, [word.strip() for word in text[1:-1].split(",")]
    try:
        return key, float(text)  # TOML wants 0.5, but people type .5
    except ValueError:
        return key, text


def config_text(config: Config) -> str:
    return tomli_w.dumps(config.model_dump(mode="json", exclude_none=True))


def flat_settings(config: Config) -> dict[str, Any]:
    """Every setting under its dotted key."""
    return _flat(config.model_dump())


def stated_keys(source: Config | FilePath, overrides: Mapping[str, Any]) -> set[str]:
    """The settings that the user chose: those of a file and the overrides, but not a preset's."""
    if isinstance(source, Config):
        return set(flat_settings(source))
    return {*_flat({} if source in PRESETS else _read_settings(source)), *_flat(overrides)}


def _flat(settings: Mapping[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        if isinstance(value, dict):
            flat |= {f"{name}.{key}": inner for key, inner in value.items()}
        else:
            flat[name] = value
    return flat


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Text needs plain quotes, and a Windows path "
            "single ones."
        ) from None


def _read_settings(source: FilePath) -> dict[str, Any]:
    path = PRESET_FOLDER / f"{source}.toml" if source in PRESETS else Path(source)
    if (path / "config.toml").is_file():
        raise InputError(f"{source} is a run. For its settings, give {path / 'config.toml'}.")
    if not path.is_file():
        raise InputError(
            f"{source} is neither a preset nor a file. The presets are {', '.join(PRESETS)}."
        )
    if not (settings := read_toml(path)):
        raise InputError(f"{path} has no settings. Start from a run's config.toml.")
    _anchor_folders(settings, path.parent)
    return settings


def _anchor_folders(settings: dict[str, Any], base: Path) -> None:
    data = settings.get("data")
    for task in TASKS:
        if isinstance(data, dict) and isinstance(data.get(task), str | Path):
            data[task] = (base / Path(data[task]).expanduser()).resolve()


def _override(settings: dict[str, Any], key: str, value: Any) -> None:
    *sections, name = key.split(".")
    for section in sections:
        settings = settings.setdefault(section, {})
        if not isinstance(settings, dict):
            raise InputError(f"Unknown config key {key!r}: {section} is not a section.")
    settings[name] = value


def _explain(error: Any) -> str:
    key = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        known = list(flat_settings(Config()))
        same_name = [name for name in known if name.endswith(f".{error['loc'][-1]}")]
        guesses = same_name or difflib.get_close_matches(key, known, n=1)
        hint = f" Did you mean {guesses[0]!r}?" if guesses else ""
        return f"unknown config key {key!r}.{hint}"
    if error["type"] == "value_error":
        return f"{error['ctx']['error']}."
    if error["type"] == "tuple_type":
        return f"{key} must be a list, such as [{error['input']!r}]."
    return f"{key} = {error['input']!r}: {error['msg']}."
