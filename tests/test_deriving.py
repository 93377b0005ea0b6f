"""The rules, the worksheets, and the cells that are drawn for each student."""

import ast
import importlib
import linecache
import re
from pathlib import Path

import nbformat
import numpy as np
import pytest

from minimtvc import InputError
from minimtvc.course import exercises
from minimtvc.course.derivation import derive
from minimtvc.course.exercises.catalogue import EXERCISES
from minimtvc.course.exercises.own import is_same_student
from minimtvc.course.exercises.own_cells import CellRecipe
from minimtvc.course.exercises.rules import RULES
from minimtvc.gradcheck import check_layer
from minimtvc.gradcheck.catalogue import TINY, tiny_batch
from minimtvc.models import Model

SOLVED = Path(__file__).with_name("fixtures") / "own_cell_1.py"
LESSONS = Path(__file__).parents[1] / "lessons"
# By rule: a right body, and the slip that the rule is there to prevent.
BODIES = {
    "sum": ("return dict(a=d, b=d)", "return dict(a=d / 2, b=d / 2)"),
    "product": ("return dict(a=d * c[1], b=d * c[0])", "return dict(a=d * c[0], b=d * c[1])"),
    "function": ("return dict(x=d * (1 - c**2))", "return dict(x=d * (1 - np.tanh(c) ** 2))"),
    "used-twice": ("return dict(x=d * c[1] + d, a=d * c[0])", "return dict(x=d, a=d * c[0])"),
    "broadcast": ("return dict(x=d, b=d.sum(0))", "return dict(x=d, b=d.mean(0))"),
    "matrix-product": (
        "return dict(A=d @ c[1].T, B=c[0].T @ d)",
        "return dict(A=d @ c[1].T, B=d.T @ c[0])",
    ),
    "slice": (
        "return dict(a=d[:, :4], x=np.hstack([0 * c[:, :3], d[:, 4:]]))",
        "return dict(a=d[:, :4], x=np.hstack([d[:, 4:], 0 * c[:, :3]]))",
    ),
    "gather": (
        "W = 0 * c[0]; np.add.at(W, c[1], d); return dict(W=W)",
        "W = 0 * c[0]; W[c[1]] += d; return dict(W=W)",
    ),
    "mask": ("return dict(x=d * c)", "return dict(x=d)"),
}


def run(text, /, **namespace):
    """As a notebook runs a cell, so that its source can be read back."""
    name = f"<cell {hash(text)}>"
    linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
    exec(compile(text, name, "exec"), namespace)
    return namespace


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_passes_when_right_and_its_slip_earns_no_pass(rule):
    right, wrong = (run(f"def f(d, c):\n    {body}\n", np=np)["f"] for body in BODIES[rule])
    for seed in range(5):
        assert exercises.check(f"rule-{rule}", right, seed=seed).ok
        assert exercises.check(f"rule-{rule}", wrong, seed=seed).credit < 1


WORKSHEET = """
def sheet(x, b, d_y):
    z = x + b
    h = np.tanh(z)
    y = h * z
    d_h = {}
    d_z = {}
    d_b = {}
"""
RIGHT = ("d_y * z", "d_y * h + d_h * (1 - h**2)", "d_z.sum(axis=0)")


def verdicts(*lines):
    return derive(run(WORKSHEET.format(*lines), np=np)["sheet"], x=(2, 3), b=(3,))


@pytest.mark.parametrize(
    ("place", "line", "verdict", "words"),
    [
        (0, "...", "blank", "shape (2, 3). h is used in `y = h * z`"),
        (0, "-d_y * z", "wrong", "The sign is wrong"),
        (0, "d_y * zz", "wrong", "NameError"),
        (0, "None", "wrong", "rule-product"),
        (1, "d_y * h", "wrong", "A term is missing: the one that comes back from `h = np.tanh(z)`"),
        (1, "d_y", "wrong", "rule-used-twice"),
        (2, "d_z", "wrong", "rule-broadcast"),
        (2, "d_z.mean(axis=0)", "wrong", "0.5 times"),
    ],
)
def test_a_slip_marks_its_own_line_alone_and_names_the_rule(place, line, verdict, words):
    found = verdicts(*RIGHT[:place], line, *RIGHT[place + 1 :]).lines
    assert [line.verdict for line in found] == ["right"] * place + [verdict] + ["right"] * (
        2 - place
    )
    assert words in found[place].note


def test_a_gradient_may_be_built_over_several_lines():
    assert verdicts(RIGHT[0], "d_y * h\n    part = 1 - h**2\n    d_z += d_h * part", RIGHT[2]).ok
    assert "&lt;" in verdicts("d_y * (z < 0)", *RIGHT[1:])._repr_html_()


@pytest.mark.parametrize(
    ("number", "count"),
    [("00", 1), ("01", 1), ("03", 2), ("05", 2), ("08", 2), ("15", 2), ("16", 2)],
)
def test_each_worksheet_begins_blank_and_its_folded_lines_are_right(number, count):
    cells = nbformat.read(next(LESSONS.glob(f"{number}*")), as_version=4).cells
    constants = [
        cell.source for cell in cells if re.search(r"(?m)^(w, h0|logits|rewards) =", cell.source)
    ]
    names = run("\n".join([cells[1].source, *constants]))
    places = [k for k, cell in enumerate(cells) if "\nderive(" in cell.source]
    assert len(places) == count
    for k in places:
        text = cells[k].source.replace("\nderive(", "\nresult = derive(")
        answers = dict(re.findall(r"(?m)^(d_\w+) = (.*)", cells[k + 1].source))
        blank = [
            line
            for line in run(text, **names)["result"].lines
            if line.verdict not in ("right", "step")
        ]
        assert [(line.name, line.verdict) for line in blank] == [
            (line, "blank") for line in answers
        ]
        for name, line in answers.items():
            text = text.replace(f"{name} = ...", f"{name} = {line}")
        assert run(text, **names)["result"].ok


@pytest.mark.parametrize("level", [1, 2, 3])
def test_the_cells_of_a_level_are_thousands_and_of_about_one_size(level):
    cells = [CellRecipe(level, k).lines for k in range(4000)]
    without_constants = {re.sub(r"0\.\d+", "k", "\n".join(lines)) for lines in cells}
    assert len(set(map(tuple, cells))) > 3990 and len(without_constants) > 1500
    assert len(set(map(len, cells))) == 1
    assert max(len(line) for lines in cells for line in lines) < 96


@pytest.mark.parametrize("level", [1, 2, 3])
def test_an_own_cell_passes_fails_a_classmates_and_fits_the_model(level, tmp_path):
    pytest.importorskip("torch")
    solved, name = importlib.import_module("homework_by_autograd").own_cell, f"own-cell-{level}"
    path = exercises.start(name, tmp_path, student="Zoë Smith", class_seed=7)
    answer = solved(path.read_text(encoding="utf-8"))
    path.write_text(answer, encoding="utf-8")
    assert exercises.check(name).flags == ["uses torch"]

    graph = Model(TINY, ["captioning"], cell=exercises.as_part(name)).tasks["captioning"]
    batch = tiny_batch("captioning", np.random.default_rng(0))
    assert check_layer(graph, batch, method="directions").ok

    backward = run(answer)[f"own_cell_{level}_backward"]
    for student, seed in [("Zoë Smith", 8), *((f"Student {k}", 7) for k in range(30))]:
        theirs = run(exercises.starter(name, student=student, class_seed=seed))
        exercise = EXERCISES[name].for_answer(theirs)
        attempt = exercise.attempt(theirs | {backward.__name__: backward}, np.random.default_rng(0))
        assert not any(attempt.passed.values())


def test_a_name_draws_the_same_cell_however_it_is_written():
    def forward(student):
        text = exercises.starter("own-cell-2", student=student)
        return ast.dump(ast.parse(text).body[-2])

    assert forward("Zoë Smith") == forward(" smith,  ZOE") != forward("Zoe Smyth")
    assert is_same_student("Zoë Smith", "smithzoe") and not is_same_student("s12", "s21")
    with pytest.raises(InputError, match="full name"):
        exercises.starter("own-cell-1")


def test_a_name_keeps_its_cell_from_release_to_release():
    assert exercises.check("own-cell-1", SOLVED).ok


def test_a_pair_is_named_as_one_and_may_be_unpacked():
    assert "Pick one" in verdicts("d_y * z, d_y[0]", *RIGHT[1:]).lines[0].note
    text = WORKSHEET.replace("d_h = {}\n    d_z = {}", "d_h, d_z = d_y * z, d_y").format(RIGHT[2])
    found = derive(run(text, np=np)["sheet"], x=(2, 3), b=(3,))
    assert [line.verdict for line in found.lines] == ["right", "wrong", "right"]


def test_every_line_of_a_worksheet_is_judged_or_named():
    text = WORKSHEET.replace("d_b = ", "d_B = ").format(*RIGHT)
    misspelled = derive(run(text, np=np)["sheet"], x=(2, 3), b=(3,))
    assert "2 of 3 lines" in repr(misspelled) and "Did you mean d_b?" in repr(misspelled)
    for answer, verdict in ((RIGHT[0], "right"), ("d_y", "wrong")):
        found = verdicts(f"{answer}\n    d_h = ...", *RIGHT[1:])
        assert [line.verdict for line in found.lines] == [verdict, "step", "right", "right"]
        assert "left over" in found.lines[1].note


@pytest.mark.parametrize("name", ["own-layer", "own-score"])
def test_an_own_layer_or_score_passes_and_fails_a_classmates(name, tmp_path):
    pytest.importorskip("torch")
    solved = importlib.import_module("homework_by_autograd").own_cell
    answer = run(solved(exercises.starter(name, student="Zoë Smith")))
    assert exercises.check(name, answer).score == 1
    backward = answer[EXERCISES[name].answer_names[1]]
    for k in range(20):
        theirs = run(exercises.starter(name, student=f"Student {k}"))
        exercise = EXERCISES[name].for_answer(theirs)
        attempt = exercise.attempt(theirs | {backward.__name__: backward}, np.random.default_rng(0))
        assert sum(attempt.passed.values()) == 0
    if name == "own-score":
        graph = Model(TINY, ["captioning"], attention=exercises.as_part(name, answer))
        batch = tiny_batch("captioning", np.random.default_rng(0))
        assert check_layer(graph.tasks["captioning"], batch, method="directions").ok


def test_starting_again_keeps_the_work_and_says_if_the_name_differs(tmp_path, caplog):
    path = exercises.start("own-layer", tmp_path, student="Ada")
    path.write_text(mine := path.read_text() + "# mine")
    assert exercises.start("own-layer", tmp_path, student="Ada") == path
    assert "left as it is" in caplog.text and "another name" not in caplog.text
    exercises.start("own-layer", tmp_path, student="Bo")
    assert "another name" in caplog.text and path.read_text() == mine
