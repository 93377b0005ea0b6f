"""Experiments, with real worker processes and a real Dask cluster on loopback."""

import csv
import json
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from helpers import TINY_SETTINGS, is_alive, stored_arrays, timeless, wait_for

import minimtvc
from minimtvc import InputError, Run
from minimtvc.data import Features
from minimtvc.data.shapes import shapes_world
from minimtvc.decoding.ensemble import Fusion
from minimtvc.experiments.reproduce import executors, fusion, jobs
from minimtvc.experiments.reproduce.datasets import open_folders
from minimtvc.experiments.reproduce.experiment import BUILT_IN, load_experiment
from minimtvc.experiments.reproduce.plan import Planner
from minimtvc.runs.checkpoint import read_header

QUICK = {key: value for key, value in TINY_SETTINGS.items() if not key.startswith("mixing")}
QUICK |= {"training.steps": 4, "training.select_by": ["loss"], "training.learning_rate": 0.05}
FILE = """
title = "<b>Mine</b>"
metrics = ["ROUGE-L", "CIDEr-D"]
[[rows]]
name = "alone"
label = "=1+1 | <i>x</i>"
preset = "shapes"
settings = { mixing.prediction = 0, mixing.entailment = 0 }
seeds = 2
paper.any = [70.3, 77.2]
[[rows]]
name = "both"
preset = "shapes"
seeds = 2
ensemble = true
against = ["alone"]
"""


@pytest.fixture
def in_this_process(monkeypatch):
    """Spares the tests that are not about processes the time that one takes to start."""
    run = lambda _, todo: ((job, jobs.attempt(job, "cpu")) for job in todo)  # noqa: E731
    monkeypatch.setattr(executors.LocalExecutor, "run", run)


@pytest.fixture
def reproduce(folders, tmp_path):
    def call(text=FILE, overrides=None, **options):
        (tmp_path / "mine.toml").write_text(text, encoding="utf-8")
        options = {**folders, "device": "cpu", "overrides": QUICK | (overrides or {}), **options}
        return minimtvc.reproduce(tmp_path / "mine.toml", tmp_path / "out", **options)

    return call


def csv_rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def runs_in(tmp_path):
    return sorted(tmp_path.glob("out/runs/*"))


def test_the_table_holds_what_evaluate_and_compare_give(reproduce, folders, tmp_path):
    result, out, data = reproduce(jobs=2), tmp_path / "out", folders["captioning"]
    runs = [Run(folder) for folder in runs_in(tmp_path)]
    alone, both = ([run for run in runs if len(run.config.blocks) == n] for n in (1, 3))
    assert not result.failed and len({run.vocabulary.words for run in runs}) == 1

    singles = [minimtvc.evaluate(run, data, metrics=["ROUGE-L"])["ROUGE-L"] for run in alone]
    together = minimtvc.evaluate(both, data, metrics=["ROUGE-L"])["ROUGE-L"]
    first, second = csv_rows(out / "table.csv")[::2]
    found = [float(x) for x in (first["score"], first["seeds' sd"], second["score"])]
    assert found == pytest.approx([np.mean(singles), np.std(singles, ddof=1), together], abs=1e-3)
    difference = float(csv_rows(out / "comparisons.csv")[0]["difference"])
    assert difference == pytest.approx(together - np.mean(singles), abs=1e-3) and together > 0
    scored = minimtvc.score(out / "predictions/both.tsv", data / "test.tsv", metrics=["ROUGE-L"])
    assert scored["ROUGE-L"] == together

    markdown, page = ((out / f"table.{kind}").read_text("utf-8") for kind in ("md", "html"))
    assert (first["row"], first["paper's score"]) == ("'=1+1 | <i>x</i>", "70.3")
    assert r"| =1+1 \| \<i\>x\</i\> | mean of 2 |" in markdown and markdown == str(result.table)
    assert "<i>" not in page and "<b>" not in page and "Paper&#39;s ROUGE-L" in page
    assert "cannot be set beside the paper's" in markdown and "hidden_size = 5" in markdown


def test_finished_runs_are_reused_unless_data_or_settings_change(
    reproduce, in_this_process, folders, tmp_path
):
    assert "| both | not finished |" in str(reproduce(rows="alone").table)
    written = {run: (run / "last.npz").stat().st_mtime_ns for run in runs_in(tmp_path)}
    moved = shutil.copytree(folders["captioning"], tmp_path / "moved")
    reproduce(captioning=moved)
    assert {run: (run / "last.npz").stat().st_mtime_ns for run in written} == written
    assert len(runs_in(tmp_path)) == 4
    reproduce(rows="alone", seeds=1, overrides={"training.dropout": 0.1})
    with (moved / "train.tsv").open("a", encoding="utf-8") as table:
        table.write("train0000\ta red square\n")
    reproduce(rows="alone", seeds=1, captioning=moved)
    assert len(runs_in(tmp_path)) == 6


def test_a_failed_run_is_named_and_the_rest_is_kept(reproduce, in_this_process):
    result = reproduce(FILE + "settings.model.init_range = 1e30")
    assert len(result.failed) == 2 and all("diverged" in why for why in result.failed.values())
    assert "| mean of 2 |" in str(result.table) and "| both | not finished |" in str(result.table)


def test_a_sweep_is_won_on_validation(reproduce, in_this_process, no_java, tmp_path):
    sweep = "sweep.training.learning_rate = { from = 1e-6, to = 1e-2, count = 3 }"
    table = reproduce(f'[[rows]]\nname = "a"\npreset = "shapes"\nseeds = 1\n{sweep}').table
    losses = {
        run.config.training.learning_rate: run.log()[-1]["validation"]["loss"]
        for run in map(Run, runs_in(tmp_path))
    }
    assert sorted(losses, key=losses.get) == [1e-2, 1e-4, 1e-6]
    assert f"learning_rate = 0.01 | {-losses[1e-2]:.3f} | yes |" in str(table)
    assert len(list(tmp_path.glob("out/runs/*/test-*"))) == 1  # the losers never see the test split


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_built_in_experiment_runs(name, in_this_process, no_java, folders, tmp_path):
    settings = QUICK | {"training.steps": 2, "data.max_words": 6}
    options = {"scale": "small", "seeds": 1, "overrides": settings, "device": "cpu"}
    result = minimtvc.reproduce(name, tmp_path / "out", **folders, **options)
    assert not result.failed and "not finished" not in str(result.table)
    assert ("language model's weight" in str(result.table)) == (name == "language-model")


def test_a_row_runs_alone_without_the_data_of_the_others(
    in_this_process, no_java, folders, tmp_path
):
    options = {"scale": "small", "seeds": 1, "overrides": QUICK, "rows": "attention"}
    result = minimtvc.reproduce(
        "language-model", tmp_path / "out", captioning=folders["captioning"], **options
    )
    assert [row[1] for row in result.table.grids[0].rows] == ["mean of 1", *["not finished"] * 3]


def test_a_model_that_always_says_the_same_is_pointed_out(reproduce, in_this_process, tmp_path):
    data = shapes_world(train_clips=4, held_out=20, unlabelled_clips=1, train_premises=1).captioning
    blank = Features({clip: np.ones((2, 3)) for clip in data.features.clips})
    replace(data, features=blank).save(tmp_path / "blank")
    table = reproduce(rows="alone", seeds=1, captioning=tmp_path / "blank").table
    assert "only 1 distinct among its 20 sentences" in str(table)


def test_a_row_names_a_cell_and_an_edit_to_it_trains_again(reproduce, in_this_process, tmp_path):
    file = Path(shutil.copy(Path(__file__).parents[1] / "examples/new_cell.py", tmp_path))
    text, options = FILE + 'cell = "new_cell.py:MinimalGatedUnit"', {"seeds": 1}
    result = reproduce(text, **options)
    assert not result.failed and "cell = MinimalGatedUnit" in str(result.table)
    has_it = [
        "weights/word_decoder.cell.W_n" in stored_arrays(r / "best.npz") for r in runs_in(tmp_path)
    ]
    assert sorted(has_it) == [False, True]
    file.write_text(file.read_text().replace("f = sigmoid(z_x", "f = sigmoid(1 + z_x"))
    reproduce(text, **options)
    assert len(runs_in(tmp_path)) == 3


def test_the_language_model_keeps_its_best_state(run, world, monkeypatch):
    seen, found = [], iter([5, 3, 4])

    def record(model, _sentences):
        seen.append(model.decoder.output.W.value.copy())

    monkeypatch.setattr(fusion, "word_log_probabilities", record)
    monkeypatch.setattr(fusion, "perplexity", lambda _: next(found))
    kept = fusion.language_model(run, world.captioning, "cpu").decoder.output.W.value
    assert [np.array_equal(kept, state) for state in seen] == [False, True, False]


def test_fusion_multiplies_the_probabilities():
    class Fixed(list):
        def advance(self, state, words):
            return np.log([self]), state

    log_p, _ = Fusion(Fixed([0.5, 0.5]), Fixed([0.9, 0.1]), 0.5).advance((0, 0), None)
    assert np.exp(log_p[0]) == pytest.approx([0.75, 0.25])


def test_table_1_has_the_papers_rows_and_trains_no_run_twice(world, folders, tmp_path):
    sets = [tmp_path / name for name in ("inception_v4", "vgg16", "googlenet")]
    for scale, folder in enumerate(sets, start=1):
        arrays = {clip: scale * frames for clip, frames in world.captioning.features.arrays.items()}
        replace(world.captioning, features=Features(arrays, backbone=folder.name)).save(folder)
    datasets = open_folders({task: [path] for task, path in folders.items()} | {"captioning": sets})
    lines = Planner(load_experiment("table1"), datasets, tmp_path, False, False, {}, None).lines()
    assert [len(line.trainings) for line in lines] == [3] * 6 + [10] * 4
    assert len({training.folder for line in lines for training in line.trainings}) == 58 - 3
    assert lines[-1].config.blocks == {"captioning": 100, "prediction": 100, "entailment": 50}


def test_a_dry_run_writes_nothing_and_predicts_the_disk(reproduce, in_this_process, tmp_path):
    options = {"overrides": {"model.hidden_size": 128}, "rows": "both", "seeds": 1}
    ((_, steps, _, megabytes),) = reproduce(dry_run=True, **options).table.grids[0].rows
    assert steps == "4" and not (tmp_path / "out").exists()
    reproduce(**options)
    written = sum(file.stat().st_size for file in tmp_path.glob("out/runs/*/*.npz")) / 1e6
    assert float(megabytes) == pytest.approx(written, rel=0.05)
    assert "0 of 1 trainings are left" in str(reproduce(dry_run=True, **options).table)


def test_with_no_data_it_uses_the_shapes_world(cli, tmp_path):
    status, out, _ = cli("reproduce", "table4", "--out", tmp_path, "--dry-run", "--row", "ensemble")
    assert status == 0 and out.count("| 700 |") == 3


@pytest.mark.parametrize(
    ("addition", "options", "message"),
    [
        ("seds = 2", {}, "rows.2.seds: unknown key"),
        ('[[rows]]\nname = "both"\npreset = "shapes"', {}, "two rows are named"),
        ('[[rows]]\nname = "../x"\npreset = "shapes"', {}, "names a file"),
        ("settings.data.min_word_count = 1", {}, "differ in data.min_word_count"),
        ('cell = "gru"', {}, "there is no file .*gru.py"),
        ('cell = "mine.toml:Cell"', {}, "does not run"),
        ("settings.seed = 1", {}, "Use seeds"),
        ("sweep.model.hiden_size = [4]", {}, "Did you mean"),
        ("sweep.model.hidden_size = []", {}, "at least 1"),
        ("", {"rows": ["other"]}, "the rows are alone, both"),
        ("", {"prediction": None}, "needs --prediction"),
        ("", {"jobs": 2, "scheduler": "x"}, "not both"),
    ],
)
def test_a_mistake_is_refused_before_any_training(reproduce, tmp_path, addition, options, message):
    with pytest.raises(InputError, match=message):
        reproduce(FILE + addition, **options)
    assert not runs_in(tmp_path)


def test_jobs_divide_the_threads_and_take_a_gpu_each(monkeypatch):
    monkeypatch.setattr(executors, "blas_threads", lambda: 8)
    assert [slot["OPENBLAS_NUM_THREADS"] for slot in executors.local_slots(3, "cpu")] == ["2"] * 3
    runtime = SimpleNamespace(runtime=SimpleNamespace(getDeviceCount=lambda: 2))
    monkeypatch.setattr(executors, "choose_device", lambda _: SimpleNamespace(cuda=runtime))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    assert [slot["CUDA_VISIBLE_DEVICES"] for slot in executors.local_slots(None, "gpu")] == [
        "3",
        "5",
    ]


def test_a_worker_that_loses_the_chosen_gpu_fails_and_does_not_use_the_cpu(reproduce, monkeypatch):
    runtime = SimpleNamespace(runtime=SimpleNamespace(getDeviceCount=lambda: 1))
    monkeypatch.setattr(executors, "choose_device", lambda _: SimpleNamespace(cuda=runtime))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    (why,) = reproduce(rows="alone", seeds=1, device="auto").failed.values()
    assert why.startswith("--device gpu:")


LONG = {"training.steps": 60}


def command(tmp_path, folders, *more):
    (tmp_path / "mine.toml").write_text(FILE, encoding="utf-8")
    settings = [f"--set={key}={json.dumps(value)}" for key, value in (QUICK | LONG).items()]
    data = [f"--{task}={folder}" for task, folder in folders.items()]
    place = [tmp_path / "mine.toml", "--out", tmp_path / "out", "--row=alone", "--seeds=1"]
    return [sys.executable, "-m", "minimtvc", "reproduce", *place, *settings, *data, *more]


def assert_like_an_unbroken_run(tmp_path):
    (folder,) = runs_in(tmp_path)
    unbroken = minimtvc.train(folder / "config.toml", tmp_path / "unbroken", progress=False)
    assert stored_arrays(folder / "last.npz") == stored_arrays(unbroken.folder / "last.npz")
    assert timeless(Run(folder).log()) == timeless(unbroken.log())


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_experiment_leaves_no_worker_and_carries_on(folders, tmp_path, number):
    with subprocess.Popen(command(tmp_path, folders)) as process:
        wait_for(lambda: any(tmp_path.glob("out/runs/*/best.npz")))
        workers = psutil.Process(process.pid).children()
        process.send_signal(number)
    wait_for(lambda: not any(map(is_alive, workers)))
    assert workers and not any(tmp_path.glob("out/runs/*/finished"))
    subprocess.run(command(tmp_path, folders), check=True)
    assert_like_an_unbroken_run(tmp_path)


@pytest.mark.slow
def test_a_dask_worker_killed_in_mid_run_hands_its_run_to_another(folders, tmp_path):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=0, **local) as cluster, ExitStack() as stack:

        def start(*arguments):
            process = stack.enter_context(subprocess.Popen(arguments))
            stack.callback(process.kill)
            return process

        worker = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        worker += ["--nthreads=1", "--no-nanny", "--no-dashboard", "--host=127.0.0.1"]
        doomed = start(*worker)
        experiment = start(*command(tmp_path, folders, "--scheduler", cluster.scheduler_address))
        wait_for(lambda: any(tmp_path.glob("out/runs/*/best.npz")))
        doomed.kill()
        assert not any(tmp_path.glob("out/runs/*/finished"))
        start(*worker)
        assert experiment.wait(timeout=120) == 0
    assert "| mean of 1 |" in (tmp_path / "out/table.md").read_text(encoding="utf-8")
    assert_like_an_unbroken_run(tmp_path)


def test_ctrl_c_stops_the_trainings_on_a_dask_cluster(folders, tmp_path):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, processes=False, protocol="tcp", **local
    ) as cluster:
        options = ["--scheduler", cluster.scheduler_address, "--set", "training.steps=1000000"]
        with subprocess.Popen(command(tmp_path, folders, *options)) as experiment:
            wait_for(lambda: any(tmp_path.glob("out/runs/*/best.npz")))
            experiment.send_signal(signal.SIGINT)
        wait_for(lambda: not cluster.workers[0].state.executing)
    (folder,) = tmp_path.glob("out/runs/*")
    updates = [line["step"] for line in Run(folder).log() if "loss" in line]
    assert (
        read_header(folder / "last.npz").step == updates[-1] and not (folder / "finished").exists()
    )
