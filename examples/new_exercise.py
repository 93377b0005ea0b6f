"""An instructor's own homework. It holds no answer, so students can be given this file."""

import numpy as np

from minimtvc.course.exercises import GradientExercise


def logistic(z):
    return 1 / (1 + np.exp(-z))


def gated_linear(x, W, V):
    """y = (W x) * logistic(V x). x: (N, D). W, V: (H, D). Returns (y, cache), with y: (N, H)."""
    value, gate = x @ W.T, logistic(x @ V.T)
    return value * gate, {"x": x, "W": W, "V": V, "value": value, "gate": gate}


def draw(generator):
    N, D, H = generator.permutation([2, 3, 4])
    shapes = {"x": (N, D), "W": (H, D), "V": (H, D)}
    return {name: generator.uniform(-0.8, 0.8, shape) for name, shape in shapes.items()}


EXERCISE = GradientExercise(
    name="gated-linear",
    title="The gated linear unit",
    forward=gated_linear,
    draw=draw,
    helpers=[logistic],
    hints=["Start with the product rule.", "x is used twice."],
)
