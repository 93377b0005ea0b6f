"""A user's own parts, from the command line, from an experiment and from an exercise's answer."""

import inspect
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import practice_answers
import pytest
from helpers import TINY_SETTINGS, stored_arrays

import minimtvc
from minimtvc import InputError
from minimtvc.course import exercises
from minimtvc.data import Dataset
from minimtvc.layers import Init, Outer, RNNCell, Shares, StepGradients
from minimtvc.layers.shares import sum_shares
from minimtvc.part_options import load_parts
from minimtvc.runs.config import PRESETS, load_config
from minimtvc.runs.loop import IS_CANCELLED

EXAMPLES = Path(__file__).parents[1] / "examples"
FIXTURES = Path(__file__).with_name("fixtures")
SOURCES = {
    "cell": "new_cell.py:MinimalGatedUnit",
    "attention": "new_layers.py:DotAttention",
    "encoder": "new_layers.py:MeanPooling",
    "loss": "new_training.py:ConfidencePenalty",
    "optimiser": "new_training.py:RMSProp",
    "schedule": "new_training.py:warm_up",
    "task": "new_task.py:arrow_of_time",
}
OPTIONS = [word for kind, source in SOURCES.items() for word in ("--part", f"{kind}={source}")]
SETTINGS = [word for pair in TINY_SETTINGS.items() for word in ("--set", "{}={}".format(*pair))]
ARROW = load_parts([("task", str(EXAMPLES / SOURCES["task"]))])[0][1].make


def test_the_printed_flags_work_when_pasted_in_another_folder(cli, folders, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLES, tmp_path / "my parts"))
    data, run = [f"--{task}={folder}" for task, folder in folders.items()], tmp_path / "run"
    calls = iter(range(10**6))
    token = IS_CANCELLED.set(lambda: next(calls) == 9)
    settings = [*SETTINGS, "--set", "mixing.arrow=2", "--set", "training.label_smoothing=0.1"]
    _, _, said = cli("train", "shapes", "--out", run, "--steps", 8, *data, *settings, *OPTIONS)
    IS_CANCELLED.reset(token)
    assert "check passed for the cell MinimalGatedUnit" in said and "the task arrow" in said
    assert "training.label_smoothing is 0, not 0.1" in said

    monkeypatch.chdir(tmp_path)
    resume = shlex.split(said.partition("To go on: minimtvc")[2].splitlines()[0])
    assert cli(*resume)[0] == 0 and minimtvc.Run(run).config.training.label_smoothing == 0
    assert "arrow loss" in minimtvc.Run(run).log()[-1]["validation"]
    for command in (
        ["caption", run, "--features", folders["captioning"]],
        ["entail", run, "--premise", "a red square"],
        ["evaluate", run, "--data", folders["captioning"]],
        ["report", run, "--out", "report.html"],
        ["train", run / "config.toml", "--out", run, "--resume", "--steps", 9],
    ):
        status, _, refusal = cli(*command)
        assert status == 1 and "never imports code" in refusal
        assert cli(*command, *shlex.split(refusal.splitlines()[-1]))[0] == 0


def test_each_run_of_a_report_takes_its_own_parts(cli, train_tiny, run, tmp_path):
    other = train_tiny(tmp_path / "rnn", cell=RNNCell)
    assert cli("report", run, other, "--out", tmp_path / "a.html", "--part", "cell=rnn")[0] == 0


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("new_cell.py:MinimalGatedUnit", "write KIND=FILE:NAME"),
        ("cel=new_cell.py:MinimalGatedUnit", "The kinds are cell"),
        ("cell=new_cell.py", "Name its part"),
        ("cell=new_cell.py:GRU", "It defines: MinimalGatedUnit"),
        ("cell=none.py:GRU", "there is no file"),
        ("cell=gru", "there is no file .*gru.py"),
        ("cell=new_layers.py:DotAttention", "Give it as the attention"),
        ("optimizer=new_layers.py:MeanPooling", "subclass of Optimizer"),
        ("cell=new_cell.py:MinimalGatedUnit", "weights do not fit"),
    ],
)
def test_a_wrong_option_is_named(cli, run, option, message, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    status, _, said = cli("entail", run, "--premise", "a red square", "--part", option)
    assert status == 1 and re.search(message, said)


def test_gradcheck_takes_a_part(cli, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    status, out, _ = cli("gradcheck", "--part", f"encoder={SOURCES['encoder']}")
    assert status == 0 and out.count(" right ") == 9


def test_a_row_of_an_experiment_takes_every_kind(folders, tmp_path):
    shutil.copytree(EXAMPLES, tmp_path / "parts")
    rows = "".join(f'{kind} = "parts/{source}"\n' for kind, source in SOURCES.items())
    file = tmp_path / "mine.toml"
    file.write_text(
        f'metrics = ["BLEU-4"]\n[[rows]]\nname = "a"\npreset = "shapes"\nseeds = 1\n{rows}'
    )
    options = {"overrides": TINY_SETTINGS | {"training.steps": 2}, "device": "cpu", **folders}
    assert "1 of 1" in str(
        minimtvc.reproduce(file, tmp_path / "out", dry_run=True, **options).table
    )
    assert not minimtvc.reproduce(file, tmp_path / "out", **options).failed
    (run,) = (tmp_path / "out/runs").iterdir()
    assert len(minimtvc.Run(run).parts) == len(SOURCES)


def losses(run):
    return [line["loss"] for line in run.log() if "task" in line]


def test_answers_for_adam_the_loss_and_the_search_run_the_real_model(
    train_tiny, run, folders, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    names = {"optimizer": "adam", "loss": "cross-entropy", "search": "beam-search"}
    for name in [*names.values(), "lstm-step", "attention"]:
        exercises.start(name).write_text(inspect.getsource(practice_answers))
    parts = {kind: exercises.as_part(name) for kind, name in names.items()}
    theirs = train_tiny(tmp_path / "run", **parts)
    assert losses(theirs) == pytest.approx(losses(run), rel=1e-4)
    assert theirs.search() is parts["search"]
    expected = minimtvc.caption(run, folders["captioning"], beam=3)
    assert minimtvc.caption(theirs, folders["captioning"], beam=3) == expected
    in_ours = minimtvc.Run(
        run, **dict(load_parts([("cell", "lstm-step"), ("attention", "attention")]))
    )
    assert minimtvc.caption(in_ours, folders["captioning"], beam=3) == expected


def test_a_stored_run_with_answers_and_a_loss_captions_and_resumes(tmp_path):
    folder = shutil.copytree(FIXTURES / "format-2-parts", tmp_path / "run")
    expected = json.loads((folder / "expected.json").read_bytes())
    names = {"cell": "lstm-step", "attention": "attention"}
    parts = {kind: exercises.as_part(name, vars(practice_answers)) for kind, name in names.items()}
    data = FIXTURES / "format-2-run/data"
    with pytest.raises(InputError, match=r"--part cell=FILE.py:OwnLstmStep"):
        minimtvc.caption(folder, data)
    assert minimtvc.caption(minimtvc.Run(folder, **parts), data) == expected["captions"]
    parts |= dict(load_parts([("loss", str(EXAMPLES / SOURCES["loss"]))]))
    run = minimtvc.train(
        folder / "config.toml", folder, captioning=data, steps=63, resume=True, **parts
    )
    assert losses(run)[-3:] == pytest.approx(expected["next_losses"], 1e-4)


class Twice(RNNCell):
    """h = tanh(z + W h + W h^2), with its two shares joined by `join`."""

    def step(self, z_x, previous):
        (h,), W = previous, self.W_h.value
        return (new := np.tanh(z_x + h @ W.T + h**2 @ W.T),), (h, new)

    def step_backward(self, d_state, cache):
        h, new = cache
        d_z = d_state[0] * (1 - new**2)
        shares = type(self).join(self.W_h, Outer(d_z, h), Outer(d_z, h**2))
        return StepGradients(d_z, ((d_z @ self.W_h.value) * (1 + 2 * h),), shares)


def in_place(W, first, second):
    shares = Shares((W, first))
    shares |= {W: second}
    return shares


def updated(W, first, second):
    shares = Shares({W: first})
    shares.update({W: second})
    return shares


@pytest.mark.parametrize(
    "join",
    [
        in_place,
        updated,
        lambda W, a, b: {W: a} | Shares((W, b)),
        lambda W, a, b: Shares((W, a)).copy() | {W: b},
        lambda W, a, b: {W: a + b},
        lambda W, a, b: {W: a.d_y.T @ a.x + b},
    ],
)
def test_no_way_of_joining_shares_loses_one(join):
    W, first, second = Init()(2, 2), Outer(*np.ones((2, 3, 2))), Outer(*np.ones((2, 1, 2)))
    assert sum_shares([join(W, first, second)[W]]).tolist() == [[4, 4], [4, 4]]


def test_a_dict_that_drops_a_share_is_refused_with_its_cause(train_tiny, tmp_path):
    lossy = type("Lossy", (Twice,), {"join": lambda W, a, b: dict([(W, a), (W, b)])})  # noqa: C406
    with pytest.raises(
        InputError, match=r"(?s)cell Lossy is wrong.*cell.W_h +wrong.*uses one twice"
    ):
        train_tiny(tmp_path / "a", cell=lossy)
    assert not (tmp_path / "a").exists()
    train_tiny(tmp_path / "b", cell=type("Sound", (Twice,), {"join": in_place}), steps=1)
    train_tiny(tmp_path / "c", cell=type("Meant", (lossy,), {"check_gradient": False}), steps=1)


def test_an_extra_task_is_handed_no_held_out_clip(train_tiny, world, tmp_path):
    def build(model, datasets):
        seen.update(datasets, validation=datasets.validation["captioning"])
        return ARROW(model, datasets)

    seen, bare = {}, Dataset("every clip", features=world.captioning.features)
    train_tiny(tmp_path, steps=1, prediction=bare, extra_tasks={"arrow": build})
    for task in ("captioning", "prediction"):
        assert seen[task].features.clips == list(world.captioning.table("train"))
        with pytest.raises(InputError, match="cannot be read"):
            seen[task].features.frames("test0000")
    assert list(seen["captioning"].tables) == list(seen["entailment"].tables) == ["train"]
    assert seen["validation"].features.clips == list(world.captioning.table("val"))


@pytest.mark.parametrize("preset", PRESETS)
def test_the_recipe_for_a_task_works_on_every_preset(preset, run, folders, tmp_path):
    blocks, origin = load_config(preset).blocks, load_config(preset).start_from and run
    settings = {"model.embedding_size": 6, "model.hidden_size": 5, "mixing.arrow": 2}
    settings |= {"training.select_by": ["loss"], "training.log_scores": False}
    settings |= {f"mixing.{task}": 1 for task in blocks}
    settings |= {"mixing.sentences": 0}  # that task needs CLIP
    data = {task: folders[task] for task in blocks if task in folders}
    options = {"overrides": settings, "extra_tasks": {"arrow": ARROW}, "progress": False}
    run = minimtvc.train(preset, tmp_path, steps=2, start_from=origin, **options, **data)
    assert sum(line.get("task") == "arrow" for line in run.log()) == 4
    assert "weights/arrow_output.W" in stored_arrays(run.checkpoint)
