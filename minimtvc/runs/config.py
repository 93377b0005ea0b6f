"""The settings of a run, and reading them from a preset or a file. See docs/training.md."""

import difflib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from minimtvc.data.examples import MAX_WORDS
from minimtvc.data.features import FRAME_LIMIT, MAX_FRAMES, Features, Sampling
from minimtvc.data.tables import FilePath, read_text
from minimtvc.decoding.beam import MAX_BEAM_WIDTH
from minimtvc.errors import InputError
from minimtvc.models.multitask import TASKS

DATA_TASKS = (*TASKS, "sentences")  # each has a dataset folder
PRETRAINED = "pretrained"  # the name of the run that comes with the package

Count = Annotated[int, Field(ge=1, strict=True)]
Width = Annotated[Count, Field(le=8192)]
Positive = Annotated[float, Field(gt=0, strict=True, allow_inf_nan=False)]
Fraction = Annotated[float, Field(ge=0, lt=1, strict=True)]
Criterion = Literal["BLEU-4", "METEOR", "ROUGE-L", "CIDEr-D", "loss"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class DataConfig(Section):
    captioning: Path | None = None
    prediction: Path | None = None
    entailment: Path | None = None
    sentences: Path | None = None
    max_frames: Annotated[Count, Field(le=FRAME_LIMIT)] = MAX_FRAMES
    frame_sampling: Sampling = "even"
    trim_padding: bool = True
    standardize: bool = True
    joint_space: bool = False  # reads CLIP's features in the space that they share with sentences
    sentence_noise: Positive = 1.5
    tokens: Literal["words", "alphanumeric"] = "words"
    max_words: Annotated[Count, Field(ge=2, le=1000)] = MAX_WORDS
    min_word_count: Count = 2
    one_vocabulary: bool = False  # also count the words of a task that is turned off
    seen_fraction: Annotated[Positive, Field(lt=1)] = 0.8

    def reading(self, features: Features) -> Features:
        """These clips, with their frames chosen as this run chooses them."""
        return features.read_with(self.frame_sampling, self.trim_padding)


class ModelConfig(Section):
    embedding_size: Width = 512
    hidden_size: Width = 1024
    attention: bool = True
    share_attention: tuple[Literal["prediction", "entailment"], ...] = ()
    init_range: Positive = 0.08
    lstm_init_range: Positive | None = None


class TrainingConfig(Section):
    learning_rate: Positive = 1e-4
    batch_size: Count = 32
    captions_per_clip: Count = 1
    self_critical: Annotated[int, Field(ge=0, le=100, strict=True)] = 0  # samples of each source
    dropout: Fraction = 0.5
    label_smoothing: Fraction = 0.0
    average_decay: Fraction = 0.0  # 0: the weights are not averaged
    decay_steps: Annotated[int, Field(ge=0, strict=True)] = 0  # 0: the learning rate stays
    clip_norm: Positive = 10.0
    steps: Count | None = None  # None: `epochs` decides
    epochs: Count = 30
    validate_every: Count | None = None  # None: twice an epoch
    patience: Count = 8
    select_by: tuple[Criterion, ...] = ("BLEU-4", "METEOR", "ROUGE-L", "CIDEr-D")
    log_scores: bool = False  # also when the loss alone selects
    tokenizer: Literal["plain", "ptb"] = "plain"  # for validation's scores

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.select_by or ("loss" in self.select_by and len(self.select_by) > 1):
            raise ValueError('select_by must be a list of metrics, or ["loss"]')
        if self.self_critical == 1:
            raise ValueError("self_critical must be 0, or at least 2 samples to compare")
        return self


class DecodingConfig(Section):
    beam_width: Annotated[Count, Field(le=MAX_BEAM_WIDTH)] = 5


class Config(Section):
    seed: Annotated[int, Field(ge=0, strict=True)] = 0
    primary: Literal["captioning", "entailment"] = "captioning"
    speed: Literal["fast", "plain", "replay"] = "fast"  # runs/speed.py acts on it
    start_from: str | None = None  # a trained run, whose weights this one begins with
    data: DataConfig = DataConfig()
    model: ModelConfig = ModelConfig()
    mixing: dict[str, Annotated[int, Field(ge=0, strict=True)]] = {}
    training: TrainingConfig = TrainingConfig()
    decoding: DecodingConfig = DecodingConfig()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.mixing.get(self.primary) == 0:
            raise ValueError(f"mixing must give the primary task, {self.primary}, at least 1")
        sharers = self.model.share_attention
        if sharers and not (self.model.attention and {"captioning", *sharers} <= set(self.blocks)):
            raise ValueError(
                "model.share_attention needs model.attention = true, and captioning and every "
                "task that it names in mixing"
            )
        return self

    @property
    def blocks(self) -> dict[str, int]:
        """The tasks that train, primary first, each with its mini-batches a cycle."""
        # Sorted, so that the order in which a file lists the tasks changes nothing.
        names = sorted((task for task in self.mixing if self.mixing[task]), reverse=True)
        others = {task: self.mixing[task] for task in names if task != self.primary}
        return {self.primary: self.mixing.get(self.primary, 1) if others else 1} | others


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
    data, origin = settings.get("data"), settings.get("start_from")
    if isinstance(origin, str) and (origin != PRETRAINED or (base / origin).exists()):
        settings["start_from"] = str((base / Path(origin).expanduser()).resolve())
    for task in DATA_TASKS:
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
