"""A feed-forward layer and an attention score for each student."""

from typing import Any

from numpy.random import Generator

from minimtvc.course.exercises.keys import arrays, sizes
from minimtvc.course.exercises.own import GATES, JOINS, SQUASHES, OwnExercise, Recipe
from minimtvc.course.exercises.parts import AttentionPart
from minimtvc.course.exercises.practice_layers import draw_attention


class LayerRecipe(Recipe):
    def source(self, name: str) -> str:
        self.lines += ["x_n = x @ W.T + b", "r_n = x @ V.T"]
        self._join("n", JOINS)
        self._apply("n", "z_n", SQUASHES)
        self._apply("g", self._pick(["x_n", "r_n"]), GATES)
        self.lines += [f"h = {self._either('g')} * n", f"y = h @ U.T {self._pick('+-')} x"]
        about = [
            "Your own feed-forward layer.\n",
            "x, y: (N, D). W, V: (H, D). b: (H,). U: (D, H).",
        ]
        return self._function(name, ["x", "W", "b", "V", "U"], about, "y")


class ScoreRecipe(Recipe):
    def source(self, name: str) -> str:
        self.lines += ["projected = query @ W_d.T", "r_n = projected[:, None, :]", "x_n = keys"]
        self._join("n", JOINS)
        self._apply("n", "z_n", SQUASHES)
        self._apply("g", self._pick(["x_n", "r_n"]), GATES)
        self.lines += [
            f"hidden = {self._either('g')} * n",
            "scores = hidden @ w",
            "is_real = np.arange(keys.shape[1]) < lengths[:, None]",
            "e = np.exp(scores) * is_real",
            "weights = e / e.sum(axis=1, keepdims=True)  # a softmax over the real steps",
            "context = (weights[:, :, None] * values).sum(axis=1)",
        ]
        about = [
            "Attention with your own score. Row b has lengths[b] real steps.\n",
            "query: (B, H). keys: (B, S, A). values: (B, S, M). W_d: (A, H). w: (A,).",
        ]
        inputs = ["query", "keys", "values", "lengths", "W_d", "w"]
        return self._function(name, inputs, about, "context")


def _draw_layer(generator: Generator) -> dict[str, Any]:
    N, D, H = sizes(generator, 3)
    return arrays(generator, x=(N, D), W=(H, D), b=H, V=(H, D), U=(D, H))


_HINTS = (
    "Undo the forward lines from the last to the first, one gradient on each line.",
    "Count each value's uses in forward. Its gradient has one term for each.",
)
EXERCISES = (
    OwnExercise(
        name="own-layer",
        title="Your own feed-forward layer",
        recipe=LayerRecipe,
        draw=_draw_layer,
        hints=(*_HINTS, "x is used three times."),
    ),
    OwnExercise(
        name="own-score",
        title="Your own attention score",
        recipe=ScoreRecipe,
        draw=draw_attention,
        part=AttentionPart(("W_d", "w")),
        hints=(*_HINTS, "r_n is copied to every step, so its gradient is a sum over the steps."),
    ),
)
