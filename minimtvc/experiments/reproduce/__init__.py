"""`reproduce`: train an experiment's rows, decode and score them, and write the table."""

import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from tqdm import tqdm

from minimtvc.data.tables import FilePath
from minimtvc.errors import InputError, a_few
from minimtvc.evaluation import Scorer
from minimtvc.experiments.reproduce.datasets import open_folders, shapes_folders
from minimtvc.experiments.reproduce.dry_run import estimates_sheet
from minimtvc.experiments.reproduce.executors import DaskExecutor, LocalExecutor
from minimtvc.experiments.reproduce.experiment import load_experiment, whole_sources
from minimtvc.experiments.reproduce.jobs import Decoding, Job, Training
from minimtvc.experiments.reproduce.outcomes import can_decode, decodings, outcome_of
from minimtvc.experiments.reproduce.plan import Line, Planner, require_data
from minimtvc.experiments.reproduce.table import Table
from minimtvc.experiments.sheets import Sheet
from minimtvc.files import locked
from minimtvc.part_options import split_option

OneKind = TypeVar("OneKind", Training, Decoding)


@dataclass(frozen=True)
class Reproduced:
    table: Sheet  # print it for Markdown
    failed: dict[str, str] = field(default_factory=dict)  # by run: why


def reproduce(
    experiment: FilePath,
    out: FilePath,
    *,
    captioning: FilePath | Sequence[FilePath] = (),
    prediction: FilePath | None = None,
    entailment: FilePath | None = None,
    sentences: FilePath | None = None,
    scale: str | None = None,
    rows: Iterable[str] = (),
    seeds: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    parts: Iterable[str] = (),
    dry_run: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
) -> Reproduced:
    """Run a built-in experiment or a TOML file into `out`. docs/experiments.md has the details."""
    described, folder = load_experiment(experiment), Path(out).resolve()
    common = whole_sources(map(split_option, parts), Path.cwd())  # for the rows that name no other
    with_parts = [row.model_copy(update={"parts": common | row.parts}) for row in described.rows]
    described = described.model_copy(update={"rows": tuple(with_parts)})
    if scale not in (None, "paper", "small"):
        raise InputError(f"Unknown scale {scale!r}. Choose paper or small.")
    if any(count is not None and count < 1 for count in (seeds, jobs)):
        raise InputError("--seeds and --jobs must be at least 1.")
    if jobs and scheduler:
        raise InputError("Give --jobs or --scheduler, not both: a cluster has its own workers.")
    given: dict[str, Sequence[FilePath]] = {
        "captioning": [captioning] if isinstance(captioning, str | PathLike) else captioning,
        "prediction": [prediction] if prediction else [],
        "entailment": [entailment] if entailment else [],
        "sentences": [sentences] if sentences else [],
    }
    on_shapes = not any(given.values())
    is_small = scale == "small" or (scale is None and on_shapes)

    def plan(shapes: Path) -> tuple[list[Line], list[Line]]:
        datasets = open_folders(shapes_folders(shapes) if on_shapes else given)
        planner = Planner(described, datasets, folder, is_small, on_shapes, overrides or {}, seeds)
        lines = planner.lines()
        return lines, _chosen(lines, [rows] if isinstance(rows, str) else list(rows))

    if dry_run:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            _, chosen = plan(Path(scratch, "shapes"))
            return Reproduced(estimates_sheet(described.title, _trainings(chosen), device))

    with locked(folder / ".lock", f"Another experiment is writing to {out}."):
        lines, chosen = plan(folder / "shapes")
        executor = DaskExecutor(scheduler, device) if scheduler else LocalExecutor(jobs, device)
        failed = _work(executor, "training", _trainings(chosen))
        ready = [job for line in chosen if can_decode(line) for job in decodings(line)]
        failed |= _work(executor, "decoding", _each_once(ready))
        with Scorer(described.metrics, lines[0].config.training.tokenizer) as scorer:
            outcomes = {line.name: found for line in lines if (found := outcome_of(line, scorer))}
        table = Table(described, lines, outcomes, scorer.metrics, failed)
        return Reproduced(table.write(folder), failed)


def _chosen(lines: list[Line], names: list[str]) -> list[Line]:
    known = [line.name for line in lines]
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"--row {a_few(unknown)}: the rows are {', '.join(known)}.")
    chosen = [line for line in lines if not names or line.name in names]
    for line in chosen:
        require_data(line)
    return chosen


def _trainings(lines: list[Line]) -> list[Training]:
    """The longest first, so that no worker is left alone with one at the end."""

    def updates_a_step(training: Training) -> float:
        blocks = training.config.blocks
        return sum(blocks.values()) / blocks[training.config.primary]

    trainings = _each_once(training for line in lines for training in line.trainings)
    return sorted(trainings, key=updates_a_step, reverse=True)


def _each_once(jobs: Iterable[OneKind]) -> list[OneKind]:
    return list({job.result: job for job in jobs}.values())


def _work(executor: LocalExecutor | DaskExecutor, what: str, jobs: Sequence[Job]) -> dict[str, str]:
    """Do the jobs that are not yet done. Returns the failures."""
    if not (left := [job for job in jobs if not job.result.exists()]):
        return {}
    bar = tqdm(desc=what, total=len(jobs), initial=len(jobs) - len(left), unit="run")
    failed = {}
    with bar, closing(executor.run(left)) as outcomes:
        for job, problem in outcomes:
            if problem is None and not job.result.exists():
                problem = "Its result is not here. Workers must see --out at the same path."
            if problem is not None:
                failed[job.name] = problem
            bar.set_postfix_str(f"{len(failed)} failed" if failed else "", refresh=False)
            bar.update()
    return failed
