"""Each faster part gives what the plain one gives, and is chosen in the open."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import stored_arrays, timeless, tiny_model
from threadpoolctl import threadpool_limits

import minimtvc
from minimtvc.decoding import Ensemble, beam_search
from minimtvc.kernels import search
from minimtvc.kernels.adam import BlockedAdam
from minimtvc.kernels.cpu import SlabWeight
from minimtvc.layers import AdditiveAttention, Init, Linear, LSTMCell
from minimtvc.layers.packing import Sequences
from minimtvc.runs.config import load_config
from minimtvc.runs.parts import given_parts
from minimtvc.runs.speed import Choice
from minimtvc.training import Adam

PACKAGE = Path(minimtvc.__file__).parent
needs_compiler = pytest.mark.skipif(not shutil.which("g++"), reason="kernels are built with g++")


@pytest.mark.parametrize("rows", [1, 5, 32, 33])
@pytest.mark.parametrize("outputs", [1000, 1024, 3072])
def test_a_product_in_slabs_is_the_plain_product(rows, outputs):
    layer, x = Linear(7, outputs, Init(0)), Init(1)(rows, 7).value
    expected, d_x = layer.forward(x)[0], layer.backward(*layer.forward(x))
    layer.W.value = layer.W.value.view(SlabWeight)
    found, cache = layer.forward(x)
    assert type(found) is type(2 * layer.W.value) is np.ndarray
    np.testing.assert_allclose(found, expected, atol=1e-15, rtol=0)
    np.testing.assert_allclose(layer.backward(found, cache), d_x, atol=1e-14, rtol=0)


@pytest.mark.parametrize("threads", [1, 2])
def test_adam_in_blocks_equals_adam_on_the_whole_to_the_bit(threads):
    weights = [Init(0)(701, 503), Init(0)(701, 503)]
    with threadpool_limits(threads):
        for kind, weight in zip((Adam, BlockedAdam), weights, strict=True):
            weight.grad += Init(1)(701, 503).value
            optimizer = kind({"weight": weight}, learning_rate=0.1)
            optimizer.step()
            optimizer.step()
    assert np.array_equal(weights[0].value, weights[1].value)


@pytest.mark.parametrize("attention", [True, False])
@pytest.mark.parametrize("members", [1, 2])
def test_the_faster_searches_find_what_the_plain_one_finds(attention, members, monkeypatch):
    graphs = [tiny_model(seed, attention=attention).tasks["captioning"] for seed in range(members)]
    speaker, generator = Ensemble(graphs) if members > 1 else graphs[0], np.random.default_rng(0)
    source = Sequences.of(generator.normal(size=(n, 4)) for n in generator.integers(1, 6, 25))
    expected = beam_search(speaker, source, width=3)
    monkeypatch.setattr(search, "thread_count", lambda: 3)
    monkeypatch.setattr(search, "blas_threads", lambda: 3)
    for faster in (search.shared_search, search.threaded_search):
        found = faster(speaker, source, width=3)
        assert [h.words for h in found] == [h.words for h in expected]
        assert [h.score for h in found] == pytest.approx([h.score for h in expected])


def functions_of_all_modules():
    modules = [m for name, m in sys.modules.items() if m and name.startswith(("minimtvc", "cupy"))]
    holders = modules + [v for m in modules for v in vars(m).values() if isinstance(v, type)]
    return {(id(h), name): v for h in holders for name, v in vars(h).items() if callable(v)}


@needs_compiler
@pytest.mark.parametrize(("device", "speed"), [("cpu", "fast"), ("gpu", "fast"), ("gpu", "replay")])
def test_training_replaces_no_function_and_says_what_it_chose(
    cupy, train_tiny, folders, tmp_path, device, speed, capsys, caplog
):
    before = functions_of_all_modules()
    run = train_tiny(tmp_path, {"speed": speed}, steps=2, device=device, progress=True)
    minimtvc.caption(run, folders["captioning"], device=device)
    after = functions_of_all_modules()
    assert len(before) > 1000 and all(after[key] is value for key, value in before.items())

    first, *others = run.log()
    assert not any("chosen" in line for line in others) and "as written" not in caplog.text
    wanted = {"device": device, "speed": speed, "cell": "LSTMCell", "optimizer": "BlockedAdam"}
    if device == "gpu":
        wanted |= {"cell": "FusedLSTMCell", "optimizer": "FusedAdam", "search": "shared_search"}
        wanted["graph"] = "Replayed" if speed == "replay" else "HashedMasks"
    assert wanted.items() <= first["chosen"].items()
    said = capsys.readouterr().err
    assert f"speed = {speed}" in said and f"optimizer {wanted['optimizer']}" in said


def test_a_run_resumes_at_another_speed_and_its_log_says_so(train_tiny, run, tmp_path):
    train_tiny(tmp_path, steps=4)
    train_tiny(tmp_path, {"speed": "plain"}, steps=6, resume=True)
    resumed = train_tiny(tmp_path, resume=True)
    choices = [line.pop("chosen") for line in resumed.log() if "chosen" in line]
    assert [chosen["optimizer"] for chosen in choices] == ["BlockedAdam", "Adam"]
    assert stored_arrays(tmp_path / "last.npz") == stored_arrays(run.folder / "last.npz")
    assert timeless(resumed.log())[0] == timeless(run.log())[0]


@needs_compiler
@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_a_users_subclass_is_never_replaced_or_searched_by_a_shortcut(cupy, device):
    cell, attention = type("Mine", (LSTMCell,), {}), type("Mine", (AdditiveAttention,), {})
    for kind, part in (("cell", cell), ("attention", attention)):
        choice = Choice(
            load_config("shapes", {"speed": "replay"}), given_parts({kind: part}), device
        )
        assert choice.model_parts[kind] is part and choice.search is beam_search
        assert choice.recorder is None and choice.names()["device"] == device


def test_a_part_that_needs_numpy_takes_auto_to_the_cpu(cupy, caplog):
    class OnHost(LSTMCell):
        def step(self, z_x, previous):
            return super().step(np.asarray(z_x), previous)

    config, parts = load_config("shapes"), given_parts({"cell": OnHost})
    assert Choice(config, parts, "auto").xp is np and "do not run on CuPy" in caplog.text
    with pytest.raises(minimtvc.InputError, match="do not run on CuPy"):
        Choice(config, parts, "gpu").names()


CHOOSING = """
import sys, strict_cupy
sys.modules["cupy"] = strict_cupy.module
from minimtvc.runs.config import load_config
from minimtvc.runs.speed import Choice
print(*Choice(load_config("shapes"), {}, sys.argv[1]).names().values())
"""
ADAM = "training/adam.py", "    mean += (1 - beta1)"


@needs_compiler
@pytest.mark.parametrize(
    ("place", "edit", "device", "dropped"),
    [
        (ADAM, "    value -= 1e-4 * learning_rate * value", "gpu", "FusedAdam"),
        (ADAM, "    grad = grad + 1e-4 * value", "gpu", "FusedAdam"),
        (ADAM, "    grad = grad / (1 + (grad * grad).sum())", "cpu", "BlockedAdam"),
        (
            ("layers/lstm.py", "    c = f * c_previous"),
            "    f = 0.9999 * f",
            "gpu",
            "FusedLSTMCell",
        ),
        (
            ("layers/attention.py", "        weights = softmax"),
            "        scores = scores / 2",
            "gpu",
            "FusedAttention",
        ),
        (
            ("layers/attentive_cell.py", "        z_context, context_cache"),
            "        context = context * z_x[:, :1]",
            "cpu",
            "threaded_search",
        ),
        (ADAM, "    # a note", "gpu", None),
    ],
)
def test_an_edit_to_the_textbook_counts(tmp_path, place, edit, device, dropped):
    file, line = shutil.copytree(PACKAGE, tmp_path / "minimtvc") / place[0], place[1]
    text = file.read_text("utf-8")
    assert line in text
    file.write_text(text.replace(line, f"{edit}\n{line}"), "utf-8")
    for helper in ("strict_cupy.py", "kernels_on_cpu.py", "cuda_on_cpu.py"):
        shutil.copy(Path(__file__).with_name(helper), tmp_path)
    command = [sys.executable, "-c", CHOOSING, device]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stderr.count("runs as written") == bool(dropped)
    assert dropped is None or (dropped in done.stderr and dropped not in done.stdout.split())


@pytest.mark.slow
def test_the_benchmark_runs_and_its_two_sides_agree(real_data):
    script = Path(__file__).parents[1] / "benchmarks/speed.py"
    options = ["--size=small", "--rounds=1", "--batches=1", "--work", "prediction", "beam"]
    done = subprocess.run(
        [sys.executable, script, real_data, *options], capture_output=True, text=True
    )
    assert done.returncode == 0 and done.stdout.count("| small |") == 2, done.stderr
