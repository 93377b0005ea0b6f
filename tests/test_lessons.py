import ast
import itertools
import re
import runpy
import subprocess
import sys
import zipfile
from pathlib import Path

import nbformat
import pytest
from planted_bugs import SOURCE

from minimtvc.course import exercises
from minimtvc.course.exercises.catalogue import EXERCISES
from minimtvc.course.notebook import FAILS, HOLDS

ROOT = Path(__file__).parents[1]
LESSONS = {path.name[:2]: path for path in sorted((ROOT / "lessons").glob("*.ipynb"))}
PAGES = [
    ROOT / "README.md",
    *(p for d in ("docs", "lessons", "data") for p in ROOT.glob(f"{d}/*.md")),
]


@pytest.fixture(scope="module")
def book():
    return runpy.run_path(ROOT / "tools" / "book.py")


def read(number):
    return nbformat.read(LESSONS[number], as_version=4)


def functions(code):
    return [ast.dump(node) for node in ast.parse(code).body if isinstance(node, ast.FunctionDef)]


@pytest.mark.parametrize("number", LESSONS)
def test_a_lesson_is_stored_bare_and_holds_todays_starters(number):
    cells = read(number).cells
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in cells)
    assert "**Goals.**" in cells[0].source and "**Time.**" in cells[0].source
    code = [cell.source for cell in cells if cell.cell_type == "code"]
    set_here = {
        m[1]: text for text in code if (m := re.search(r'exercises\.check\("(.*)"\)', text))
    }
    assert set_here or number > "12"
    assert any("**Predict.**" in cell.source for cell in cells)
    for name, text in set_here.items():
        assert functions(text) == functions(exercises.starter(name)), name


@pytest.mark.parametrize("number", LESSONS)
def test_no_claim_can_be_read_below_a_prediction(number):
    is_asked = False
    for cell in read(number).cells:
        if cell.cell_type == "markdown":
            is_asked = "**Predict.**" in cell.source
        elif is_asked and "claim(" in cell.source:
            assert cell.metadata.get("cellView") == "form" and cell.source.startswith("# @title")
            assert cell.metadata.jupyter.source_hidden


def test_each_lesson_has_a_figure_and_two_questions_and_each_assignment_rests_on_homework():
    syllabus, questions, plan = (
        (ROOT / "lessons" / f"{name}.md").read_text("utf-8")
        for name in ("README", "questions", "instructors")
    )
    assert re.findall(r"figures/(\d+)", syllabus) == list(LESSONS)
    assert [part.count("\n- **") for part in questions.split("\n## ")[1:]] == [2] * len(LESSONS)
    commands = plan.split("minimtvc exercise grade")[1:]
    for command, row in zip(commands, re.findall(r"(?m)^\| \d\. .*", plan), strict=True):
        points = {name: int(n) for name, n in re.findall(r"--exercise ([\w-]+)=(\d+)", command)}
        assert all(f"{name} {n}" in row.replace("*", "") for name, n in points.items())
        homework = [n for name, n in points.items() if EXERCISES[name].kind == "homework"]
        assert sum(points.values()) == 100 and sum(homework) >= 60


def test_every_exercise_has_its_place_in_a_lesson():
    text = "".join(cell.source for number in LESSONS for cell in read(number).cells)
    assert [name for name in exercises.names() if not re.search(f'["`]{name}["`]', text)] == []


def test_a_lesson_with_its_answer_filled_in_can_be_handed_in(tmp_path):
    notebook = read("03")
    notebook.cells.append(nbformat.v4.new_code_cell(SOURCE))
    nbformat.write(notebook, tmp_path / "mine.ipynb")
    assert exercises.check("rnn-through-time", tmp_path / "mine.ipynb").ok
    assert "is not written yet" in exercises.check("rnn-through-time", LESSONS["03"]).feedback


def test_the_command_copies_the_course_and_spares_a_students_work(cli, tmp_path):
    (tmp_path / LESSONS["01"].name).write_text("my work")
    status, _, err = cli("lessons", tmp_path)
    assert status == 0 and LESSONS["01"].name in err
    assert (tmp_path / LESSONS["01"].name).read_text() == "my work"
    assert len(list(tmp_path.glob("*.ipynb"))) == len(LESSONS) and (tmp_path / "README.md").exists()


def links_of(page):
    text = page.read_text(encoding="utf-8")
    return [link.partition("#")[0] for link in re.findall(r"\]\((?!http)([\w./#-]+)\)", text)]


def broken_links(folder):
    """Those too that lead out of the folder, since JupyterLab serves nothing there."""
    pages = [*folder.rglob("*.md"), *folder.glob("*.ipynb")]
    ends = [(page.parent / link).resolve() for page in pages for link in links_of(page)]
    return [end for end in ends if not (end.exists() and end.is_relative_to(folder.resolve()))]


def test_every_link_works_in_a_copy_and_each_lesson_leads_to_its_neighbours(cli, tmp_path):
    assert cli("lessons", tmp_path)[0] == 0 and broken_links(tmp_path) == []
    for one, following in itertools.pairwise(LESSONS.values()):
        assert following.name in links_of(one) and one.name in links_of(following)


def test_the_book_has_pictures_and_maths_and_needs_no_network(book, tmp_path):
    assert book["build"](tmp_path, ["03"]) == {}
    page = (tmp_path / f"{LESSONS['03'].stem}.html").read_text(encoding="utf-8")
    assert all(mark in page for mark in ("<math", "<picture", "data:image/png", HOLDS))
    assert "<script" not in page and not re.search(r'(src|href)="http', page)
    assert f'href="{LESSONS["03"].stem}.html"' in (tmp_path / "index.html").read_text(
        encoding="utf-8"
    )


def test_a_false_claim_fails_the_book(book):
    cell = nbformat.v4.new_code_cell(
        "from minimtvc.course.notebook import claim\nclaim('odd', 2 % 2)"
    )
    assert book["execute"](nbformat.v4.new_notebook(cells=[cell])) == [f"{FAILS} odd"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_named_tests_exist(page):
    text = page.read_text(encoding="utf-8")
    assert [link for link in links_of(page) if not (page.parent / link).exists()] == []
    for file, name in re.findall(r"`([\w/]+\.py)::(\w+(?:\.\w+)?)`", text):
        folder = ROOT / ("tests" if file.startswith("test_") else "minimtvc")
        source = (folder / file).read_text(encoding="utf-8")
        assert all(re.search(rf"(def|class) {part}\b", source) for part in name.split(".")), name


@pytest.mark.slow
def test_a_wheel_carries_the_lessons_and_presets(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
    )
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path)
    subprocess.run([sys.executable, "-m", "minimtvc", "lessons", "mine"], cwd=tmp_path, check=True)
    assert len(list(tmp_path.glob("mine/*.ipynb"))) == len(LESSONS)
    assert broken_links(tmp_path / "mine") == []
    assert (tmp_path / "minimtvc" / "runs" / "presets" / "shapes.toml").exists()


@pytest.fixture
def offline(monkeypatch, tmp_path):
    """With no starter clips. The book runs every lesson with them."""
    monkeypatch.setenv("MINIMTVC_STARTER", str(tmp_path / "nothing"))


@pytest.mark.slow
@pytest.mark.parametrize("number", ["09", "10", "16"])
def test_a_lesson_runs_without_the_starter_clips_and_says_what_to_download(book, number, offline):
    assert book["execute"](notebook := read(number)) == []
    assert "prepare starter --download" in str([cell.get("outputs") for cell in notebook.cells])


@pytest.mark.slow
@pytest.mark.parametrize("number", ["01", "07", "12"])
def test_one_changed_line_puts_a_lesson_on_other_data(book, real_data, number, offline):
    notebook = read(number)
    folders = tuple(str(real_data / f"{name}-subset") for name in ("msvd", "ucf101", "snli"))
    setup = notebook.cells[1]
    setup.source = setup.source.replace("DATASET = None", f"DATASET = {folders[0]!r}")
    setup.source = setup.source.replace("FOLDERS = None", f"FOLDERS = {folders!r}")
    assert "msvd-subset" in setup.source
    # The claims are about the shapes world, so some may fail here. No cell may.
    print(*book["execute"](notebook), sep="\n")
    assert HOLDS in str([cell.get("outputs") for cell in notebook.cells])


@pytest.mark.slow
def test_the_capstone_runs_on_real_data_in_few_steps(book, real_data):
    notebook = read("13")
    folders = [str(real_data / name) for name in ("msvd-clip", "snli-subset")]
    video = str(min(real_data.glob("clips/*.avi")))
    settings = (
        f"MSVD, SNLI = map(Path, {folders!r})\nVIDEO, STEPS, THREE_TASKS = {video!r}, 20, True"
    )
    notebook.cells.insert(2, nbformat.v4.new_code_cell(settings))
    book["execute"](notebook)
    shown = str([cell.get("outputs") for cell in notebook.cells])
    assert "reference:" in shown and "pretrained {" in shown
