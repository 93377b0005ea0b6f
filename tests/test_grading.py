import csv
import importlib
import inspect
import json
import shutil
import sys
import textwrap
import time
from contextlib import suppress
from pathlib import Path

import nbformat
import practice_answers
import psutil
import pytest
from planted_bugs import SOURCE

from minimtvc.course import exercises
from minimtvc.course.grading import grade
from minimtvc.errors import InputError
from minimtvc.files import csv_text

LIBRARY_CALL = """
from minimtvc.decoding import perplexity as theirs
def perplexity(log_probabilities):
    return theirs(log_probabilities)
"""


def notebook(*cells):
    return nbformat.writes(
        nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    )


def hand_in(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return folder


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {row["student"]: row for row in csv.DictReader(file)}


def test_a_class_with_every_kind_of_mishap(cli, tmp_path):
    messy = notebook(
        "%matplotlib inline\n!pip list\nimport math, not_installed\nmath.e?\nt = %timeit -o 1",
        "from not_handed_in import *",
        "def linear_backward(:",
        exercises.starter("linear"),
        "while True: pass",
        "this is ( not python",
        SOURCE.replace("np.e **", "math.e **"),
        "math = 'my favourite subject'",
        "result = 1 / 0",
    )
    files = {
        "Zoë.py": SOURCE,
        "=1+1.py": SOURCE.replace("d_y.sum(0)}", "d_y.mean(0)}"),
        "007/upload/lesson.ipynb": messy,
        "007/.ipynb_checkpoints/linear.py": "",
        "007/linear.py": exercises.starter("linear"),
        "loops/linear.py": "while True: pass",
        "exits/linear.py": "import sys; sys.exit(0)",
        "crashes/linear.py": "import os; os.abort()",
        "asks/linear.py": "print('x' * 10**6); input()",
        "copies/perplexity.py": LIBRARY_CALL,
        "damaged/work.ipynb": messy[:300],
        "absent/notes.txt": "",
        "roster.xlsx": "",
    }
    honest = f"import numpy as np\n{inspect.getsource(practice_answers.perplexity)}"
    files |= {f"{name}/perplexity.py": honest for name in ("loops", "exits", "crashes", "asks")}
    options = ["--exercise", "linear=8", "--exercise", "perplexity=2", "--time-limit", 10]
    command = ["exercise", "grade", hand_in(tmp_path / "class", files), "--out", tmp_path / "out"]
    status, _, err = cli(*command, *options)

    rows = rows_of(tmp_path / "out" / "grades.csv")
    assert status == 0 and "roster.xlsx" in err
    assert {name: row["total"] for name, row in rows.items()} == {
        **{"Zoë": "10", "'=1+1": "8", "'007": "10", "damaged": "0", "absent": "0"},
        **dict.fromkeys(["loops", "exits", "crashes", "asks", "copies"], "2"),
    }
    flagged = {name: row["flags"] for name, row in rows.items() if row["flags"]}
    assert set(flagged) == {"loops", "crashes", "exits", "asks", "copies", "damaged", "absent"}
    assert flagged["copies"] == "perplexity calls the library's perplexity"
    results = json.loads((tmp_path / "out" / "=1+1" / "results.json").read_text())
    assert results["score"] == 8 and "constant_factor" in results["tests"][0]["output"]
    assert [(test["score"], test["max_score"]) for test in results["tests"]] == [(6, 8), (2, 2)]
    assert "is left as it is" in cli(*command)[2]


def test_one_submission_for_gradescope_gets_the_same_feedback_every_time(tmp_path):
    wrong = SOURCE.replace("d_y.sum(0)}", "d_y.mean(0)}")
    folder = hand_in(tmp_path / "submission", {"linear.py": wrong})
    for out in ("first", "second"):
        grade(folder, tmp_path / out, exercises={"linear": 4}, single=True)
    first, second = ((tmp_path / out / "results.json").read_text() for out in ("first", "second"))
    assert first == second and json.loads(first)["score"] == 3


def test_by_default_what_was_handed_in_is_graded_and_an_instructors_file_can_be(tmp_path):
    file = Path(__file__).parents[1] / "examples" / "new_exercise.py"
    only_W = 'def gated_linear_backward(d, c): return {"W": (d * c["gate"]).T @ c["x"]}'
    folder = hand_in(tmp_path / "class", {"a/perplexity.py": LIBRARY_CALL, "b.py": only_W})
    assert grade(folder, tmp_path / "1") == {"a": {"perplexity": 10}, "b": {"perplexity": 0}}
    assert grade(folder, tmp_path / "2", exercises={str(file): 3})["b"] == {"gated-linear": 0.67}
    even = {f"gated-linear.{name}": 1 for name in ("x", "W", "V")}
    marks = grade(folder, tmp_path / "3", exercises={str(file): 3}, weights=even)
    assert marks["b"] == {"gated-linear": 1}
    with pytest.raises(InputError, match="takes weights above 0, for x, W, V"):
        grade(folder, tmp_path / "4", exercises={str(file): 3}, weights={"gated-linear.w": 1})


def test_the_feedback_says_how_a_mark_came_about_and_marks_the_line(tmp_path):
    raising = SOURCE.replace("d_W_h += d_a.T @ h[t]", "d_W_h += d_a @ h[t]  # <b>")
    grade(
        hand_in(tmp_path / "class", {"a.py": raising}),
        tmp_path / "out",
        exercises={"rnn-through-time": 9},
    )
    page = (tmp_path / "out" / "a" / "feedback.html").read_text("utf-8")
    assert "6.5 of 9" in page and "One small edit makes every gradient right" in page
    assert "d_W_h += d_a @ h[t]  # &lt;b&gt;</mark>" in page


@pytest.mark.parametrize("name", ["=A1", "+1", "-x", "@x", "\tx", "007", "1e5", "TRUE", "march 1"])
def test_names_stay_text_in_a_spreadsheet(name):
    assert csv_text([[name, "April Jones", -1.5]]) == f"\ufeff'{name},April Jones,-1.5\r\n"


LINEAR = """import numpy as np
def linear_forward(x, W, b):
    return x @ W.T + b, (x, W)
def linear_backward(d, cache):
    x, W = cache
    return {"x": d @ W, "W": d.T @ x, "b": d.sum(0)}
"""
NOTEBOOKS = {
    "indented": [textwrap.indent(LINEAR, "  ")],
    "magic over two lines": [f"!pip install \\\n  numpy\n{LINEAR}"],
    "remainder on a new line": [f"n = (7\n% 4)\n{LINEAR.replace('sum(0)', 'sum(n - 3)')}"],
    "switched off": [LINEAR, f"%%script false\n{LINEAR.replace('d @ W', 'None')}"],
    "timed": [f"%time axis = 0\n{LINEAR.replace('sum(0)', 'sum(axis)')}"],
    "timed cell": [f"%%time\n{LINEAR}"],
    "starter below": [LINEAR, exercises.starter("linear")],
    "display": [LINEAR.replace("    x, W = cache", "    x, W = cache; display(x)")],
}


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_right_answer_in_an_ordinary_notebook_passes(name, tmp_path):
    hand_in(tmp_path, {"work.ipynb": notebook(*NOTEBOOKS[name])})
    assert exercises.check("linear", tmp_path / "work.ipynb").ok


def test_a_canvas_download_is_one_student_whose_files_import_each_other(tmp_path):
    files = {
        "smithbob_34_100_helpers.py": "",
        "smithbob_LATE_34_102_helpers-1.py": LINEAR,
        "smithbob_34_101_linear.py": "from helpers import linear_backward, linear_forward",
        "smithbob_35_103_linear.py": "",
    }
    archive = shutil.make_archive(tmp_path / "submissions", "zip", hand_in(tmp_path / "in", files))
    marks = grade(archive, tmp_path / "out", exercises={"linear": 10})
    assert marks == {"smithbob_34": {"linear": 10}, "smithbob_35": {"linear": 0}}


def test_neither_a_classmates_file_nor_an_environment_is_a_students_work(tmp_path):
    folder = tmp_path / "class"
    borrowing = "from linear import linear_backward, linear_forward"
    files = {
        "linear.py": LINEAR,
        "beside.py": borrowing,
        "by-path/work.py": f"import sys; sys.path.append({str(folder)!r})\n{borrowing}",
        "installed/env/pyvenv.cfg": "",
        "installed/env/lib/linear.py": LINEAR,
    }
    marks = grade(hand_in(folder, files), tmp_path / "out", exercises={"linear": 10})
    assert {name: scores["linear"] for name, scores in marks.items() if scores["linear"]} == {
        "linear": 10
    }
    assert "did not hand in" in rows_of(tmp_path / "out" / "grades.csv")["by-path"]["flags"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the limit on memory")
def test_memory_is_capped_and_no_process_stays_behind(tmp_path):
    note = tmp_path / "pid"
    sleeper = f"""import subprocess
child = subprocess.Popen(["sleep", "60"], start_new_session=True)
open({str(note)!r}, "w").write(str(child.pid))
"""
    files = {"greedy.py": f"{LINEAR}big = np.ones(10**8 * 2)", "parent.py": sleeper + LINEAR}
    marks = grade(hand_in(tmp_path / "class", files), tmp_path / "out", memory_limit=1)
    assert marks == {"greedy": {"linear": 0}, "parent": {"linear": 10}}
    assert "MemoryError" in (tmp_path / "out" / "greedy" / "feedback.html").read_text("utf-8")
    with suppress(psutil.NoSuchProcess):
        assert psutil.Process(int(note.read_text())).status() == psutil.STATUS_ZOMBIE


def test_one_slip_costs_a_third_and_the_pages_name_it(tmp_path, tab):
    right = (Path(__file__).with_name("fixtures") / "own_cell_1.py").read_text(encoding="utf-8")
    slip = right.replace("d_output * u", "-d_output * u")
    files = {
        "Lovelace, Ada.py": right,
        "lovelace ada.py": slip,
        "ada lovelace!.py": slip,
        "Di.py": exercises.starter("own-cell-1", student="Di", class_seed=1),
        "<i>Ed.py": right,
        "Flo.py": right.replace("Ada Lovelace", "Flo"),
    }
    folder, out = hand_in(tmp_path / "class", files), tmp_path / "out"
    marks = grade(folder, out, exercises={"own-cell-1": 9}, class_seed=1)
    assert [marks[name[:-3]]["own-cell-1"] for name in files] == [9, 6, 6, 0, 0, 0]
    assert "was made for 'Ada Lovelace'" in rows_of(out / "grades.csv")["'<i>Ed"]["flags"]
    tab.goto((out / "lovelace ada" / "feedback.html").as_uri())
    assert "d_n = -d_output * u" in tab.text_content("body")
    tab.goto((out / "mistakes.html").as_uri())
    text = tab.text_content("body")
    assert (
        "ada lovelace!, lovelace ada" in text
        and "<i>Ed" in text
        and "another name or class seed" in text
    )


@pytest.mark.slow
def test_120_students_with_their_own_cells_take_under_10_minutes(tmp_path):
    """Every third hands in a wrong answer, whose slip the debugger has to look for."""
    pytest.importorskip("torch")
    solved, files = importlib.import_module("homework_by_autograd").own_cell, {}
    for k in range(120):
        text = solved(exercises.starter(f"own-cell-{k // 40 + 1}", student=f"student {k}"))
        files[f"student {k}.py"] = text if k % 3 else text.replace("tensor.grad", "-tensor.grad")
    started = time.monotonic()
    marks = grade(hand_in(tmp_path / "class", files), tmp_path / "out")
    assert time.monotonic() - started < 600
    assert all((sum(marks[f"student {k}"].values()) == 10) == bool(k % 3) for k in range(120))
