import re
from pathlib import Path

import numpy as np
import pytest
from planted_bugs import answers_with

from minimtvc import InputError
from minimtvc.course.exercises.catalogue import EXERCISES
from minimtvc.data import Pairs, Sequences
from minimtvc.gradcheck import CAUSES, check, check_layer
from minimtvc.layers import Dropout, Init, Linear
from minimtvc.models import Architecture, Model

X = np.random.default_rng(0).normal(size=(3, 4))


def square(x):
    return x * x, x


def square_backward(d_y, x):
    return {"x": 2 * x * d_y}


def test_tuples_integers_and_copies():
    def forward(x, ids, unchecked):
        assert ids.dtype.kind == "i"
        x *= 3
        return (x[ids], x.sum()), ids

    def backward(d_output, ids):
        d_rows, d_sum = d_output
        return {"x": 3 * (np.eye(3)[ids].T @ d_rows + d_sum)}

    x = X.copy()
    report = check(forward, backward, {"x": x, "ids": np.array([2, 2]), "unchecked": X}, wrt=["x"])
    assert report.ok and (report.failed, report.causes) == ([], {}) and (x == X).all()


def test_float32_inputs_are_promoted_and_a_float32_forward_is_checked_to_its_precision():
    assert check(square, square_backward, {"x": X.astype(np.float32)}).ok
    report = check(lambda x: square(x.astype(np.float32)), square_backward, {"x": X})
    assert report.ok and "float32" in report.remarks[0]


def test_a_forward_that_hides_float32_inside_is_not_called_wrong():
    def forward(x):
        return square(x.astype(np.float32))[0].astype(float), x

    assert not any(check(forward, square_backward, {"x": X}, seed=s).failed for s in range(20))


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_an_error_of_one_in_ten_thousand_is_seen_at_any_scale(scale):
    report = check(square, lambda d, x: {"x": 2.0002 * x * d}, {"x": scale * X})
    assert report.causes == {"x": "constant_factor"} and not report and "1.0001" in repr(report)


def test_with_no_cause_found_the_report_gives_the_place_and_both_values():
    def backward(d_y, x):
        return {"x": 2 * x * d_y + (np.arange(12) == 6).reshape(3, 4)}

    report = check(square, backward, {"x": X})
    found = re.search(
        r"at \(1, 2\): backward gives (\S+), and the true value is (\S+)\.$",
        report.findings["x"].note,
    )
    assert report.causes == {"x": "unknown"}
    assert float(found[1]) - float(found[2]) == pytest.approx(1, abs=1e-4)
    assert report._repr_html_().count("rgba(207") == 1


def test_saturation_is_inconclusive_and_a_true_zero_is_right():
    def forward(x, unused):
        return np.tanh(x), None

    zeros = {"x": 0 * X, "unused": 0 * X}
    report = check(forward, lambda d, _: zeros, {"x": X + 50, "unused": X})
    assert [finding.verdict for finding in report.findings.values()] == ["inconclusive", "right"]
    assert not report.ok and not report.failed


def test_a_kink_is_left_out_and_a_bug_beside_it_is_not():
    def relu(x):
        return np.maximum(x, 0), x

    inputs = {"x": np.array([0.0, 1, -1, 2])}
    for method in ("central", "complex"):
        assert check(relu, lambda d, x: {"x": d * (x > 0)}, inputs, method=method).ok
    assert check(relu, lambda d, x: {"x": d}, inputs).failed == ["x"]


def test_a_lost_carry_is_found_from_a_final_state_alone():
    answers = answers_with("(d_h[t] + carry) * (1 - h[t + 1]", "d_h[t] * (1 - h[t + 1]")
    shapes = {"x": (5, 2, 3), "h_0": (2, 4), "W_x": (4, 3), "W_h": (4, 4), "b": (4,)}

    def forward(**inputs):
        h, cache = answers["rnn_through_time_forward"](**inputs)
        return h[-1], cache

    def backward(d_last, cache):
        return answers["rnn_through_time_backward"]([0, 0, 0, 0, d_last], cache)

    inputs = {name: Init(k, 0.8)(*shape).value for k, (name, shape) in enumerate(shapes.items())}
    assert check(forward, backward, inputs, time_axis=0).causes["x"] == "lost_carry"


def test_a_layer_must_add_into_grad_and_is_left_untouched():
    class Overwriting(Linear):
        def backward(self, d_y, cache):
            self.W.grad[...] = 0
            return super().backward(d_y, cache)

    layer = Overwriting(4, 2, Init(dtype=np.float32))
    assert check_layer(layer, X).causes == {"W": "overwritten"}
    assert layer.W.value.dtype == np.float32 and not layer.b.grad.any()


def test_a_large_tensor_is_checked_along_random_directions():
    large = {"x": np.tile(X, (100, 10))}
    assert check(square, square_backward, large).findings["x"].method == "random directions"
    assert check(square, lambda d, x: {"x": -2 * x * d}, large).causes == {"x": "wrong_sign"}


@pytest.mark.slow
def test_random_directions_check_the_full_size_model():
    graph = Model(Architecture(vocabulary_size=5000), ["captioning"]).tasks["captioning"]
    frames = np.random.default_rng(0).random((3, 2, 1536))
    batch = Pairs(Sequences(frames, np.array([2, 3])), Sequences.of([[9, 8, 2], [7, 2]]))
    report = check_layer(graph, batch, Dropout(0.5), method="directions")
    assert report.ok and set(report.findings) == set(graph.parameters())


def test_names_stay_text_in_a_notebook():
    report = check(lambda **x: square(x["<i>"]), lambda d, x: {}, {"<i>": X})
    assert "<i>" not in report._repr_html_() and report.causes == {"<i>": "missing"}


@pytest.mark.parametrize(
    ("forward", "backward", "options", "message"),
    [
        (lambda x: x * x, square_backward, {}, "must return a pair"),
        (square, square_backward, {"wrt": ["y"]}, "those are: 'x'"),
        (square, square_backward, {"time_axis": 2}, "time_axis"),
        (square, square_backward, {"time_axis": 0, "lengths": [1, 2]}, "lengths"),
        (lambda x: (x * np.nan, x), square_backward, {}, "NaN"),
    ],
)
def test_misuse_gets_a_message(forward, backward, options, message):
    with pytest.raises(InputError, match=message):
        check(forward, backward, {"x": X}, **options)


def test_every_cause_is_documented():
    page = (Path(__file__).parents[1] / "docs" / "gradcheck.md").read_text()
    assert [cause for cause in CAUSES if f"`{cause}`" not in page] == []


def test_no_returned_gradient_is_passed_over_in_silence():
    def scaled(x, a, rate):
        return a * x, (x, a)

    def backward(d_y, cache):
        return {"x": cache[1] * d_y, "a": -(cache[0] * d_y).sum()}

    assert check(scaled, backward, {"x": X, "a": 2.0, "rate": 0.5}).causes == {"a": "wrong_sign"}
    integers = {"x": np.arange(3), "a": np.array(2.0), "rate": 0.5}
    assert check(scaled, backward, integers).findings["x"].verdict == "inconclusive"
    assert list(check(scaled, backward, integers, wrt=["a"]).findings) == ["a"]


def test_an_overwritten_weight_is_named_even_from_a_first_state_of_zeros():
    answers, exercise = answers_with("d_W_h += d_a", "d_W_h = d_a"), EXERCISES["rnn-through-time"]
    inputs = exercise.draw(np.random.default_rng(0))
    inputs["h_0"] *= 0
    assert check(*exercise.functions(answers), inputs, time_axis=0).causes == {"W_h": "overwritten"}
