"""The notes under a table: how its rows differ from each other, and from the paper's."""

from collections.abc import Mapping, Sequence
from typing import Any

from minimtvc.experiments.experiment import Experiment
from minimtvc.experiments.plan import Line
from minimtvc.training.config_files import flat_settings, load_config
from minimtvc.training.resuming import FOLDERS

UNREMARKABLE = ("seed", "data.one_vocabulary", *FOLDERS)
SAME_COUNT = 0.01  # the paper rounds: its 9,500 clips of UCF-101 are 9,537


def spelled(settings: Mapping[str, Any]) -> str:
    def value(own: Any) -> str:
        return " + ".join(map(str, own)) or "none" if isinstance(own, list | tuple) else str(own)

    return ", ".join(f"{key} = {value(own)}" for key, own in settings.items())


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
    settings = flat_settings(line.config) | {"cell": line.row.cell.rpartition(":")[2]}
    return {key: value for key, value in settings.items() if key not in ignored}


def _between_rows(lines: Sequence[Line]) -> list[str]:
    first, notes = _settings(lines[0]), []
    for line in lines[1:]:
        own = _settings(line)
        if changes := {key: value for key, value in own.items() if first.get(key) != value}:
            notes.append(f"“{line.label}” differs from “{lines[0].label}” in {spelled(changes)}.")
    return notes


def _other_data(experiment: Experiment, line: Line) -> list[str]:
    notes = []
    for task, papers in experiment.paper_data.items():
        if material := line.data.get(task):
            own = {split: material.count(split) for split in papers}
            if any(abs(own[split] - count) > SAME_COUNT * count for split, count in papers.items()):
                here, there = (" / ".join(f"{n:,}" for n in c.values()) for c in (own, papers))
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
