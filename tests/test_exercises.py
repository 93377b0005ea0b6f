import importlib
import inspect
from dataclasses import replace
from pathlib import Path

import numpy as np
import practice_answers
import pytest
from planted_bugs import BUGS, SOURCE, WRONG_VALUES, answers_with

from minimtvc import InputError, layers
from minimtvc.course import exercises
from minimtvc.course.exercises.catalogue import EXERCISES
from minimtvc.gradcheck import check_layer
from minimtvc.gradcheck.catalogue import TINY, tiny_batch
from minimtvc.models import Model

PRACTICE, HOMEWORK, HUNTS = (
    [name for name, exercise in EXERCISES.items() if exercise.kind == kind]
    for kind in ("practice", "homework", "find the bug")
)
INSTRUCTORS = Path(__file__).parents[1] / "examples" / "new_exercise.py"


def by_autograd(identifier):
    pytest.importorskip("torch")
    return importlib.import_module("homework_by_autograd").answer(identifier)


def defined_by(text):
    namespace = {"__name__": "answer"}
    exec(compile(text, "answer.py", "exec"), namespace)
    return namespace


def test_the_ladder_is_long_enough():
    assert len(PRACTICE) >= 14 and len(HOMEWORK) >= 4 and len(HUNTS) >= 6


@pytest.mark.parametrize("name", EXERCISES)
def test_the_untouched_starter_earns_nothing(name, tmp_path):
    result = exercises.check(name, exercises.start(name, tmp_path, student="ada"), seed=0)
    assert result.credit == 0 and not result.flags
    assert name in HUNTS or "is not written yet" in result.feedback


@pytest.mark.parametrize("name", PRACTICE)
def test_practice_passes_when_right_and_fails_when_wrong(name):
    assert exercises.check(name, vars(practice_answers), seed=0).ok
    edit = WRONG_VALUES.get(name) or next(bug[1:3] for bug in BUGS if bug[0] == name)
    assert exercises.check(name, answers_with(*edit), seed=0).score < 1
    assert "minimtvc" not in exercises.starter(name).split('"""', 2)[2]


@pytest.mark.parametrize(
    "name", [name for name in HOMEWORK if not name.startswith("own-")] + ["layer-norm"]
)
def test_homework_passes_when_right_and_earns_part_when_partly_wrong(name):
    forward, backward = by_autograd(name.replace("-", "_"))
    result = exercises.check(name, forward, backward, seed=0)
    assert result.score == 1 and result.flags == ["uses torch"]

    def spoiled(d_output, cache):
        first, *rest = backward(d_output, cache).items()
        return dict([(first[0], -first[1]), *rest])

    result = exercises.check(name, forward, spoiled, seed=0)
    assert 0 < result.score < 1 and list(result.report.causes.values()) == ["wrong_sign"]


@pytest.mark.parametrize("name", HUNTS)
def test_every_planted_bug_fails_and_the_mended_file_passes(name):
    exercise = EXERCISES[name]
    assert len({exercises.starter(name, student=f"s{k}") for k in range(60)}) == len(exercise.bugs)
    assert exercises.starter(name, student="Ada ") == exercises.starter(name, student="ada")
    for right, wrong in exercise.bugs:
        text = exercises.starter(replace(exercise, bugs=[(right, wrong)]))
        result = exercises.check(replace(exercise, trials=1), defined_by(text), seed=0)
        assert result.report.failed, wrong
    # Mended, and then written another way.
    text = exercises.starter(replace(exercise, bugs=[("", "")])).replace("cache", "saved")
    assert exercises.check(name, defined_by(text), seed=0).ok


def test_a_forward_and_backward_that_agree_on_the_wrong_function_earn_nothing():
    def forward(x, W, b):
        return np.zeros((len(x), len(W))), {"x": 0 * x, "W": 0 * W, "b": 0 * b}

    result = exercises.check("linear", forward, lambda d_y, zeros: zeros)
    assert result.score == 0 and "output of forward is wrong" in result.feedback


def test_calling_the_library_is_flagged():
    def forward(x, W, b):
        layer = layers.Linear(1, 1, layers.Init())
        layer.W.value, layer.b.value = W, b
        y, cache = layer.forward(x)
        return y, (layer, cache)

    def backward(d_y, saved):
        layer, cache = saved
        return {"x": layer.backward(d_y, cache), "W": layer.W.grad, "b": layer.b.grad}

    for result in (
        exercises.check("linear", forward, backward),
        exercises.check("bug-rnn", layers.RNN),
    ):
        assert result.score == 1 and not result.ok and "calls the library's" in result.flags[0]


def test_an_inconclusive_draw_is_drawn_again():
    exercise, scales = EXERCISES["rnn-step"], iter([1e4, 1, 1e4, 1, 1, 1])

    def sometimes_saturated(generator):
        inputs = exercise.draw(generator)
        return inputs | {"z_x": next(scales) * np.sign(inputs["z_x"])}

    assert exercises.check(replace(exercise, draw=sometimes_saturated), vars(practice_answers)).ok
    assert next(scales, None) is None


def test_a_notebook_is_checked_where_it_stands(monkeypatch):
    monkeypatch.setattr("__main__.adam", practice_answers.adam, raising=False)
    assert exercises.check("adam").ok
    assert "must define clipping" in exercises.check("clipping").feedback


def test_from_start_to_passing_on_the_command_line(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len(cli("exercise", "list")[1].splitlines()) == len(EXERCISES)
    assert cli("exercise", "start", "lstm-step")[:2] == (0, "lstm_step.py\n")
    status, out, _ = cli("exercise", "check", "lstm-step", "--hints", 1)
    assert status == 1 and "Hint 1:" in out and "Hint 2:" not in out and "--hints 2" in out
    assert "Only a passing answer" in cli("demo", "--cell", "lstm-step")[2]

    Path("lstm_step.py").write_text("def broken(:\n")
    assert "line 1" in cli("exercise", "check", "lstm-step")[1]
    Path("mine.py").write_text(SOURCE, encoding="utf-8-sig", newline="\r\n")
    Path("lstm_step.py").write_text("from mine import *\n")
    assert "is left as it is" in cli("exercise", "start", "lstm-step")[2]
    assert cli("exercise", "check", "lstm_step.py")[:2] == (0, "lstm-step: passed.\n")
    assert "is no attention" in cli("demo", "--attention", "lstm-step")[2]
    assert "Did you mean lstm-step?" in cli("exercise", "start", "lstm-stpe")[2]


def test_an_instructors_exercise_works_from_its_one_file(tmp_path):
    path = exercises.start(INSTRUCTORS, tmp_path)
    assert exercises.check(INSTRUCTORS, path).score == 0
    only_W = 'return {"W": (d_output * cache["gate"]).T @ cache["x"]}'
    path.write_text(path.read_text().replace("raise NotImplementedError", only_W))
    assert exercises.check(INSTRUCTORS, path).passed == {"x": False, "W": True, "V": False}


def gradients(**parts):
    model = Model(TINY, ["captioning"], dtype=float, **parts)
    graph = model.tasks["captioning"]
    graph.backward(1.0, graph.forward(tiny_batch("captioning", np.random.default_rng(0)))[1])
    return {name.replace("own.", ""): p.grad for name, p in model.parameters().items()}


@pytest.mark.parametrize(("role", "name"), [("cell", "lstm-step"), ("attention", "attention")])
def test_a_right_substitute_gives_our_gradients_and_a_wrong_one_does_not(role, name):
    ours, right = gradients(), gradients(**{role: exercises.as_part(name, vars(practice_answers))})
    assert all(np.allclose(right[key], ours[key], atol=1e-14) for key in ours)
    buggy = answers_with(*next(bug[1:3] for bug in BUGS if bug[0] == name))
    wrong = gradients(**{role: exercises.as_part(name, buggy, checked=False)})
    assert not np.allclose(wrong["word_embedding.W"], ours["word_embedding.W"], atol=1e-9)
    with pytest.raises(InputError, match="Only a passing answer"):
        exercises.as_part(name, buggy)


@pytest.mark.parametrize("name", ["rnn-step", "gru", "peephole-lstm", "multiplicative-attention"])
def test_every_other_part_fits_the_model(name):
    identifier = name.replace("-", "_")
    answer = [vars(practice_answers)] if name in PRACTICE else by_autograd(identifier)
    part = exercises.as_part(name, *answer, checked=False)
    role = "cell" if issubclass(part, layers.Cell) else "attention"
    graph = Model(TINY, ["prediction"], **{role: part}).tasks["prediction"]
    batch = tiny_batch("prediction", np.random.default_rng(0))
    assert check_layer(graph, batch, method="directions").ok


@pytest.mark.slow
def test_the_demo_learns_with_a_students_cell_loop_and_attention(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for file in ("lstm_step.py", "lstm_through_time.py", "attention.py"):
        Path(file).write_text(inspect.getsource(practice_answers))
    parts = ("--cell", "lstm-step", "--loop", "lstm-through-time", "--attention", "attention")
    status, out, _ = cli("demo", *parts)
    assert status == 0 and int(out.split(" captions are true")[0].split()[-1]) >= 60


def test_a_forward_alone_earns_its_part_whatever_its_arguments_are_called():
    result = exercises.check("linear", {"linear_forward": lambda a, M, c: (a @ M.T + c, None)})
    assert result.score == 1 / 4 and "must define linear_backward" in result.feedback


@pytest.mark.parametrize("name", ["rnn-through-time", "lstm-through-time"])
def test_a_students_time_loop_fits_the_model(name):
    loop = exercises.as_part(name, vars(practice_answers))
    graph = Model(TINY, ["captioning"], loop=loop).tasks["captioning"]
    batch = tiny_batch("captioning", np.random.default_rng(0))
    assert isinstance(graph.encoder.recurrent.leftward, loop)
    assert check_layer(graph, batch, method="directions").ok


def test_a_bug_hunt_checks_the_started_file_and_not_an_imported_class(tmp_path, monkeypatch):
    monkeypatch.setattr("__main__.BiLSTM", layers.BiLSTM, raising=False)
    exercises.start("bug-bilstm", tmp_path, student="ada")
    result = exercises.check("bug-bilstm")
    assert result.report.failed and not result.flags


MEASURING = """
from fractions import Fraction
import numpy as np
def layer_norm_forward(x, gain, bias):
    return again(x, gain, bias), dict(x=x, gain=gain, bias=bias)
def again(x, gain, bias):
    centred = x - x.mean(-1, keepdims=True)
    return gain * centred / np.sqrt((centred**2).mean(-1, keepdims=True) + 1e-5) + bias
def layer_norm_backward(d, cache):
    found = {{}}
    for name, value in cache.items():
        units = np.eye(value.size).reshape(-1, *value.shape)
        f = lambda nudge: (d * again(**cache | {{name: value + nudge}})).sum((-2, -1))
        found[name] = np.reshape({}, value.shape)
    return found
"""


@pytest.mark.parametrize(
    "spelling",
    [
        "[(f(1e-5 * e) - f(-1e-5 * e)) / 2e-5 for e in units]",
        "[(8 * (f(e / 900) - f(-e / 900)) - f(e / 450) + f(-e / 450)) * 75 for e in units]",
        "[f(e * 1e-20j).imag * 1e20 for e in units]",
        "[f(e * np.emath.sqrt(-1e-40)).imag * 1e20 for e in units]",
        "(f(1e-5 * (u := units.reshape(len(units), -1, d.shape[1]))) - f(-1e-5 * u)) / 2e-5",
        "[float((Fraction(f(e / 1e5)) - (a := Fraction(f(-e / 1e5)))) * 50000) for e in units]",
    ],
    ids=["central", "five points", "complex", "complex with no j", "all at once", "fractions"],
)
def test_measured_gradients_earn_nothing_however_they_are_spelled(spelling):
    result = exercises.check("layer-norm", defined_by(MEASURING.format(spelling)), seed=0)
    assert result.credit == 0 and "differentiates numerically" in result.flags


def test_an_instructors_starter_brings_its_constants_and_names_its_file(tmp_path):
    text = INSTRUCTORS.read_text().replace("np.exp(-z))", "np.exp(-z * HALF / math.pi))")
    text = text.replace(
        "def logistic", "import math\nONE = 1\nHALF = ONE / 2\nUNUSED = 3\ndef logistic"
    )
    (tmp_path / "week3.py").write_text(text.replace("helpers=[logistic],", ""))
    starter = exercises.start(tmp_path / "week3.py", tmp_path).read_text()
    assert (
        "exercise check week3.py" in starter and "UNUSED" not in starter and "draw" not in starter
    )
    result = exercises.check(tmp_path / "week3.py", tmp_path / "gated_linear.py")
    assert result.feedback == "gated_linear_backward is not written yet."


def test_a_student_checks_an_instructors_plain_function_without_its_key(cli, tmp_path, monkeypatch):
    key = "np.where(x > floor, x, -np.inf), int(x.argmax())"
    (tmp_path / "key.py").write_text(
        "import numpy as np\nfrom minimtvc.course.exercises import ValueExercise\n"
        f"def cut(x, floor):\n    return {key}\n"
        "draw = lambda g: {'x': g.normal(size=5), 'floor': g.normal()}\n"
        "EXERCISE = ValueExercise(name='cut', title='Cut', key=cut, draw=draw)\n"
    )
    path = exercises.start(tmp_path / "key.py", tmp_path / "student")
    starter = path.read_text()
    assert "argmax" not in starter and "exercise check cut.py" in starter
    monkeypatch.chdir(path.parent)
    for body, status in ((key, 0), (key.replace(">", "<"), 1)):
        path.write_text(starter.replace("raise NotImplementedError", f"return {body}"))
        assert cli("exercise", "check", "cut.py")[0] == status
        assert exercises.check(tmp_path / "key.py", path).ok == (status == 0)
