"""Run folders: what is in them, resuming, and choosing the best checkpoint."""

import json
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock
from helpers import stored_arrays, timeless

import minimtvc
from minimtvc import InputError, Run
from minimtvc.runs import loop
from minimtvc.training import Trainer

FORMAT_1_RUN = Path(__file__).parent / "fixtures" / "format-1-run"


def assert_same_run(a, b):
    for name in ("best.npz", "last.npz"):
        assert stored_arrays(a.folder / name) == stored_arrays(b.folder / name)
    assert timeless(a.log()) == timeless(b.log()) and a.step == b.step


def script_validation(monkeypatch, losses):
    """Make validation return these losses, one after another."""
    losses = iter(losses)
    monkeypatch.setattr(loop, "validate", lambda *_: {"loss": next(losses)})


def test_the_log_has_a_line_for_each_update_and_validation(run):
    log = run.log()
    assert "".join(line.get("task", "V")[0] for line in log) == "ppeccppeccV" * 2
    assert {"task", "loss", "grad_norm", "seconds"} <= set(log[0])
    assert log[-1]["selected_by"] == ["loss"] and log[-1]["validation"]["loss"] > 0


def test_config_toml_repeats_the_run_and_another_seed_does_not(run, tmp_path):
    config = run.folder / "config.toml"
    assert_same_run(run, minimtvc.train(config, tmp_path / "same", device="cpu"))
    other = minimtvc.train(config, tmp_path / "other", seed=1, device="cpu")
    assert stored_arrays(other.checkpoint) != stored_arrays(run.checkpoint)


@pytest.mark.parametrize("stop", [1, 4, 5, 6, 8])
def test_a_resumed_run_equals_an_unbroken_one(run, train_tiny, tmp_path, stop):
    train_tiny(tmp_path, steps=stop)
    assert_same_run(run, train_tiny(tmp_path, resume=True))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, None])
def test_an_interrupt_or_a_crash_within_a_block_loses_nothing(
    run, train_tiny, tmp_path, monkeypatch, number
):
    update, count = Trainer.update, iter(range(99))

    def interrupted(self):
        if next(count) == 15:
            if number is None:
                raise KeyboardInterrupt  # past the handler, so nothing gets saved
            signal.raise_signal(number)
        return update(self)

    monkeypatch.setattr(Trainer, "update", interrupted)
    with pytest.raises(KeyboardInterrupt, match="--resume" if number else None):
        train_tiny(tmp_path)
    assert Run(tmp_path / "last.npz").step == (6 if number else 4)
    assert_same_run(run, train_tiny(tmp_path, resume=True))


def test_the_extra_validation_at_the_end_leaves_no_trace_in_a_longer_run(
    train_tiny, tmp_path, monkeypatch
):
    script_validation(monkeypatch, [2, 1, 3])
    assert train_tiny(tmp_path, steps=5).step == 5
    assert train_tiny(tmp_path, steps=8, resume=True).step == 4


def test_training_stops_early_and_keeps_the_best(train_tiny, tmp_path, monkeypatch):
    script_validation(monkeypatch, [3, 4, 2, 2, 5, 0])
    run = train_tiny(tmp_path, {"training.patience": 2}, steps=100)
    assert (run.step, Run(tmp_path / "last.npz").step) == (12, 20)


def test_by_default_validation_comes_twice_an_epoch(folders, tmp_path):
    sizes = {"model.hidden_size": 4, "model.embedding_size": 4, "training.batch_size": 9}
    settings = sizes | {"training.epochs": 2, "training.select_by": ["BLEU-4", "ROUGE-L"]}
    run = minimtvc.train(
        "msvd-baseline", tmp_path, captioning=folders["captioning"], overrides=settings
    )
    validations = [line for line in run.log() if "validation" in line]
    assert [line["step"] for line in validations] == [4, 8, 12, 16]
    merits = [line["validation"]["BLEU-4"] + line["validation"]["ROUGE-L"] for line in validations]
    assert run.step == validations[np.argmax(merits)]["step"]


def test_entailment_can_be_the_primary_task(train_tiny, folders, tmp_path):
    run = train_tiny(tmp_path, {"primary": "entailment", "mixing.prediction": 0}, steps=2)
    assert "".join(line.get("task", "V")[0] for line in run.log()) == "ccecceV"
    assert minimtvc.evaluate(run, folders["entailment"], metrics=["ROUGE-L"])["ROUGE-L"] >= 0


@pytest.mark.parametrize(
    ("asked", "used"), [(["METEOR", "CIDEr-D"], ("CIDEr-D",)), (["METEOR"], ("loss",))]
)
def test_without_java_the_run_records_what_chose(
    train_tiny, tmp_path, no_java, caplog, asked, used
):
    run = train_tiny(tmp_path / "run", {"training.select_by": asked}, steps=2)
    assert run.config.training.select_by == tuple(run.log()[-1]["selected_by"]) == used
    assert caplog.text.count("METEOR is left out") == 1 and "install Java" in caplog.text
    assert train_tiny(run, {"training.select_by": asked}, steps=4, resume=True).step


def test_a_moved_run_captions_without_its_data(run, folders, world, tmp_path):
    shutil.copy(run.checkpoint, tmp_path)
    frames = {"clip": world.captioning.features.frames("test0000")}
    expected = minimtvc.caption(run, folders["captioning"], clips="test0000")["test0000"]
    assert minimtvc.caption(tmp_path, frames) == {"clip": expected}


def test_decoding_loads_only_its_task_and_makes_no_gradients(run):
    parameters = run.model("entailment").parameters()
    assert not any("frame" in name or "video" in name for name in parameters)
    assert not any("grad" in vars(parameter) for parameter in parameters.values())


def test_a_run_is_never_overwritten_or_written_twice_at_once(train_tiny, tmp_path):
    before = stored_arrays(train_tiny(tmp_path).checkpoint)
    with pytest.raises(InputError, match="already holds a run"):
        train_tiny(tmp_path)
    with FileLock(tmp_path / ".lock"), pytest.raises(InputError, match="Another training"):
        train_tiny(tmp_path, resume=True)
    with pytest.raises(InputError, match="already done 8 steps"):
        train_tiny(tmp_path, steps=2, resume=True)
    assert stored_arrays(tmp_path / "best.npz") == before


def test_resuming_allows_moved_data_but_no_other_data_or_settings(train_tiny, folders, tmp_path):
    moved = shutil.copytree(folders["captioning"], tmp_path / "moved")
    train_tiny(tmp_path / "run", steps=2)
    train_tiny(tmp_path / "run", steps=4, resume=True, captioning=moved, entailment=None)
    with pytest.raises(InputError, match=r"training\.dropout was 0\.3 and is now 0\.1"):
        train_tiny(tmp_path / "run", {"training.dropout": 0.1}, resume=True)
    with (moved / "train.tsv").open("a") as table:
        table.write("train0000\ta red square\n")
    with pytest.raises(InputError, match="captioning data"):
        train_tiny(tmp_path / "run", resume=True, captioning=moved)


def test_a_failed_save_leaves_the_old_checkpoint_whole(train_tiny, tmp_path, monkeypatch):
    before = stored_arrays(train_tiny(tmp_path, steps=4).folder / "last.npz")

    def full_disk(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        train_tiny(tmp_path, resume=True)
    assert stored_arrays(tmp_path / "last.npz") == before


def test_damaged_and_newer_checkpoints_are_named(run, tmp_path):
    (tmp_path / "best.npz").write_bytes(run.checkpoint.read_bytes()[:5000])
    with pytest.raises(InputError, match=r"best\.npz is damaged"):
        Run(tmp_path)
    header = np.frombuffer(json.dumps({"format_version": 99}).encode(), np.uint8)
    np.savez(tmp_path / "best.npz", header=header)
    with pytest.raises(InputError, match="format version 99"):
        Run(tmp_path)


@pytest.mark.parametrize("name", ["format-1-long-clips", "format-2-run"])
@pytest.mark.parametrize("by_preset", [False, True])
def test_a_stored_run_does_what_the_release_that_made_it_did(name, by_preset, tmp_path):
    """Their clips are long, offset and padded, and their words have vowel signs."""
    folder = shutil.copytree(FORMAT_1_RUN.with_name(name), tmp_path / "run")
    expected = json.loads((folder / "expected.json").read_bytes())
    assert minimtvc.caption(folder, folder / "data") == expected["captions"]
    sizes = {"model.embedding_size": 4, "model.hidden_size": 4, "model.init_range": 0.3}
    config = "small-attention" if by_preset else folder / "config.toml"
    for steps in (202, 205):  # the second time, it reads what this release wrote
        options = {"captioning": folder / "data", "steps": steps, "overrides": sizes}
        log = minimtvc.train(config, folder, resume=True, **options).log()
    assert [line["loss"] for line in log[-6:-1]] == pytest.approx(expected["next_losses"], 1e-4)
    assert log[-1]["validation"] == pytest.approx(expected["next_validation"], 1e-4)


def test_a_stored_run_of_format_1_captions_and_resumes(tmp_path):
    """The fixtures are never made again: they stand for the runs that users have kept."""
    folder = shutil.copytree(FORMAT_1_RUN, tmp_path / "run")
    data = folder / "data"
    assert minimtvc.caption(folder, data / "captioning") == {
        "rise": "it goes up",
        "fall": "it goes down",
    }
    assert list(minimtvc.entail(folder, "it goes up").values()) == ["it moves"]
    run = minimtvc.train(folder / "config.toml", folder, steps=62, resume=True)
    assert run.log()[-1]["step"] == 62 and run.log()[-1]["validation"]["loss"] < 0.1
