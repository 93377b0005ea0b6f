"""The examples that docs/extending.md walks through."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from helpers import stored_arrays, tiny_model

import minimtvc
from minimtvc.gradcheck import check_layer
from minimtvc.gradcheck.catalogue import TINY, tiny_batch
from minimtvc.layers import Dropout
from minimtvc.models import Model
from minimtvc.models.multitask import TASKS

EXAMPLES = Path(__file__).parents[1] / "examples"
NEW_CELL, NEW_TASK, NEW_TRAINING = (
    runpy.run_path(EXAMPLES / f"new_{name}.py") for name in ("cell", "task", "training")
)
TRAINING = {"loss": "ConfidencePenalty", "optimizer": "RMSProp", "schedule": "warm_up"}
CELL = {"cell": NEW_CELL["MinimalGatedUnit"]}
TASK = {"extra_tasks": {"arrow": NEW_TASK["arrow_of_time"]}, "overrides": {"mixing.arrow": 1}}


def test_each_example_is_short():
    assert all(len(file.read_text().splitlines()) < 80 for file in EXAMPLES.glob("new_*.py"))


@pytest.mark.parametrize("task", TASKS)
def test_the_new_cell_passes_the_checker_alone_and_in_every_graph(task):
    graph, batch = Model(TINY, **CELL).tasks[task], tiny_batch(task, np.random.default_rng(0))
    assert NEW_CELL["check_the_cell"]().ok
    assert check_layer(graph, batch, Dropout(0.25), method="complex").ok


@pytest.mark.parametrize("attention", [True, False])
def test_the_new_task_passes_the_checker_and_shares_the_encoder(attention):
    model = tiny_model(attention=attention)
    graph, clips = (
        NEW_TASK["ArrowOfTime"](model),
        tiny_batch("captioning", np.random.default_rng(0)),
    )
    assert check_layer(graph, (clips.source, np.array([0, 1, 1])), Dropout(0.25)).ok
    assert graph.encoder.recurrent is model.tasks["captioning"].encoder.recurrent


@pytest.mark.parametrize("options", [CELL, TASK, CELL | TASK], ids=["cell", "task", "both"])
def test_training_resuming_and_beam_search(train_tiny, folders, tmp_path, options):
    unbroken = train_tiny(tmp_path / "unbroken", **options)
    train_tiny(tmp_path / "resumed", steps=3, **options)
    resumed = train_tiny(tmp_path / "resumed", resume=True, **options)
    weights = stored_arrays(resumed.folder / "last.npz")
    assert weights == stored_arrays(unbroken.folder / "last.npz")
    assert ("weights/arrow_output.W" in weights) == ("extra_tasks" in options)
    assert ("weights/word_decoder.cell.W_n" in weights) == ("cell" in options)
    assert all(minimtvc.caption(resumed, folders["captioning"], beam=3).values())
    with pytest.raises(minimtvc.InputError, match=r"--part (cell|task\.arrow)="):
        minimtvc.train(resumed.folder / "config.toml", resumed, resume=True)


def test_the_new_loss_passes_the_checker():
    assert NEW_TRAINING["check_the_loss"]().ok


@pytest.mark.parametrize("role", TRAINING)
def test_a_loss_optimiser_or_schedule_trains_and_resumes(train_tiny, run, folders, tmp_path, role):
    parts = {role: NEW_TRAINING[TRAINING[role]]}
    unbroken = train_tiny(tmp_path / "unbroken", **parts)
    train_tiny(tmp_path / "resumed", steps=3, **parts)
    with pytest.raises(minimtvc.InputError, match=f"--part {role}=.*{TRAINING[role]}"):
        train_tiny(tmp_path / "resumed", resume=True)
    resumed = train_tiny(tmp_path / "resumed", resume=True, **parts)
    assert stored_arrays(resumed.folder / "last.npz") == stored_arrays(unbroken.folder / "last.npz")
    assert stored_arrays(resumed.checkpoint) != stored_arrays(run.checkpoint)
    assert all(minimtvc.caption(resumed.folder, folders["captioning"]).values())


def test_a_tasks_builder_gets_the_vocabulary(train_tiny, tmp_path):
    def build(model, data):
        seen.append(data.vocabulary.words)
        return NEW_TASK["arrow_of_time"](model, data)

    seen = []
    run = train_tiny(tmp_path, steps=1, **TASK | {"extra_tasks": {"arrow": build}})
    assert seen == [run.vocabulary.words]
