import csv
import inspect
import json
import time
from pathlib import Path

import nbformat
import practice_answers
import pytest
from planted_bugs import SOURCE

from minimtvc.course import exercises
from minimtvc.course.grading import grade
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
    options = ["--exercise", "linear=8", "--exercise", "perplexity=2", "--time-limit", 6]
    command = ["exercise", "grade", hand_in(tmp_path / "class", files), "--out", tmp_path / "out"]
    status, _, err = cli(*command, *options)

    rows = rows_of(tmp_path / "out" / "grades.csv")
    assert status == 0 and "roster.xlsx" in err
    assert {name: row["total"] for name, row in rows.items()} == {
        **{"Zoë": "10", "'=1+1": "8", "'007": "10", "damaged": "0", "absent": "0"},
        **dict.fromkeys(["loops", "exits", "crashes", "asks", "copies"], "2"),
    }
    flagged = {name: row["flags"] for name, row in rows.items() if row["flags"]}
    assert set(flagged) == {"loops", "crashes", "exits", "asks", "copies", "damaged"}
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
    own = Path(__file__).parents[1] / "examples" / "new_exercise.py"
    only_W = 'def gated_linear_backward(d, c): return {"W": (d * c["gate"]).T @ c["x"]}'
    folder = hand_in(tmp_path / "class", {"a/perplexity.py": LIBRARY_CALL, "b.py": only_W})
    assert grade(folder, tmp_path / "1") == {"a": {"perplexity": 10}, "b": {"perplexity": 0}}
    assert grade(folder, tmp_path / "2", exercises={str(own): 3})["b"] == {"gated-linear": 1}


@pytest.mark.parametrize("name", ["=A1", "+1", "-x", "@x", "\tx", "007", "1e5", "TRUE", "march 1"])
def test_names_stay_text_in_a_spreadsheet(name):
    assert csv_text([[name, "April Jones", -1.5]]) == f"\ufeff'{name},April Jones,-1.5\r\n"


@pytest.mark.slow
def test_120_students_take_under_10_minutes(tmp_path):
    folder = hand_in(tmp_path / "class", {f"student{k}.py": SOURCE for k in range(120)})
    assignment = dict.fromkeys(["rnn-through-time", "attention"], 1)
    started = time.monotonic()
    marks = grade(folder, tmp_path / "out", exercises=assignment)
    assert time.monotonic() - started < 600 and list(marks.values()) == [assignment] * 120
