"""Right code is never called wrong, however awkward the inputs."""

from collections import Counter

import numpy as np
import practice_answers as answers
import pytest

from minimtvc.course.exercises.catalogue import EXERCISES
from minimtvc.gradcheck import check


def relu_layer(x, W):
    z = x @ W
    return np.maximum(z, 0), (x, W, z)


def relu_layer_backward(d_y, cache):
    x, W, z = cache
    return {"x": d_y * (z > 0) @ W.T, "W": x.T @ (d_y * (z > 0))}


def pool_backward(d_y, x):
    return {"x": np.eye(x.shape[1])[x.argmax(1)] * d_y[:, None]}


def softmax_of_shifted(x, shift):
    p = np.exp(x + shift - np.logaddexp.reduce(x + shift))
    return p, p


def softmax_backward(d_p, p):
    d_x = p * (d_p - d_p @ p)
    return {"x": d_x, "shift": d_x.sum()}


def steep_gate(x, w):
    s = 0.5 + 0.5 * np.tanh(0.5 * x * w)
    return s * x, (x, w, s)


def steep_gate_backward(d_y, cache):
    x, w, s = cache
    return {"x": d_y * (s + x * w * s * (1 - s)), "w": d_y * x * x * s * (1 - s)}


AWKWARD = [
    (relu_layer, relu_layer_backward, {"x": (3, 2), "W": (2, 3)}),
    (lambda x: (np.abs(x), x), lambda d, x: {"x": d * np.sign(x)}, {"x": 5}),
    (
        lambda x: (np.maximum(x, 0) - np.maximum(-x, 0), x),
        lambda d, x: {"x": d * (x != 0)},
        {"x": 4},
    ),
    (lambda x: (x.max(1), x), pool_backward, {"x": (2, 3)}),
    (lambda x: (np.clip(x, -1, 1), x), lambda d, x: {"x": d * (abs(x) < 1)}, {"x": 5}),
    (lambda x, y: (np.sin(x), x), lambda d, x: {"x": d * np.cos(x), "y": 0 * x}, {"x": 3, "y": 3}),
    (softmax_of_shifted, softmax_backward, {"x": 4, "shift": ()}),
    (steep_gate, steep_gate_backward, {"x": 4, "w": 4}),
]
LAYERS = ["linear", "cross-entropy", "rnn-step", "lstm-step", "attention", "rnn-through-time"]


def awkward_case(seed):
    generator, kind = np.random.default_rng(seed), seed % (len(AWKWARD) + len(LAYERS))
    if kind < len(AWKWARD):
        forward, backward, shapes = AWKWARD[kind]
        inputs = {name: np.asarray(generator.normal(size=shape)) for name, shape in shapes.items()}
    else:
        exercise = EXERCISES[LAYERS[kind - len(AWKWARD)]]
        (forward, backward), inputs = exercise.functions(vars(answers)), exercise.draw(generator)
    for name, value in inputs.items():
        if value.dtype == float:
            # Rounding makes exact zeros and ties, and so lands on kinks. 30 saturates a gate.
            value = np.round(value) if generator.random() < 0.3 else value
            inputs[name] = np.asarray(value * generator.choice([1, 1, 1, 0, 1e-3, 30, 1e3]))
    return forward, backward, inputs


@pytest.mark.parametrize("seeds", [range(120), pytest.param(range(1000), marks=pytest.mark.slow)])
def test_right_code_is_never_called_wrong(seeds):
    reports = {seed: check(*awkward_case(seed), seed=seed) for seed in seeds}
    assert {seed: report for seed, report in reports.items() if report.failed} == {}
    verdicts = Counter(report.verdict for report in reports.values())
    print(verdicts)
    assert verdicts["right"] > len(seeds) / 3  # calling everything inconclusive would not do
