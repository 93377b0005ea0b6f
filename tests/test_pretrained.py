"""The run and the clips that come with the package."""

import functools
import subprocess
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import practice_answers
import pytest
from test_grading import LINEAR, notebook

import minimtvc
from minimtvc import InputError
from minimtvc.corpora import downloads, starter
from minimtvc.course import exercises
from minimtvc.data import Dataset
from minimtvc.data.sentence_clips import unit
from minimtvc.runs.run import SHIPPED

PROJECT = Path(__file__).parents[1]


def test_what_ships_is_small_and_names_no_folder():
    assert sum(file.stat().st_size for file in SHIPPED.iterdir()) < 8e6
    assert starter.FILE.stat().st_size < 3e6
    run = minimtvc.Run("pretrained")
    assert "/" not in run.config.model_dump_json() and str(run) == "pretrained"


def test_it_captions_the_starter_clips_with_a_students_layers_too():
    features = starter.starter_features()
    clips = features.clips[::40]
    said = minimtvc.caption("pretrained", features, clips=clips)
    assert len(set(said.values())) >= len(clips) - 2
    names = {"cell": "lstm-step", "attention": "attention"}
    parts = {kind: exercises.as_part(name, vars(practice_answers)) for kind, name in names.items()}
    assert minimtvc.caption(minimtvc.Run("pretrained", **parts), features, clips=clips) == said


def test_a_folder_of_that_name_goes_first(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pretrained").symlink_to(run.folder)
    assert minimtvc.Run("pretrained").vocabulary.words == run.vocabulary.words


@pytest.fixture(scope="module")
def starter_folder(real_data, tmp_path_factory):
    out = tmp_path_factory.mktemp("starter") / "starter"
    return minimtvc.prepare("starter", real_data.glob("captions/*.txt"), out).folder


def test_the_starter_clips_are_the_stored_ones(starter_folder, real_data):
    ours, stored = Dataset.open(starter_folder), Dataset.open(real_data / "msvd-clip")
    assert {s: set(t) for s, t in ours.tables.items()} == {
        s: set(t) for s, t in stored.tables.items()
    }
    for clip in stored.features.clips:
        cosines = (unit(ours.features.frames(clip)) * unit(stored.features.frames(clip))).sum(
            axis=1
        )
        assert cosines.min() > 0.9999


def test_it_knows_the_clips_that_it_was_trained_on(starter_folder):
    dataset = Dataset.open(starter_folder)
    swapped = Dataset("swapped", {"test": dataset.table("train")}, dataset.features)
    with pytest.raises(InputError, match="pretrained was trained on 330 of the 330"):
        minimtvc.evaluate("pretrained", swapped)


def test_a_download_is_checked_and_a_bad_one_leaves_nothing(real_data, tmp_path, monkeypatch):
    handler = functools.partial(SimpleHTTPRequestHandler, directory=real_data / "captions")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        here = f"http://127.0.0.1:{server.server_port}"
        good = {
            f"{here}/{a.rpartition('/')[2]}": s for a, s in downloads.DOWNLOADS["starter"].items()
        }
        first = next(iter(good))
        for bad, why in (
            ({first: "sha256:" + 64 * "0"}, "checksum is wrong"),
            ({f"{here}/no": None}, "HTTPError"),
        ):
            monkeypatch.setitem(downloads.DOWNLOADS, "starter", bad)
            with pytest.raises(InputError, match=why):
                minimtvc.prepare("starter", [], tmp_path / "out", download=True)
            assert not [path for path in tmp_path.rglob("*") if path.is_file()]
        monkeypatch.setitem(downloads.DOWNLOADS, "starter", good)
        assert (
            minimtvc.prepare("starter", [], tmp_path / "out", download=True).counts["test"] == 102
        )
        server.shutdown()
    with pytest.raises(InputError, match="330 of the 459"):
        files = [*real_data.glob("captions/*train_lc*"), *real_data.glob("captions/you*")]
        minimtvc.prepare("starter", files, tmp_path / "part")


@pytest.mark.slow
def test_among_colabs_packages_it_changes_none_and_works_with_no_torch(real_data, tmp_path):
    def run(program, *arguments):
        done = subprocess.run([program, *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    run(sys.executable, "-m", "venv", "colab")
    pip, command = (tmp_path / "colab/bin" / name for name in ("pip", "minimtvc"))
    run(
        pip,
        "install",
        "--no-compile",
        "-r",
        Path(__file__).with_name("fixtures") / "colab-pins.txt",
    )
    before = set(run(pip, "freeze").split("\n"))
    run(pip, "install", "--no-compile", PROJECT)
    assert before <= set((after := run(pip, "freeze")).split("\n")) and "torch" not in after

    video = real_data / "clips/J---aiyznGQ_0_6.avi"
    said = run(command, "caption", "pretrained", "--video", video, "--attention", "a.png")
    assert "cat" in said and (tmp_path / "a.png").exists()
    run(command, "prepare", "starter", *real_data.glob("captions/*.txt"), "--out", "starter")
    for preset in ("small-clip", "fine-tune"):
        run(command, "train", preset, "--captioning", "starter", "--steps", "3", "--out", preset)
    (tmp_path / "work.ipynb").write_text(notebook(f"%%time\n{LINEAR}"))
    assert "passed" in run(command, "exercise", "check", "linear", "work.ipynb")
