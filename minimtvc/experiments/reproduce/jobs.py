"""The two kinds of work that go to another process or machine. Either can be begun again."""

import json
from pathlib import Path
from typing import TypeAlias

from minimtvc.data import Dataset
from minimtvc.decoding import describe
from minimtvc.errors import InputError, ToolError
from minimtvc.evaluation.java import meteor_problem
from minimtvc.experiments.reproduce.experiment import FusionSettings, loaded_parts
from minimtvc.experiments.reproduce.fusion import best_fusion
from minimtvc.files import write_text
from minimtvc.runs.config import Config, Section
from minimtvc.runs.inference import open_model, search_of
from minimtvc.runs.run import Run
from minimtvc.runs.train import train


class Training(Section):
    folder: Path
    config: Config
    parts: dict[str, str]

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def result(self) -> Path:
        return self.folder / "finished"

    def run(self, device: str) -> None:
        if "METEOR" in self.config.training.select_by and (problem := meteor_problem()):
            raise ToolError(
                f"The table chooses checkpoints by METEOR, but on this worker {problem}."
            )
        parts = loaded_parts(self.parts)
        train(self.config, self.folder, resume=True, device=device, progress=False, **parts)
        write_text(self.result, "")


class Decoding(Section):
    """The test split, as one run or an ensemble describes it."""

    result: Path
    runs: tuple[Path, ...]
    parts: dict[str, str]
    data: Path
    fusion: FusionSettings | None = None
    fusion_text: Path | None = None

    @property
    def name(self) -> str:
        return f"Decoding with {len(self.runs)} from {self.runs[0].name}"

    def run(self, device: str) -> None:
        dataset, parts = Dataset.open(self.data), loaded_parts(self.parts)
        first, *_ = runs = [Run(folder, **parts) for folder in self.runs]
        speaker, sources = open_model(runs, dataset.features, device)
        weight = None
        if self.fusion and self.fusion_text:
            text, weights = Dataset.open(self.fusion_text), self.fusion.weights
            speaker = best_fusion(speaker, sources, first, dataset, text, weights, device)
            weight = speaker.weight
        beam, search = first.config.decoding.beam_width, search_of(runs, device)
        sentences = dict(
            describe(speaker, sources, dataset.table("test"), beam=beam, search=search)
        )
        write_text(self.result, json.dumps({"sentences": sentences, "fusion_weight": weight}))


Job: TypeAlias = Training | Decoding


def attempt(job: Job, device: str) -> str | None:
    """Do the job unless it is done. Returns why it failed, or None."""
    try:
        if not job.result.exists():
            job.run(device)
    except (InputError, ToolError, OSError) as error:
        return str(error)
    except Exception as error:  # whatever it is, the other jobs go on
        return f"{type(error).__name__}: {error}"
    return None
