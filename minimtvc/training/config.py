"""The settings of a run. docs/training.md describes each one."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from minimtvc.data.examples import MAX_WORDS
from minimtvc.data.features import FRAME_LIMIT, MAX_FRAMES, Features, Sampling
from minimtvc.decoding.beam import MAX_BEAM_WIDTH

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
    max_frames: Annotated[Count, Field(le=FRAME_LIMIT)] = MAX_FRAMES
    frame_sampling: Sampling = "even"
    trim_padding: bool = True
    standardize: bool = True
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
    tokenizer: Literal["plain", "ptb"] = "plain"  # for validation's scores

    @model_validator(mode="after")
    def _loss_stands_alone(self) -> Self:
        if not self.select_by or ("loss" in self.select_by and len(self.select_by) > 1):
            raise ValueError('select_by must be a list of metrics, or ["loss"]')
        return self


class DecodingConfig(Section):
    beam_width: Annotated[Count, Field(le=MAX_BEAM_WIDTH)] = 5


class Config(Section):
    seed: Annotated[int, Field(ge=0, strict=True)] = 0
    primary: Literal["captioning", "entailment"] = "captioning"
    data: DataConfig = DataConfig()
    model: ModelConfig = ModelConfig()
    mixing: dict[str, Annotated[int, Field(ge=0, strict=True)]] = {}
    training: TrainingConfig = TrainingConfig()
    decoding: DecodingConfig = DecodingConfig()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.mixing and not self.mixing.get(self.primary):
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
        return {self.primary: self.mixing[self.primary] if others else 1} | others
