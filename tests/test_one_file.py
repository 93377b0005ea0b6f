"""examples/one_file.py is the library's model once more."""

import ast
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import tiny_model

from minimtvc.gradcheck.catalogue import TINY, tiny_batch
from minimtvc.models.multitask import TASKS

FILE = Path(__file__).parents[1] / "examples/one_file.py"
ONE = runpy.run_path(str(FILE))


def counterparts(task, graph):
    """Each of the file's parameters, with the library's that stand side by side in it."""
    decoder = getattr(graph, "decoder", graph)
    link, attention, lstm = decoder.link, decoder.link.attention, task.decoder.lstm
    alike = [
        (task.encoder.embedding, graph.encoder.embedding),
        (task.decoder.embedding, decoder.embedding),
        (task.decoder.output, decoder.output),
        (task.first_h, link.bridge.to_part["h"]),
        (task.first_c, link.bridge.to_part["c"]),
        (task.attention.key, attention.key),
    ]
    pairs = {
        lstm.input.W: [decoder.lstm.input.W, link.context.W],
        lstm.input.b: [decoder.lstm.input.b],
        lstm.recurrent.W: [decoder.lstm.cell.W_h],
        task.attention.query.W: [attention.W_d],
        task.attention.score.W: [attention.w],
    }
    for side in ("rightward", "leftward"):
        ours, library = getattr(task.encoder, side), getattr(graph.encoder.recurrent, side)
        alike.append((ours.input, library.input))
        pairs[ours.recurrent.W] = [library.cell.W_h]
    for ours, library in alike:
        pairs |= {getattr(ours, name): [weight] for name, weight in library.parameters().items()}
    assert set(pairs) == set(ONE["parameters"](task))
    assert {w for weights in pairs.values() for w in weights} == set(graph.parameters().values())
    return pairs


@pytest.mark.parametrize("name", TASKS)
def test_with_the_librarys_weights_it_has_the_librarys_gradients(name):
    model = tiny_model()
    sizes = TINY.feature_size, TINY.vocabulary_size, TINY.embedding_size, TINY.hidden_size
    tasks = ONE["build_tasks"](*sizes)
    # All three are filled before one is run, so weights that are shared wrongly would be spoiled.
    pairs = {task: counterparts(tasks[task], model.tasks[task]) for task in TASKS}
    for ours, theirs in (pair for task in TASKS for pair in pairs[task].items()):
        ours.value = np.hstack([weight.value for weight in theirs]).reshape(ours.value.shape)
    assert len({w for task in TASKS for w in pairs[task]}) == len(model.parameters()) - 2

    batch, graph = tiny_batch(name, np.random.default_rng(0)), model.tasks[name]
    loss, cache = graph.forward(batch)
    graph.backward(1.0, cache)
    masked = [(part.values, np.arange(len(part.values))[:, None] < part.lengths) for part in batch]
    assert tasks[name].loss_and_gradients(*masked[0], *masked[1]) == pytest.approx(loss, 1e-10)
    for ours, theirs in pairs[name].items():
        expected = np.hstack([weight.grad for weight in theirs]).reshape(ours.grad.shape)
        assert np.abs(ours.grad - expected).max() < 1e-10 * np.abs(expected).max()


def test_it_is_short_and_needs_only_numpy():
    text = FILE.read_text("utf-8")
    nodes = (n for n in ast.walk(ast.parse(text)) if isinstance(n, ast.Import | ast.ImportFrom))
    assert list(map(ast.unparse, nodes)) == ["import numpy as np"] and text.count("\n") <= 400


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        ("captioning", "d_h = d_h + d_query", "d_h = d_h"),
        ("prediction", "feeds_back=True", "feeds_back=False"),
    ],
)
def test_its_gradient_check_can_fail(name, right, wrong):
    for text, is_right in ((right, True), (wrong, False)):
        one = {"__name__": "one_file"}
        exec(FILE.read_text("utf-8").replace(right, text), one)
        task = one["build_tasks"](5, len(one["WORDS"]), 4, 4)[name]
        assert (one["gradient_error"](task, one["batch_of"](name, 8)) < 1e-4) == is_right


@pytest.mark.gpu
@pytest.mark.parametrize("cupy", ["real"], indirect=True)
def test_one_changed_line_runs_it_on_cupy(cupy):
    found = []
    for line in ("xp = np", "import cupy as xp"):
        one = {"__name__": "one_file"}
        exec(FILE.read_text("utf-8").replace("xp = np  #", f"{line}  #"), one)
        tasks = one["build_tasks"](5, len(one["WORDS"]), 4, 4)
        one["train"](tasks, 2, dict.fromkeys(TASKS, 1))
        batch = one["batch_of"]("captioning", 3)
        found.append(
            (tasks["captioning"].loss_and_gradients(*batch), tasks["captioning"].greedy(*batch[:2]))
        )
        assert one["gradient_error"](tasks["prediction"], one["batch_of"]("prediction", 2)) < 1e-4
    assert found[0][0] == pytest.approx(found[1][0]) and found[0][1] == found[1][1]


@pytest.mark.slow
def test_it_learns_its_clips():
    said = subprocess.run([sys.executable, FILE], capture_output=True, text=True, check=True).stdout
    assert said.count("are right") == 3 and int(re.search(r"(\d+) of 100", said)[1]) >= 95
