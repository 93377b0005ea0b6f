"""The work that both sides do: the same weights, on the same batches of real data."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from minimtvc.data import Continuations, Dataset, Descriptions, Vocabulary
from minimtvc.layers.packing import Pairs
from minimtvc.models import Architecture, Model
from minimtvc.runs.config import load_config
from minimtvc.tokens import END

PRESETS = {"paper": "msvd-m-to-m", "small": "small-m-to-m"}
FOLDERS = {"captioning": "msvd-subset", "prediction": "ucf101-subset", "entailment": "snli-subset"}
WORKS = (*FOLDERS, "beam")
BEAM_WIDTH = 5


@dataclass(frozen=True)
class Workload:
    work: str  # a task's training step, or "beam"
    architecture: Architecture
    batches: list[Pairs]
    dropout: float = 0.5
    learning_rate: float = 1e-4
    speed: str = "fast"

    @property
    def task(self) -> str:
        return "captioning" if self.work == "beam" else self.work

    @property
    def beam_steps(self) -> int:
        """The untrained model is kept from ending, and both sides stop at the real mean length."""
        return math.ceil(np.mean([batch.target.lengths for batch in self.batches]))

    def model(self, **parts: object) -> Model:
        model = Model(self.architecture, [self.task], **parts)
        if self.work == "beam":
            model.parts["word_output"].b.value[END] = -100
        return model

    def product_flops(self) -> float:
        """The operations in a batch's matrix products, on average, if padding costs nothing."""
        return float(np.mean([self._product_flops(batch) for batch in self.batches]))

    def _product_flops(self, batch: Pairs) -> float:
        sizes = self.architecture
        F, E, H = sizes.feature_size, sizes.embedding_size, sizes.hidden_size
        source, target = batch.source.lengths, batch.target.lengths
        if self.work == "beam":  # one row a clip at first, and no work shared between rows
            target = np.full_like(source, 1 + BEAM_WIDTH * (self.beam_steps - 1))
        embedding = 0 if self.task == "entailment" else source.sum() * F * E
        encoder = source.sum() * (2 * 4 * H * (E + H) + 2 * H * H) + len(source) * 4 * H * H
        output = F * (H + E) if self.task == "prediction" else H * sizes.vocabulary_size
        decoder = target.sum() * (4 * H * (E + 3 * H) + H * H + output) + source @ target * 3 * H
        if self.work == "beam":
            return 2 * (embedding + encoder + decoder)
        # Each product has two more in the backward pass, but the frames need no gradient.
        return 2 * (2 * embedding + 3 * encoder + 3 * decoder)


def real_workload(data: Path, size: str, work: str, count: int) -> Workload:
    config = load_config(PRESETS[size])
    datasets = {task: Dataset.open(data / folder) for task, folder in FOLDERS.items()}
    texts = [*datasets["captioning"].sentences(), *datasets["entailment"].sentences()]
    vocabulary, frames = Vocabulary.of(texts), config.data.max_frames
    if work == "prediction":
        examples = Continuations(datasets[work], max_frames=frames)
    else:
        dataset = datasets.get(work, datasets["captioning"])
        examples = Descriptions(dataset, "train", vocabulary, max_frames=frames)
    generator, batch_size = np.random.default_rng(0), config.training.batch_size
    picks = [generator.choice(len(examples), batch_size, replace=False) for _ in range(count)]
    architecture = Architecture(
        vocabulary_size=len(vocabulary),
        feature_size=datasets["captioning"].require_features().provenance.width,
        **dict(config.model),
    )
    return Workload(work, architecture, [examples.batch(pick) for pick in picks])
