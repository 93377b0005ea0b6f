"""Every student gets their own work graded, whatever the download looks like."""

import csv
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from helpers import is_alive, wait_for
from test_grading import LINEAR, hand_in, notebook, rows_of

from minimtvc import InputError
from minimtvc.course import exercises
from minimtvc.course.grading import grade
from minimtvc.course.grading.roster import find_students

WRONG = LINEAR.replace("d @ W", "-d @ W")
OWN_CELL = (Path(__file__).with_name("fixtures") / "own_cell_1.py").read_text(encoding="utf-8")
ATTEMPT = "attempt_2026-10-01-12-30-05"


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["hw_1_2026_ada.py", "hw_1_2026_bo.py"], {"hw_1_2026_ada": 1, "hw_1_2026_bo": 1}),
        (
            ["ada_7_101_lesson-4.ipynb", "ada_7_102_lesson-5.ipynb", "bo_8_text.html"],
            {"ada": 2, "bo": 1},
        ),
        (["ada_7_101_a.py", "ada_LATE_7_102_a-1.py", "ada_8_103_a.py"], {"ada_7": 2, "ada_8": 1}),
        (
            ["anon_k3Tq9_101_a.py", "LATE_anon_12_102_a.py", "anon_LATE_13_103_a.py"],
            {"anon_k3Tq9": 1, "anon_12": 1, "anon_13": 1},
        ),
        (
            ["Ada L_5_assignsubmission_file_/a.py", "Bo_6_assignsubmission_file_a.py"],
            {"Ada L": 1, "Bo": 1},
        ),
        (
            [f"HW_1_a_l_{ATTEMPT}_a.py", f"HW_1_a_l_{ATTEMPT}.txt", f"HW_1_bo_{ATTEMPT}_a.py"],
            {"a_l": 1, "bo": 1},
        ),
        (
            ["monday/ada_7_101_a.py", "monday/bo_8_102_a.py", "Cy.py.txt"],
            {"ada": 1, "bo": 1, "Cy": 1},
        ),
        (["ada.py", "Ada/a.py"], {"ada_2": 1, "Ada_1": 1}),
    ],
)
def test_students_are_told_apart_and_keep_every_file(tmp_path, names, expected):
    students, nobodys = find_students(hand_in(tmp_path, dict.fromkeys(names, "")))
    assert {label: len(student.files) for label, student in students.items()} == expected
    assert not nobodys


def test_a_canvas_class_keeps_ids_and_late_marks_and_gets_a_file_to_import(tmp_path, caplog):
    files = {
        "ada_12345678_101_lesson-4.ipynb": notebook(
            f"import asyncio\nawait asyncio.sleep(0)\n{LINEAR}"
        ),
        "ada_12345678_102_lesson-5.ipynb": notebook("x = 1"),
        "bo_LATE_9_103_work.ipynb.json": notebook(LINEAR),
        "cy_10_104_linear.py": exercises.starter("linear"),
        "cy_10_105_mine.py": LINEAR.replace("x, W = cache", "x, W = = cache"),
        "di_11_106_old.py": WRONG,
        "di_11_107_new.py.txt": LINEAR,
    }
    grade(hand_in(tmp_path / "class", files), tmp_path / "out", title="Week 1")
    rows = rows_of(tmp_path / "out/grades.csv")
    assert [(row["total"], row["id"], row["late"]) for row in rows.values()] == [
        ("10", "12345678", ""),
        ("10", "9", "late"),
        ("0", "10", ""),
        ("10", "11", ""),
    ]
    assert (
        "has 2 answers" in rows["di"]["flags"] and "bo (Canvas 9, late): work.ipynb" in caplog.text
    )
    assert "SyntaxError" in (tmp_path / "out/cy/feedback.html").read_text("utf-8")
    imported = list(csv.reader((tmp_path / "out/canvas.csv").read_text("utf-8-sig").splitlines()))
    assert imported[:3] == [
        ["Student", "ID", "Section", "Week 1"],
        ["Points Possible", "", "", "10"],
        ["ada", "12345678", "", "10"],
    ]


def test_a_starter_below_a_broken_answer_does_not_hide_the_error(tmp_path):
    cells = LINEAR.replace("x, W = cache", "x, W = = cache"), exercises.starter("linear")
    hand_in(tmp_path, {"work.ipynb": notebook(*cells)})
    assert "SyntaxError" in exercises.check("linear", tmp_path / "work.ipynb").feedback


def test_sections_are_refused_until_the_depth_is_given(tmp_path):
    files = {"a/ada/linear.py": LINEAR, "a/bo/linear.py": WRONG, "b/ada.py": WRONG}
    with pytest.raises(InputError, match="--depth 2"):
        grade(hand_in(tmp_path / "class", files), tmp_path / "out")
    marks = grade(tmp_path / "class", tmp_path / "out", depth=2)
    assert {name: mark["linear"] == 10 for name, mark in marks.items()} == {
        "ada_a": True,
        "ada_b": False,
        "bo": False,
    }


def test_a_wrong_class_seed_is_named_and_an_anonymous_cell_counts(tmp_path, caplog):
    folder = hand_in(tmp_path / "class", {"anon_x1_101_own_cell_1.py": OWN_CELL})
    assert grade(folder, tmp_path / "right", class_seed=1) == {"anon_x1": {"own-cell-1": 10}}
    grade(folder, tmp_path / "wrong", class_seed=2)
    assert "Did you mean --class-seed 1?" in caplog.text
    for page in ("anon_x1/feedback.html", "mistakes.html"):
        text = (tmp_path / "wrong" / page).read_text("utf-8")
        assert "made with the class seed 1, and not 2" in text and "forward" not in text


def test_a_second_grader_is_refused_and_a_killed_one_leaves_nothing(tmp_path):
    note = tmp_path / "note"
    looping = (
        f"import os\nopen({str(note)!r}, 'w').write(f'{{os.getpid()}} {{__file__}}')\nwhile 1: pass"
    )
    folder, out = hand_in(tmp_path / "class", {"ada/linear.py": looping}), tmp_path / "out"
    with subprocess.Popen(
        [sys.executable, "-m", "minimtvc", "exercise", "grade", folder, "--out", out]
    ) as grader:
        try:
            wait_for(lambda: note.exists() and note.read_text())
            number, copy = note.read_text().split(maxsplit=1)
            answer = psutil.Process(int(number))
            with pytest.raises(InputError, match="Another grader"):
                grade(folder, out)
        finally:
            grader.kill()
    wait_for(lambda: not is_alive(answer) and not Path(copy).parents[2].exists(), seconds=20)
