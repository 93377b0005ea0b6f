"""An experiment's table: scores, their spread over seeds, the bootstrap, and the notes below."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from minimtvc.evaluation.bootstrap import SAMPLES, Comparison, paired_bootstrap
from minimtvc.evaluation.statistics import Statistics, corpus_score
from minimtvc.experiments.reproduce.experiment import Experiment
from minimtvc.experiments.reproduce.outcomes import Outcome, validation_merit
from minimtvc.experiments.reproduce.plan import Line
from minimtvc.experiments.sheets import Grid, Sheet, page
from minimtvc.files import csv_text, write_text
from minimtvc.part_options import file_and_name
from minimtvc.runs.config import flat_settings, load_config
from minimtvc.runs.train import FOLDERS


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
        return [
            (line, self.outcomes[line.name]) for line in self.lines if line.name in self.outcomes
        ]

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
        by_seed = scores([system.statistics for system in outcome.seeds], metric)
        return fmean(by_seed), stdev(by_seed) if len(by_seed) > 1 else None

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
            if (fewest := min(len(set(sentences)) for sentences in said)) <= len(said[0]) / 20:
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


UNREMARKABLE = ("seed", "data.one_vocabulary", *FOLDERS)
SAME_COUNT = 0.01  # the paper rounds: its 9,500 clips of UCF-101 are 9,537


def spelled(settings: Mapping[str, Any]) -> str:
    def value(setting: Any) -> str:
        return (
            " + ".join(map(str, setting)) or "none"
            if isinstance(setting, list | tuple)
            else str(setting)
        )

    return ", ".join(f"{key} = {value(setting)}" for key, setting in settings.items())


def caveats(experiment: Experiment, lines: Sequence[Line]) -> list[str]:
    criteria = ", ".join(lines[0].config.training.select_by)
    notes = [f"All rows have one vocabulary, and choose checkpoints on validation by {criteria}."]
    notes += _between_rows(lines)
    if experiment.paper_data or any(line.row.paper for line in lines):
        departures = [*_other_data(experiment, lines[0]), *_other_settings(lines)]
        if departures:
            notes.append("These scores cannot be set beside the paper's, for the reasons below.")
        notes += departures
    return [*notes, *experiment.notes]


def _settings(line: Line) -> dict[str, Any]:
    ignored = (*UNREMARKABLE, *line.row.sweep)
    parts = {key: file_and_name(source) for key, source in line.row.parts.items()}
    names = {key: name or file.stem for key, (file, name) in parts.items()}
    settings = flat_settings(line.config) | {"cell": "lstm"} | names
    return {key: value for key, value in settings.items() if key not in ignored}


def _between_rows(lines: Sequence[Line]) -> list[str]:
    first, notes = _settings(lines[0]), []
    for line in lines[1:]:
        settings = _settings(line)
        if changes := {key: value for key, value in settings.items() if first.get(key) != value}:
            notes.append(f"“{line.label}” differs from “{lines[0].label}” in {spelled(changes)}.")
    return notes


def _other_data(experiment: Experiment, line: Line) -> list[str]:
    notes = []
    for task, papers in experiment.paper_data.items():
        if folder := line.data.get(task):
            counts = {split: folder.count(split) for split in papers}
            if any(
                abs(counts[split] - count) > SAME_COUNT * count for split, count in papers.items()
            ):
                here, there = (" / ".join(f"{n:,}" for n in c.values()) for c in (counts, papers))
                unit = "premises" if task == "entailment" else "clips"
                notes.append(
                    f"The {task} data has {here} {unit} ({' / '.join(papers)}), "
                    f"and the paper's {there}."
                )
    if (clips := line.data.get("captioning")) and clips.backbone != "inception_v4":
        notes.append(f"The features are from {clips.backbone}, and the paper's from inception_v4.")
    primary = line.data[line.config.primary].dataset
    if primary.features is None and min(map(len, primary.table("test").values())) == 1:
        notes.append("Some test premises have one reference. In the paper's split all have more.")
    return notes


def _other_settings(lines: Sequence[Line]) -> list[str]:
    changed, fewer = dict[str, Any](), dict[int, int]()
    for line in lines:
        papers = flat_settings(load_config(line.row.preset, line.row.settings))
        papers |= {"cell": "lstm", "data.frame_sampling": "start", "data.standardize": False}
        changed |= {
            key: value for key, value in _settings(line).items() if papers.get(key) != value
        }
        if (seeds := len(line.candidates[0].trainings)) < line.row.seeds:
            fewer[line.row.seeds] = seeds
    notes = [f"Where the paper has {n} seeds, this has {seeds}." for n, seeds in fewer.items()]
    if sizes := {key: value for key, value in changed.items() if not key.startswith("mixing.")}:
        notes.append(f"Unlike in the paper, {spelled(sizes)}.")
    if len(sizes) < len(changed):
        notes.append("The tasks take turns in blocks of other lengths than the paper's.")
    return notes
