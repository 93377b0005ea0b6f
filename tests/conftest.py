import logging
import os
import shutil
import sys
from pathlib import Path

import cuda_on_cpu
import pytest
import strict_cupy
from helpers import TINY_SETTINGS

import minimtvc
from minimtvc import backend
from minimtvc.cli import main
from minimtvc.data.shapes import shapes_world


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("MINIMTVC_DATA")
    if not folder:
        pytest.skip("MINIMTVC_DATA does not name a folder of real data")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def world():
    return shapes_world(train_clips=12, held_out=4, unlabelled_clips=10, train_premises=10)


@pytest.fixture(scope="session")
def folders(world, tmp_path_factory):
    return world.save(tmp_path_factory.mktemp("world"))


@pytest.fixture(scope="session")
def train_tiny(folders):
    """Train a very small three-task model into a folder."""

    def train(out, overrides=None, **options):
        options = {**folders, "steps": 8, "device": "cpu", "progress": False, **options}
        settings = TINY_SETTINGS | (overrides or {})
        return minimtvc.train("shapes", out, overrides=settings, **options)

    return train


@pytest.fixture(scope="session")
def run(train_tiny, tmp_path_factory):
    return train_tiny(tmp_path_factory.mktemp("run"))


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run a command in this process. Returns (exit status, stdout, stderr)."""

    def invoke(*arguments):
        monkeypatch.setattr(logging.root, "handlers", [])
        with pytest.raises(SystemExit) as exit:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        status = exit.value.code
        return (1, out, err + status) if isinstance(status, str) else (status, out, err)

    return invoke


@pytest.fixture(params=["stand-in", pytest.param("real", marks=pytest.mark.gpu)])
def cupy(request, monkeypatch):
    if request.param == "stand-in":
        monkeypatch.setitem(sys.modules, "cupy", strict_cupy.module)
        monkeypatch.setattr("minimtvc.kernels.cublas._library", lambda: cuda_on_cpu.cublas)
    elif problem := backend.gpu_problem():
        pytest.skip(problem)
    return backend.choose_device("gpu")


@pytest.fixture
def no_java(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))


@pytest.fixture
def tab():
    """A page with no network. It fails the test on any script error or request beyond files."""
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if chromium is None:
        pytest.skip("needs Chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        options = ["--disable-gpu", "--disable-background-networking"]
        browser = playwright.chromium.launch(executable_path=chromium, args=options)
        page, problems = browser.new_context(offline=True).new_page(), []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda r: r.url.startswith("http") and problems.append(r.url))
        yield page
        browser.close()
    assert problems == []
