"""`report`: one page, with nothing outside it, about one run or several."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from minimtvc.data import Dataset
from minimtvc.data.clip_ids import look_up
from minimtvc.data.tables import FilePath
from minimtvc.decoding import describe
from minimtvc.errors import InputError
from minimtvc.evaluation import Scorer
from minimtvc.experiments.report import figures
from minimtvc.experiments.report.attention import attention_map
from minimtvc.experiments.report.diagnostics import SHUFFLES, Scored, gradient_cosines, scored
from minimtvc.experiments.sheets import Grid, page
from minimtvc.files import write_text
from minimtvc.models.multitask import TASKS
from minimtvc.runs.inference import Runs, open_runs, require_unseen
from minimtvc.runs.run import Run
from minimtvc.runs.run_data import require_kind, task_examples
from minimtvc.video.frames import find_videos

MAPS = 3


def report(
    runs: Runs,
    out: FilePath,
    *,
    captioning: FilePath | None = None,
    prediction: FilePath | None = None,
    entailment: FilePath | None = None,
    videos: FilePath | None = None,
    split: str = "test",
    device: str = "auto",
) -> Path:
    """Write the page. Each run is scored on the folders of its own config, unless given here.

    videos: a folder with the clips, for the frames above the attention maps.
    """
    out, named = Path(out), _named(open_runs(runs))
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out {out}: name an .html file.")
    first = next(iter(named.values())).config
    if any(run.config.primary != first.primary for run in named.values()):
        raise InputError("These runs have different primary tasks. Make a report for each task.")
    given = {"captioning": captioning, "prediction": prediction, "entailment": entailment}
    opened = functools.cache(Dataset.open)
    datasets = {name: _datasets(run, given, opened) for name, run in named.items()}
    missing = [
        (name, task)
        for name, run in named.items()
        for task in run.config.blocks
        if task in TASKS and task not in datasets[name]
    ]
    measurable = {name: run for name, run in named.items() if first.primary in datasets[name]}

    files = find_videos(videos) if videos else {}
    logs = {name: run.log() for name, run in named.items()}
    values: dict[str, Any] = {
        "runs": list(named),
        "missing": missing,
        "losses": figures.update_curves(logs, "loss", "training loss"),
        "norms": figures.update_curves(logs, "grad_norm", "gradient norm"),
        "validation": figures.validation_curves(logs, {n: run.step for n, run in named.items()}),
        "measured": measurable and _measured(measurable, datasets, split, device, files),
    }
    write_text(out, page("report.html", **values))
    return out


def _named(runs: Sequence[Run]) -> dict[str, Run]:
    short = {run.folder.resolve().name: run for run in runs}
    return short if len(short) == len(runs) else {str(run): run for run in runs}


def _datasets(
    run: Run, given: Mapping[str, FilePath | None], opened: Callable[..., Dataset]
) -> dict[str, Dataset]:
    """Those of the run's that can be found."""
    datasets = {}
    for task in (task for task in TASKS if task in run.config.blocks):
        recorded = getattr(run.config.data, task)
        if folder := given[task] or (recorded if recorded and recorded.is_dir() else None):
            datasets[task] = dataset = opened(folder)
            require_kind(task, dataset)
            if dataset.features and run.provenance:
                run.provenance.require_same(dataset.features.provenance, str(run), dataset.name)
    return datasets


def _measured(
    named: Mapping[str, Run],
    datasets: Mapping[str, Mapping[str, Dataset]],
    split: str,
    device: str,
    videos: Mapping[str, Path],
) -> dict[str, Any]:
    primary = next(iter(named.values())).config.primary
    results, cosines, maps = dict[str, Scored](), dict[str, list[float]](), {}
    data = {name: datasets[name][primary] for name in named}
    with Scorer() as scorer:
        for name, run in named.items():
            data[name].require_separate_splits()
            require_unseen(run, data[name], split)
            model, references = run.model(device=device), data[name].table(split)
            examples = task_examples(run.config, primary, data[name], split, run.vocabulary)
            graph, beam = model.tasks[primary], run.config.decoding.beam_width
            sentences = dict(
                describe(graph, examples.sources, references, beam=beam, search=run.search(device))
            )
            results[name] = scored(sentences, references, scorer)
            for other, found in gradient_cosines(run, model, datasets[name]).items():
                cosines[f"{name}: {other}"] = found
            if run.config.model.attention:
                files = look_up(references, videos)
                keys = list(files or references)
                maps[name] = [
                    attention_map(graph, examples, key, sentences[key], files.get(key))
                    for key in keys[:: max(1, len(keys) // MAPS)][:MAPS]
                ]
    is_comparable = all(dataset.table(split) == references for dataset in data.values())
    return {
        "grid": _checks(
            results, {name: Path(dataset.name).name for name, dataset in data.items()}, split
        ),
        "cosines": cosines and figures.cosine_dots(cosines),
        "maps": maps,
        # Sentences stand side by side only if the runs have the same clips and references.
        "listings": [
            (group, _by_winner(group), data[next(iter(group))].table(split))
            for group in (
                [results] if is_comparable else [{n: result} for n, result in results.items()]
            )
        ],
    }


def _checks(results: Mapping[str, Scored], data: Mapping[str, str], split: str) -> Grid:
    rows = []
    for name, (sentences, scores, shuffled, _) in results.items():
        distinct = f"{len(set(sentences.values()))} of {len(sentences)}"
        rows.append(
            [name, data[name], distinct, *(f"{scores[m]:.1f} ({shuffled[m]:.1f})" for m in scores)]
        )
    caption = (
        f"In brackets: the score with the inputs shuffled, as a mean of {SHUFFLES} shuffles. If it "
        "is nearly as high, or few sentences are distinct, the model hardly uses its input."
    )
    return Grid(
        f"Scores on the {split} split",
        ["Run", "Data", "Distinct sentences", *scores],
        rows,
        caption,
    )


def _by_winner(results: Mapping[str, Scored]) -> dict[str, list[str]]:
    """The clips under the run with the best CIDEr-D for them, the clearest wins first."""
    first = next(iter(results.values())).by_clip
    if len(results) == 1:
        return {
            f"{next(iter(results))}, from best to worst": sorted(first, key=lambda key: -first[key])
        }
    ranked: dict[str, list[tuple[float, str]]] = {f"{name} wins": [] for name in results}
    ranked["Ties, from worst to best"] = []
    for key in first:
        *_, (second, _), (best, winner) = sorted((r.by_clip[key], n) for n, r in results.items())
        if best > second:
            ranked[f"{winner} wins"].append((second - best, key))
        else:
            ranked["Ties, from worst to best"].append((best, key))
    return {
        title: [key for _, key in sorted(entries)] for title, entries in ranked.items() if entries
    }
