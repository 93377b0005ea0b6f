"""The course as a student sees it: in a real JupyterLab, and in the book, in Chromium."""

import os
import re
import runpy
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import unquote

import nbformat
import numpy as np
import pytest

from minimtvc.course.lessons import copy_lessons, lab_command
from minimtvc.course.stepper import Stepper
from minimtvc.layers import LSTM, Init

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """Opens a file of a copied course, in a JupyterLab that this test starts."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    folder = tmp_path_factory.mktemp("course")
    copy_lessons(folder)
    stepper = Stepper.of_layer(LSTM(4, 4, Init(0, 0.8)), np.ones((7, 4)), np.ones((7, 4)))
    shown = nbformat.v4.new_output("display_data", {"text/html": stepper._repr_html_()})
    cells = [
        nbformat.v4.new_markdown_cell("# A section"),
        nbformat.v4.new_code_cell(outputs=[shown]),
    ]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), folder / "stepper.ipynb")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    options = [f"--port={port}", "--ip=127.0.0.1", "--no-browser", "--allow-root"]
    options += [
        "--IdentityProvider.token=test",
        "--LabApp.news_url=",
        "--LabApp.extension_manager=readonly",
    ]
    options += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    home = {
        f"JUPYTER{kind}_DIR": str(folder / ".home") for kind in ("_CONFIG", "_DATA", "_RUNTIME")
    }
    trust = [sys.executable, "-m", "jupyter", "trust", folder / "stepper.ipynb"]
    subprocess.run(trust, env=os.environ | home, check=True)
    server = subprocess.Popen([*lab_command(folder), *options], env=os.environ | home)
    try:
        while server.poll() is None and socket.socket().connect_ex(("127.0.0.1", port)):
            time.sleep(0.2)
        with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])

            def opened(name, width=1100):
                page = browser.new_page(viewport={"width": width, "height": 800})
                page.set_default_timeout(90_000)
                page.goto(f"http://127.0.0.1:{port}/lab/tree/{name}?reset&token=test")
                return page

            yield opened
    finally:
        server.terminate()
        server.wait()


@pytest.mark.slow
def test_the_stepper_keeps_its_arrow_keys_and_its_size_beside_the_file_browser(lab):
    page = lab("stepper.ipynb", width=600)
    slider, picture = page.locator(".stepper input"), page.locator(".stepper img:visible")
    slider.click(position={"x": 1, "y": 8})
    for key in ("ArrowRight", "ArrowRight", "ArrowLeft", "ArrowUp"):
        page.keyboard.press(key)
    assert slider.input_value() == "3" and "step 3" in picture.get_attribute("alt")
    assert page.locator(".jp-CodeCell.jp-mod-active").is_visible()
    assert page.locator("#filebrowser").is_visible() and picture.bounding_box()["width"] >= 390


@pytest.mark.slow
def test_a_link_to_a_section_lands_on_it(lab):
    page = lab("instructors.md")
    page.get_by_role("link", name="different for every student").click()
    page.wait_for_function(
        """[...document.querySelectorAll('h2')].some(h => h.textContent.startsWith('Homework')
        && h.offsetParent && h.getBoundingClientRect().top < 400)""",
        timeout=20_000,
    )


@pytest.mark.slow
def test_the_answer_to_a_prediction_is_out_of_sight(lab):
    page = lab("07-from-video-to-caption.ipynb")
    page.locator(".jp-Notebook").hover()
    while not page.get_by_text("to check your prediction").first.is_visible():
        page.mouse.wheel(0, 400)
    assert "the first loss is near" not in page.locator(".jp-Notebook").inner_text()


def test_in_the_book_links_land_on_their_sections_and_code_scrolls(tab, tmp_path):
    book = runpy.run_path(ROOT / "tools" / "book.py")
    book["build"](tmp_path, ["13"])  # the capstone is not run, so this is quick
    pages = {page: page.read_text("utf-8") for page in tmp_path.rglob("*.html")}
    links = [
        ((page.parent / name).resolve() if name else page, unquote(section))
        for page, text in pages.items()
        for name, section in re.findall(r'<a href="([\w./-]*)#([^"]+)"', text)
    ]
    assert len(links) > 20
    assert [link for link in links if f'id="{link[1]}"' not in pages[link[0]]] == []

    tab.set_viewport_size({"width": 390, "height": 800})
    tab.goto((tmp_path / "13-capstone.html").as_uri())
    reached = tab.evaluate(
        """[...document.querySelectorAll('.jp-InputArea-editor')].map(box => {
            box.scrollLeft = 1e4;
            const spans = [...box.querySelectorAll('span')];
            const ends = spans.map(span => span.getBoundingClientRect().right);
            return [box.scrollLeft, Math.max(...ends)];
        })"""
    )
    assert any(scrolled for scrolled, _ in reached) and max(end for _, end in reached) <= 390
