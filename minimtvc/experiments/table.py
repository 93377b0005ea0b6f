"""An experiment's table: scores, their spread over seeds, and the bootstrap between rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from minimtvc.data.cells import csv_text
from minimtvc.evaluation.bootstrap import SAMPLES, Comparison, paired_bootstrap
from minimtvc.evaluation.statistics import Statistics, corpus_score
from minimtvc.experiments.caveats import caveats, spelled
from minimtvc.experiments.experiment import Experiment
from minimtvc.experiments.outcomes import Outcome, validation_merit
from minimtvc.experiments.plan import Line
from minimtvc.experiments.sheets import Grid, Sheet, page
from minimtvc.files import write_text


def scores(systems: Sequence[Statistics], metric: str) -> list[float]:
    return [float(corpus_score(metric, system[metric].sum(axis=0))) for system in systems]


@dataclass(frozen=True)
class Table:
    experiment: Experiment
    lines: Sequence[Line]
    outcomes: Mapping[str, Outcome]  # of the rows that are done
    metrics: Sequence[str]  # the experiment's, less METEOR if there is no Java
    failures: Mapping[str, str]

    def write(self, folder: Path) -> Sheet:
        sheet = self._sheet()
        write_text(folder / "table.md", str(sheet))
        write_text(folder / "table.html", page("table.html", sheet=sheet))
        write_text(folder / "table.csv", csv_text(self._score_rows()))
        tests = [(a.label, b.label, m, *found[m]) for a, b, found in self._tests for m in found]
        headings = ("row a", "row b", "metric", *Comparison._fields)
        write_text(folder / "comparisons.csv", csv_text([headings, *tests]))
        for name, outcome in self.outcomes.items():
            sentences = outcome.systems[0].sentences
            rows = "".join(f"{key}\t{sentence}\n" for key, sentence in sentences.items())
            write_text(folder / "predictions" / f"{name}.tsv", rows)
        return sheet

    @cached_property
    def _done(self) -> list[tuple[Line, Outcome]]:
        return [(own, self.outcomes[own.name]) for own in self.lines if own.name in self.outcomes]

    @cached_property
    def _tests(self) -> list[tuple[Line, Line, dict[str, Comparison]]]:
        return [
            (a, b, paired_bootstrap(of_a.reported, of_b.reported))
            for a, of_a in self._done
            for b, of_b in self._done
            if b.name in a.row.against and self.metrics
        ]

    def _papers(self, line: Line) -> dict[str, float]:
        clips = line.data.get("captioning")
        found = line.row.paper.get(clips.backbone if clips else "any", line.row.paper.get("any"))
        if found is None and line.name == line.row.name:  # the caveats say that the features differ
            found = line.row.paper.get("inception_v4")
        return dict(zip(self.experiment.metrics, found or (), strict=False))

    def _spread(self, outcome: Outcome, metric: str) -> tuple[float, float | None]:
        own = scores([system.statistics for system in outcome.seeds], metric)
        return fmean(own), stdev(own) if len(own) > 1 else None

    def _score_rows(self) -> list[Sequence[Any]]:
        rows: list[Sequence[Any]] = [
            ("row", "kind", "seeds", "metric", "score", "seeds' mean", "seeds' sd", "paper's score")
        ]
        for line, outcome in self._done:
            kind = (line.label, "ensemble" if outcome.ensemble else "mean", len(outcome.seeds))
            for m in self.metrics:
                score, papers = fmean(scores(outcome.reported, m)), self._papers(line).get(m)
                rows.append((*kind, m, score, *self._spread(outcome, m), papers))
        return rows

    def _sheet(self) -> Sheet:
        grids = [self._scores(), self._seeds(), self._differences(), self._choices()]
        notes = [f"{name} failed. {problem}" for name, problem in self.failures.items()]
        if len(self.metrics) < len(self.experiment.metrics):
            notes.append("METEOR is left out, because it needs Java.")
        for line, outcome in self._done:
            said = [system.sentences.values() for system in outcome.seeds]
            if (fewest := min(len(set(own)) for own in said)) <= len(said[0]) / 20:
                notes.append(
                    f"A seed of “{line.label}” has only {fewest} distinct among its {len(said[0])} "
                    "sentences, so it hardly uses its input."
                )
        notes += caveats(self.experiment, [line for line, _ in self._done] or self.lines)
        return Sheet(self.experiment.title, [grid for grid in grids if grid.rows], notes)

    def _scores(self) -> Grid:
        cited = self.experiment.metrics if any(map(self._papers, self.lines)) else ()
        rows = []
        for line in self.lines:
            cells = ["not finished", *("" for _ in self.metrics)]
            if outcome := self.outcomes.get(line.name):
                cells = [f"{'ensemble' if outcome.ensemble else 'mean'} of {len(outcome.seeds)}"]
                cells += [f"{fmean(scores(outcome.reported, m)):.1f}" for m in self.metrics]
            papers = self._papers(line)
            rows.append(
                [line.label, *cells, *(f"{papers[m]:.1f}" if papers else "" for m in cited)]
            )
        headings = ["Model", "Runs", *self.metrics, *(f"Paper's {metric}" for metric in cited)]
        return Grid("Test scores", headings, rows)

    def _seeds(self) -> Grid:
        rows = []
        for line, outcome in self._done:
            if len(outcome.seeds) > 1:
                spreads = (self._spread(outcome, metric) for metric in self.metrics)
                rows.append([line.label, *(f"{mean:.1f} ± {sd:.1f}" for mean, sd in spreads)])
        caption = (
            "Each seed alone: the mean ± the standard deviation. The bootstrap does not see it."
        )
        return Grid("Spread over seeds", ["Model", *self.metrics], rows, caption)

    def _differences(self) -> Grid:
        def cell(found: Comparison) -> str:
            p = f"{found.p:.2f}" if found.p >= 0.095 else f"{found.p:.2g}"
            return f"{found.difference:+.1f} [{found.low:+.1f}, {found.high:+.1f}], p = {p}"

        rows = [[a.label, b.label, *map(cell, found.values())] for a, b, found in self._tests]
        caption = (
            f"The difference, its 95% interval and a two-sided p, from {SAMPLES:,} paired "
            "resamples of the test split. No p is corrected for the number of tests."
        )
        return Grid("Differences", ["Model", "Against", *self.metrics], rows, caption)

    def _choices(self) -> Grid:
        rows = []
        for line, outcome in self._done:
            for candidate in line.candidates if line.row.sweep else ():
                merit, mark = (
                    validation_merit(candidate),
                    "yes" if candidate is outcome.winner else "",
                )
                rows.append([line.label, spelled(candidate.choice), f"{merit:.3f}", mark])
            if line.row.fusion:
                weights = ", ".join(str(system.fusion_weight) for system in outcome.systems)
                rows.append([line.label, f"language model's weight = {weights}", "", "yes"])
        caption = "Validation is the mean of the selection metrics, or minus the loss."
        return Grid(
            "Chosen on validation", ["Model", "Settings", "Validation", "Won"], rows, caption
        )
