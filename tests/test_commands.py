import json

import numpy as np
import pytest

import minimtvc


def test_train_caption_score_and_evaluate_agree(cli, run, folders, tmp_path, no_java):
    out, data = tmp_path / "my run", folders["captioning"]
    options = ["--out", out, "--steps", 16, "--seed", 2, "--set", "model.hidden_size=7"]
    status, _, progress = cli("train", run.folder / "config.toml", *options)
    config = minimtvc.Run(out).config
    assert (status, config.seed, config.model.hidden_size) == (0, 2, 7) and "16/16" in progress

    _, captions, _ = cli("caption", out, run.folder, "--features", data, "--split", "test")
    assert [line.split("\t")[0] for line in captions.splitlines()] == [
        f"test000{k}" for k in range(4)
    ]
    (tmp_path / "captions.tsv").write_text(captions)
    _, scored, _ = cli("score", tmp_path / "captions.tsv", data / "test.tsv", "--json")
    _, evaluated, _ = cli("evaluate", out, run.folder, "--data", data, "--json")
    assert json.loads(scored) == json.loads(evaluated) and json.loads(scored)["ROUGE-L"] > 0


def test_caption_reads_a_folder_of_npy_files(cli, run, world, tmp_path):
    frames = world.captioning.features.frames("test0000")
    np.save(tmp_path / "-clip.avi.npy", frames.astype(float))
    expected = minimtvc.caption(run, {"-clip": frames})["-clip"]
    assert cli("caption", run.folder, "--features", tmp_path)[1] == f"-clip\t{expected}\n"


def test_entail_prints_a_row_for_each_premise(cli, run, tmp_path):
    (tmp_path / "premises.txt").write_bytes(
        b"\xef\xbb\xbfA red cross.\r\n\r\nRed zebras\r\nA red cross."
    )
    rows = cli("entail", run.folder, "--premises", tmp_path / "premises.txt")[1].splitlines()
    assert [row.split("\t")[0] for row in rows] == ["A red cross.", "Red zebras", "A red cross."]
    assert cli("entail", run.folder, "--premise", "A red\tcross.")[1].splitlines() == rows[:1]


def test_an_ensemble_with_different_vocabularies_is_refused(
    cli, run, train_tiny, folders, tmp_path
):
    train_tiny(tmp_path, {"mixing.entailment": 0}, steps=1)
    status, _, err = cli("caption", run.folder, tmp_path, "--features", folders["captioning"])
    assert status == 1 and f"{run} and {tmp_path} have different vocabularies" in err
    assert "not trained for entailment" in cli("entail", tmp_path, "--premise", "a cross")[2]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train small --out new", "The presets are"),
        ("train small-attention --out new --set dropout", "KEY=VALUE"),
        ("train small-attention --out new --steps 0", "training.steps"),
        ("train small-attention --out new --captioning nowhere", "no dataset folder at"),
        ("caption nowhere --features DATA", "There is no nowhere"),
        ("caption RUN --features nowhere", "nowhere does not exist"),
        ("caption RUN --features DATA --beam 0", "beam width"),
        ("caption RUN --features DATA --beam 2 --temperature 1", "not both"),
        ("entail RUN", "--premise"),
        ("entail RUN --premise ...", "no words"),
        ("evaluate RUN --data DATA --split dev", "Unknown split 'dev'"),
        ("score nowhere nowhere", "Cannot read nowhere"),
        ("demo --steps 0", "training.steps"),
    ],
)
def test_a_mistake_gets_a_message(cli, run, folders, tmp_path, monkeypatch, command, message):
    monkeypatch.chdir(tmp_path)
    names = {"RUN": run.folder, "DATA": folders["captioning"]}
    status, out, err = cli(*(names.get(word, word) for word in command.split()))
    assert (status, out) == (1, "") and message in err and not list(tmp_path.iterdir())


def test_doctor_says_what_is_missing(cli, no_java):
    status, out, _ = cli("doctor")
    assert status == 0 and "Device" in out and "install Java" in out and "Extra lessons" in out
