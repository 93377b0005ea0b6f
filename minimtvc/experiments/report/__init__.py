"""`report`: one page, with nothing outside it, about one run or several."""

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from minimtvc.data import Dataset, Descriptions
from minimtvc.data.tables import FilePath
from minimtvc.decoding import describe
from minimtvc.errors import InputError
from minimtvc.evaluation import Scorer
from minimtvc.experiments.report import figures
from minimtvc.experiments.report.diagnostics import SHUFFLES, Scored, gradient_cosines, scored
from minimtvc.experiments.sheets import Grid, page
from minimtvc.files import write_text
from minimtvc.models.multitask import TASKS
from minimtvc.runs.assembly import require_kind, task_examples
from minimtvc.runs.inference import Runs, open_runs
from minimtvc.runs.run import Run

MAPS = 3


def report(
    runs: Runs,
    out: FilePath,
    *,
    captioning: FilePath | None = None,
    prediction: FilePath | None = None,
    entailment: FilePath | None = None,
    split: str = "test",
    device: str = "auto",
) -> Path:
    """Write the page. The dataset folders are those of the runs' configs, unless given here."""
    out, named = Path(out), _named(open_runs(runs))
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out {out}: name an .html file.")
    first = next(iter(named.values())).config
    if any(run.config.primary != first.primary for run in named.values()):
        raise InputError("These runs have different primary tasks. Make a report for each task.")
    given = {"captioning": captioning, "prediction": prediction, "entailment": entailment}
    datasets, missing = _datasets(list(named.values()), given)

    logs = {name: run.log() for name, run in named.items()}
    values: dict[str, Any] = {
        "runs": list(named),
        "missing": missing,
        "losses": figures.update_curves(logs, "loss", "training loss"),
        "norms": figures.update_curves(logs, "grad_norm", "gradient norm"),
        "validation": figures.validation_curves(logs, {n: run.step for n, run in named.items()}),
        "measured": first.primary in datasets and _measured(named, datasets, split, device),
    }
    write_text(out, page("report.html", **values))
    return out


def _named(runs: Sequence[Run]) -> dict[str, Run]:
    short = {run.folder.resolve().name: run for run in runs}
    return short if len(short) == len(runs) else {str(run): run for run in runs}


def _datasets(
    runs: Sequence[Run], given: Mapping[str, FilePath | None]
) -> tuple[dict[str, Dataset], list[str]]:
    """Those that can be found, and the tasks whose data cannot."""
    datasets, missing = {}, []
    for task in TASKS:
        users = [run for run in runs if task in run.config.blocks]
        recorded = [getattr(run.config.data, task) for run in users]
        folder = given[task] or next((own for own in recorded if own and own.is_dir()), None)
        if users and folder:
            datasets[task] = dataset = Dataset.open(folder)
            require_kind(task, dataset)
            for run in users:
                if dataset.features and run.provenance:
                    run.provenance.require_same(dataset.features.provenance, str(run), dataset.name)
        elif users:
            missing.append(task)
    return datasets, missing


def _measured(
    named: Mapping[str, Run], datasets: Mapping[str, Dataset], split: str, device: str
) -> dict[str, Any]:
    primary = next(iter(named.values())).config.primary
    references = datasets[primary].table(split)
    datasets[primary].require_separate_splits()
    results, cosines, maps = dict[str, Scored](), dict[str, list[float]](), []
    with Scorer() as scorer:
        for name, run in named.items():
            model = run.model(device=device)
            examples = task_examples(run.config, primary, datasets[primary], split, run.vocabulary)
            graph, beam = model.tasks[primary], run.config.decoding.beam_width
            sentences = dict(describe(graph, examples.sources, references, beam=beam))
            results[name] = scored(sentences, references, scorer)
            for other, found in gradient_cosines(run, model, datasets).items():
                cosines[f"{name}: {other}"] = found
            if run.config.model.attention:
                keys = list(references)[:: max(1, len(references) // MAPS)][:MAPS]
                shown = [_attention(graph, examples, key, sentences[key]) for key in keys]
                maps.append(figures.attention_maps(name, shown))
    return {
        "grid": _checks(results, f"the {split} split of {Path(datasets[primary].name).name}"),
        "cosines": cosines and figures.cosine_dots(cosines),
        "maps": maps,
        "groups": _by_winner(results),
        "results": results,
        "references": references,
    }


def _attention(graph: Any, examples: Descriptions, key: str, sentence: str) -> figures.AttentionMap:
    weights = graph.attention_weights(examples.pairs([(key, sentence)]))[:, 0]
    words = [*sentence.split()[: len(weights) - 1], "<end>"]
    premise = (
        None if examples.sources.features else examples.vocabulary.tokenize(key)[: weights.shape[1]]
    )
    return figures.AttentionMap(textwrap.shorten(key, 45, placeholder="…"), words, premise, weights)


def _checks(results: Mapping[str, Scored], data: str) -> Grid:
    rows = []
    for name, (sentences, scores, shuffled, _) in results.items():
        distinct = f"{len(set(sentences.values()))} of {len(sentences)}"
        rows.append([name, distinct, *(f"{scores[m]:.1f} ({shuffled[m]:.1f})" for m in scores)])
    caption = (
        f"In brackets: the score with the inputs shuffled, as a mean of {SHUFFLES} shuffles. If it "
        "is nearly as high, or few sentences are distinct, the model hardly uses its input."
    )
    return Grid(f"Scores on {data}", ["Run", "Distinct sentences", *scores], rows, caption)


def _by_winner(results: Mapping[str, Scored]) -> dict[str, list[str]]:
    """The clips under the run with the best CIDEr-D for them, the clearest wins first."""
    first = next(iter(results.values())).by_clip
    if len(results) == 1:
        return {"From best to worst": sorted(first, key=lambda key: -first[key])}
    ranked: dict[str, list[tuple[float, str]]] = {f"{name} wins": [] for name in results}
    ranked["Ties, from worst to best"] = []
    for key in first:
        *_, (second, _), (best, winner) = sorted((r.by_clip[key], n) for n, r in results.items())
        if best > second:
            ranked[f"{winner} wins"].append((second - best, key))
        else:
            ranked["Ties, from worst to best"].append((best, key))
    return {title: [key for _, key in sorted(own)] for title, own in ranked.items() if own}
