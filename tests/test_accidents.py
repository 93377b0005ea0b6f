"""What laptops and clusters do to a run. Every accident here happens to a real process."""

import itertools
import os
import shlex
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
from helpers import is_alive, stored_arrays, timeless, wait_for
from test_video import film

import minimtvc
from minimtvc import InputError, Run
from minimtvc.data import Dataset, Features
from minimtvc.errors import ToolError
from minimtvc.evaluation import java

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and limits")

STAND_IN_BACKBONE = """
import time, numpy
from minimtvc.video import backbones
def colours(pictures):
    time.sleep(0.03)
    return numpy.array([numpy.mean(picture, axis=(0, 1)) for picture in pictures], "float32")
backbones.open_backbone = lambda *_: backbones.Backbone(colours, "colours")
"""


def start(*arguments, before=""):
    program = f"{before}\nfrom minimtvc.cli import main\nmain()"
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def finish(process):
    err = process.communicate(timeout=300)[1]
    assert "Traceback" not in err, err
    return process.returncode, err


def training(run, out, steps, *more):
    return [
        "train",
        run.folder / "config.toml",
        "--out",
        out,
        "--steps",
        steps,
        "--device=cpu",
        *more,
    ]


def logged(folder):
    log = folder / "log.jsonl"
    return log.read_bytes().count(b"\n") if log.exists() else 0


def assert_unbroken(folder, tmp_path):
    unbroken = minimtvc.train(folder / "config.toml", tmp_path / "unbroken", progress=False)
    for name in ("best.npz", "last.npz"):
        assert stored_arrays(folder / name) == stored_arrays(unbroken.folder / name)
    assert timeless(Run(folder).log()) == timeless(unbroken.log())


@pytest.mark.slow
def test_fifty_kills_change_nothing(run, tmp_path):
    out, generator, torn = tmp_path / "run", np.random.default_rng(0), 0
    for kill in range(50):
        config = out / "config.toml"
        config.unlink(missing_ok=True)  # it is written again just before the first update
        process = start(*training(run, out, 10_000, "--resume"))
        wait_for(lambda: config.exists() or process.poll() is not None)  # noqa: B023
        if kill % 3 == 0:
            written = out / (".last.npz.partial" if kill else ".best.npz.partial")
            written.unlink(missing_ok=True)
            wait_for(written.exists)
        else:
            time.sleep(generator.uniform(0, 0.4))
        process.kill()
        assert finish(process)[0] == -signal.SIGKILL
        torn += any(out.glob(".*.npz.partial")) and kill % 3 == 0
    steps = Run(out / "last.npz").step + 10
    assert finish(start(*training(run, out, steps, "--resume")))[0] == 0
    assert torn >= 5 and steps > 30
    assert_unbroken(out, tmp_path)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_prints_a_command_that_resumes(run, tmp_path, number, cli):
    out = tmp_path / "my run's"
    process = start(*training(run, out, 10_000))
    wait_for(lambda: logged(out) > 13)
    assert "Another training" in cli(*training(run, out, 10_000, "--resume"))[2]
    process.send_signal(number)
    status, err = finish(process)
    saved = Run(out / "last.npz")
    assert status and saved.step == sum(line.get("task") == "captioning" for line in saved.log())
    printed = shlex.split(err.partition("To go on: ")[2].splitlines()[0])
    assert cli(*printed[1:], "--steps", saved.step + 3)[0] == 0
    assert_unbroken(out, tmp_path)


def limit(name, size):
    return f"import resource; resource.setrlimit(resource.RLIMIT_{name}, ({size}, {size}))"


def test_a_disk_that_fills_during_a_save_costs_no_checkpoint(run, train_tiny, tmp_path):
    out = train_tiny(tmp_path / "run", steps=4).folder
    before = (out / "last.npz").read_bytes()
    room = limit("FSIZE", len(before) // 2)
    status, err = finish(start(*training(run, out, 8, "--resume"), before=room))
    assert status == 1 and f"Cannot write {out / 'last.npz'}" in err
    assert (out / "last.npz").read_bytes() == before and not list(out.glob("*.partial"))
    assert_unbroken(train_tiny(out, resume=True).folder, tmp_path)


def test_running_out_of_memory_names_the_settings(run, tmp_path):
    arguments = training(run, tmp_path, 1, "--set", "model.hidden_size=8192")
    status, err = finish(start(*arguments, before=limit("AS", 2 * 2**30)))
    assert status == 1 and "out of memory" in err and "model.hidden_size" in err


def test_a_diverging_run_names_the_tensor_and_logs_no_bad_update(run, tmp_path):
    settings = ["--set=training.learning_rate=1e25", "--set=training.validate_every=1"]
    status, err = finish(start(*training(run, tmp_path, 8, *settings)))
    assert status == 1 and "update 2 of prediction: the activation cache.unrolled.states.0" in err
    assert logged(tmp_path) == 1


def weights_in(path):
    return [parameter.value for parameter in Run(path).model(device="cpu").parameters().values()]


def test_a_cut_or_changed_checkpoint_is_refused_by_name_or_reads_as_it_was(run, tmp_path):
    whole, expected, file = run.checkpoint.read_bytes(), weights_in(run), tmp_path / "best.npz"
    generator, refused = np.random.default_rng(0), 0
    ends = [
        *generator.integers(3000, size=60),
        *(len(whole) - 1 - generator.integers(6000, size=90)),
    ]
    places = [*generator.integers(len(whole), size=30), *ends]
    flipped = (whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :] for at in places)
    for damaged in itertools.chain(flipped, (whole[:at] for at in [0, *places[:20]])):
        file.write_bytes(damaged)
        try:
            assert all(map(np.array_equal, weights_in(file), expected))  # the byte was padding
        except InputError as error:
            assert str(file) in str(error)
            refused += 1
    assert refused > 100


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("name", ["header", "checksums", "weights/word_output.b"])
def test_an_edited_checkpoint_is_refused_and_a_pickle_in_it_never_runs(run, tmp_path, name):
    with np.load(run.checkpoint) as stored:
        arrays = dict(stored)
    for edit in (arrays[name][::-1], np.array([Trap(tmp_path / "ran")])):
        np.savez(tmp_path / "best.npz", **arrays | {name: edit})
        with pytest.raises(InputError, match=r"best\.npz (was altered|is damaged)"):
            weights_in(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.fixture
def fake_java(no_java, tmp_path):
    def install(script):
        java = tmp_path / "java"
        java.write_text(f'#!/bin/sh\n[ "$1" = -version ] && exit\n{script}\n', encoding="utf-8")
        java.chmod(0o755)

    return install


@pytest.mark.parametrize("script", ["exit 1", "exec /bin/sleep 600"])
def test_a_java_that_dies_or_hangs_costs_no_run_and_is_not_left(
    fake_java, train_tiny, tmp_path, monkeypatch, script
):
    fake_java(script)
    monkeypatch.setattr(java, "REPLY_SECONDS", 1)
    before = set(psutil.Process().children())
    with pytest.raises(ToolError, match="METEOR stopped"):
        train_tiny(tmp_path / "run", {"training.select_by": ["METEOR"]})
    with pytest.raises(ToolError, match="METEOR stopped"):  # more than a pipe holds
        minimtvc.score({"a": "x"}, {"a": ["word " * 1000] * 100}, metrics=["METEOR"])
    assert Run(tmp_path / "run/last.npz").step == 4 and set(psutil.Process().children()) <= before


@pytest.mark.slow
@pytest.mark.skipif(java.meteor_problem() is not None, reason="METEOR needs Java")
def test_the_real_java_ends_when_its_trainer_is_killed(run, tmp_path):
    process = start(*training(run, tmp_path, 10_000, "--set", "training.select_by=[METEOR]"))
    wait_for((tmp_path / "best.npz").exists)
    (java,) = psutil.Process(process.pid).children()
    process.kill()
    finish(process)
    wait_for(lambda: not is_alive(java), seconds=30)


@pytest.mark.slow
def test_a_stopped_extraction_shows_no_half_file_and_goes_on(tmp_path):
    (videos := tmp_path / "videos").mkdir()
    for number in range(60):
        film(videos / f"{number}.mp4", range(0, 400 + 100 * (number % 7), 100))
    out, parts = tmp_path / "features.h5", tmp_path / "features.h5.parts"

    def extract(out=out):
        return start("extract", videos, "--out", out, before=STAND_IN_BACKBONE)

    for round, number in enumerate([signal.SIGKILL, signal.SIGINT, signal.SIGTERM] * 2, start=1):
        process = extract()
        wait_for(lambda: len(list(parts.glob("*.npy"))) >= 7 * round)  # noqa: B023
        process.send_signal(number)
        status, err = finish(process)
        assert status and not out.exists()
        assert number == signal.SIGKILL or "To go on: minimtvc extract" in err
    process = extract()
    wait_for(lambda: (parts / ".whole.h5").exists() or out.exists())
    process.kill()
    finish(process)
    assert not out.exists() or len(Features.open(out).clips) == 60
    assert finish(extract())[0] == finish(extract(tmp_path / "unbroken.h5"))[0] == 0
    assert Features.open(out).digest() == Features.open(tmp_path / "unbroken.h5").digest()


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_a_stopped_preparation_leaves_no_folder_and_can_be_repeated(tmp_path, number):
    (source := tmp_path / "source").mkdir()
    for clip in range(100):
        np.save(
            source / f"clip{clip}.npy", np.random.default_rng(clip).random((40, 1500), "float32")
        )
    rows = "video\tcaption\n" + "".join(f"clip{clip}\ta dog runs\n" for clip in range(100))
    (source / "captions.tsv").write_text(rows, encoding="utf-8")
    arguments = ["prepare", "custom", source, "--out", tmp_path / "data"]
    process = start(*arguments)
    wait_for(lambda: any(tmp_path.glob(".unfinished-*/*/features.h5")))
    process.send_signal(number)
    status, err = finish(process)
    assert status and not (tmp_path / "data").exists()
    if number != signal.SIGKILL:
        assert "To go on: minimtvc prepare" in err and not any(tmp_path.glob(".unfinished-*"))
    assert finish(start(*arguments))[0] == 0
    assert Dataset.open(tmp_path / "data").features.digest() == Features.open(source).digest()


def test_an_interrupt_that_lands_while_an_object_is_freed_is_not_lost(tmp_path):
    unlucky = """
import minimtvc, signal, time
class Unlucky:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)
def prepare(*_, **__):
    Unlucky()
    for _ in range(500):
        time.sleep(0.01)
minimtvc.prepare = prepare
"""
    status, err = finish(start("prepare", "custom", "--out", tmp_path, before=unlucky))
    assert status and "To go on: minimtvc prepare" in err
