"""What a row came to: the winner of its sweep, its sentences, and their statistics."""

import json
from dataclasses import dataclass
from statistics import fmean

from minimtvc.evaluation import Scorer
from minimtvc.evaluation.statistics import Statistics
from minimtvc.experiments.reproduce.jobs import Decoding, Training
from minimtvc.experiments.reproduce.plan import Candidate, Line
from minimtvc.runs.run import Run
from minimtvc.runs.validation import merit
from minimtvc.seeds import digest


@dataclass(frozen=True)
class System:
    sentences: dict[str, str]
    statistics: Statistics
    fusion_weight: float | None


@dataclass(frozen=True)
class Outcome:
    winner: Candidate
    seeds: list[System]
    ensemble: System | None

    @property
    def systems(self) -> list[System]:
        """The row's score is the mean over these."""
        return [self.ensemble] if self.ensemble else self.seeds

    @property
    def reported(self) -> list[Statistics]:
        return [system.statistics for system in self.systems]


def validation_merit(candidate: Candidate) -> float:
    """What chose each seed's best checkpoint, averaged. The test split has no say."""

    def best(training: Training) -> float:
        scores = [line["validation"] for line in Run(training.folder).log() if "validation" in line]
        return max(merit(found, training.config.training.select_by) for found in scores)

    return fmean(map(best, candidate.trainings))


def can_decode(line: Line) -> bool:
    has_text = line.row.fusion is None or line.row.fusion.text in line.data
    return has_text and all(training.result.exists() for training in line.trainings)


def winner_of(line: Line) -> Candidate:
    return max(line.candidates, key=validation_merit)


def decodings(line: Line) -> list[Decoding]:
    """For a trained row: one for each of the winner's seeds, and last the ensemble's, if any."""
    runs, fusion = [training.folder for training in winner_of(line).trainings], line.row.fusion
    text = line.data[fusion.text] if fusion else None
    return [
        Decoding(
            result=group[0] / f"test-{digest(len(group), fusion and fusion.model_dump())}.json",
            runs=tuple(group),
            parts=line.row.parts,
            data=line.data[line.config.primary].folder,
            fusion=fusion,
            fusion_text=text.folder if text else None,
        )
        for group in [*([run] for run in runs), *([runs] if line.row.ensemble else [])]
    ]


def outcome_of(line: Line, scorer: Scorer) -> Outcome | None:
    """None unless all of the row is done: a mean over the seeds that survived would mislead."""
    jobs = decodings(line) if can_decode(line) else []
    if not jobs or not all(job.result.exists() for job in jobs):
        return None
    references, systems = line.data[line.config.primary].dataset.table("test"), []
    for job in jobs:
        stored = json.loads(job.result.read_bytes())
        statistics = scorer.statistics(stored["sentences"], references)
        systems.append(System(stored["sentences"], statistics, stored["fusion_weight"]))
    ensemble = systems.pop() if line.row.ensemble else None
    return Outcome(winner_of(line), systems, ensemble)
