"""Practice with no backward pass. Each docstring is the task, and each body the answer key."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from minimtvc import decoding
from minimtvc.backend import Array
from minimtvc.course.exercises.keys import arrays, sizes
from minimtvc.course.exercises.kinds import ValueExercise
from minimtvc.course.exercises.parts import adam_part, search_part
from minimtvc.course.exercises.practice_sequences import draw_rnn, rnn_through_time
from minimtvc.decoding.beam import Beam
from minimtvc.evaluation import Scorer
from minimtvc.gradcheck.numerical import central_difference
from minimtvc.layers import Parameter
from minimtvc.models.language_models import add_k
from minimtvc.tokens import END
from minimtvc.training.adam import adam_update, clip_gradients, global_norm

practice = partial(ValueExercise, kind="practice")


def smoothing(counts: Array, k: float) -> Array:
    """Add-k smoothing: pretend to have seen every word k more times.

    counts: (C, V), how often each of V words followed each of C contexts. k is above 0.
    Return p: (C, V), in which p[c, w] is the probability of word w after context c.
    """
    return np.array([add_k(row, k) for row in counts])


def perplexity(log_probabilities: Sequence[Array]) -> float:
    """exp(the mean of -log p), in which every word of every sentence counts equally.

    log_probabilities: a list with an array for each sentence, of its words' natural log p.
    """
    return decoding.perplexity(log_probabilities)


def draw_perplexity(generator: Generator) -> dict[str, Any]:
    return {"log_probabilities": [-generator.exponential(size=n) for n in sizes(generator, 3)]}


def unroll(x: Array, h_0: Array, W_x: Array, W_h: Array, b: Array) -> Array:
    """h_t = tanh(W_x x_t + W_h h_{t-1} + b), for every step.

    x: (T, B, D). h_0: (B, H), the state before the first step. W_x: (H, D). W_h: (H, H). b: (H,).
    Return h: (T, B, H), which does not include h_0.
    """
    return rnn_through_time(x, h_0, W_x, W_h, b)[0]


def numerical_gradient(f: Callable[[Array], float], x: Array, step: float) -> Array:
    """The gradient of f at x by central differences, one entry at a time.

    f takes an array like x, which may have any shape, and returns one number.
    Return an array like x.
    """

    def slope(unit: Array) -> Array:
        return central_difference(lambda t: f(x + t * unit), 0, step)

    return np.reshape([slope(unit.reshape(x.shape)) for unit in np.eye(x.size)], x.shape)


def draw_numerical_gradient(generator: Generator) -> dict[str, Any]:
    x, W = generator.normal(size=(2, *sizes(generator, int(generator.integers(1, 3)))))
    return {"f": lambda x: float(np.sin((W * x).sum())), "x": x, "step": 0.01}


def clipping(gradients: dict[str, Array], max_norm: float) -> dict[str, Array]:
    """Clip by the global norm.

    Take all the gradients as one long vector. If it is longer than max_norm, shorten it to
    that length, in the same direction. Return a dict with the same names.
    """
    parameters = {name: Parameter(gradient) for name, gradient in gradients.items()}
    for parameter in parameters.values():
        parameter.grad += parameter.value
    clip_gradients(parameters.values(), global_norm(parameters.values()), max_norm)
    return {name: parameter.grad for name, parameter in parameters.items()}


def draw_clipping(generator: Generator) -> dict[str, Any]:
    return {"gradients": arrays(generator, W=(2, 3), b=3), "max_norm": generator.uniform(0.3, 2.3)}


def adam(
    value: Array, grad: Array, mean: Array, square: Array, step: int, learning_rate: float
) -> tuple[Array, Array, Array]:
    """Adam's update number `step`, counted from 1. All four arrays have one shape.

        mean   <- 0.9 mean + 0.1 grad
        square <- 0.999 square + 0.001 grad^2
        value  <- value - learning_rate * m / (sqrt(s) + 1e-8)

    m and s are the new mean and square, corrected for having started at 0: divided by
    1 - 0.9^step and by 1 - 0.999^step. Return the new (value, mean, square), uncorrected.
    """
    adam_update(value, grad, mean, square, step, learning_rate)
    return value, mean, square


def draw_adam(generator: Generator) -> dict[str, Any]:
    value, grad, mean, root = generator.normal(size=(4, *sizes(generator, 2)))
    scale = 10.0 ** generator.integers(-7, 1)  # small gradients show where the 1e-8 went
    state = {
        "value": value,
        "grad": scale * grad,
        "mean": scale * mean,
        "square": (scale * root) ** 2,
    }
    return state | {"step": int(generator.integers(1, 20)), "learning_rate": 0.01}


def beam_search(
    next_log_p: Callable[[tuple[int, ...]], Array], end: int, width: int, max_words: int
) -> list[int]:
    """Beam search. next_log_p(words) gives log p(next word | the tuple of words so far): (V,).

    Start with the empty sentence. At each of max_words steps, extend every unfinished sentence
    by every word, and keep the extensions with the highest total log p: `width` of them, less
    the number of sentences that are finished already. One that ends in `end` is finished.

    Return, as a list of word ids with its `end`, the finished sentence with the highest
    log p per word. If none is finished, return the best unfinished one.
    """
    beam = Beam(width)
    for _ in range(max_words):
        if beam.live:
            beam.advance(np.array([next_log_p(hypothesis.words) for hypothesis in beam.live]))
    return list(beam.winner().words)


def draw_beam_search(generator: Generator) -> dict[str, Any]:
    seed, width, max_words = map(int, generator.integers([0, 1, 2], [2**32, 5, 7]))

    def next_log_p(words: Sequence[int]) -> Array:
        return np.log(np.random.default_rng([seed, len(words), *words]).dirichlet(np.ones(5)))

    return {"next_log_p": next_log_p, "end": END, "width": width, "max_words": max_words}


def rouge_l(prediction: list[str], references: list[list[str]]) -> float:
    """ROUGE-L of one sentence, from 0 to 1. A sentence is a list of words.

    With L the length of the longest common subsequence of the prediction and a reference,
    P is the largest L / len(prediction) and R the largest L / len(reference), each over all
    the references. Return (1 + 1.2^2) P R / (R + 1.2^2 P), or 0 if nothing is in common.
    """
    texts = [" ".join(reference) for reference in references]
    return Scorer(["ROUGE-L"]).score({"": " ".join(prediction)}, {"": texts})["ROUGE-L"] / 100


def draw_rouge_l(generator: Generator) -> dict[str, Any]:
    words = ["a", "red", "blue", "square", "cross", "moves", "left"]
    first, *rest = (generator.choice(words, n).tolist() for n in generator.integers(1, 8, 3))
    return {"prediction": first, "references": rest}


SMOOTHING = practice(
    name="smoothing",
    title="Add-k smoothing",
    key=smoothing,
    draw=lambda g: {"counts": g.poisson(1, sizes(g, 2)), "k": g.uniform(0.01, 1)},
    hints=("Each row must sum to 1.", "Add k first. Then sum with axis=1 and keepdims=True."),
)
PERPLEXITY = practice(
    name="perplexity",
    title="Perplexity",
    key=perplexity,
    draw=draw_perplexity,
    hints=("A mean of the sentences' means lets a short one count too much.", "np.concatenate."),
)
UNROLL = practice(
    name="unroll",
    title="Unrolling the vanilla RNN",
    key=unroll,
    draw=draw_rnn,
    hints=(
        "One loop over the first axis of x, with the same weights at every step.",
        "Examples are rows, so W_h h is written h @ W_h.T.",
    ),
)
NUMERICAL_GRADIENT = practice(
    name="numerical-gradient",
    title="Central differences",
    key=numerical_gradient,
    draw=draw_numerical_gradient,
    hints=(
        "np.ndindex(x.shape) visits every entry.",
        "Put each entry back before you move the next. The two points are 2 * step apart.",
    ),
)
CLIPPING = practice(
    name="clipping",
    title="Clipping by the global norm",
    key=clipping,
    draw=draw_clipping,
    hints=(
        "There is one norm, over all the arrays, and so one factor.",
        "A gradient that is short enough is left alone: the factor is never above 1.",
    ),
)
ADAM = practice(
    name="adam",
    title="Adam",
    key=adam,
    draw=draw_adam,
    part=adam_part,
    hints=(
        "Update both averages first, and use the new ones.",
        "The correction is for this step's move only. The 1e-8 goes outside the root.",
    ),
)
BEAM_SEARCH = practice(
    name="beam-search",
    title="Beam search",
    key=beam_search,
    draw=draw_beam_search,
    part=search_part,
    trials=100,
    hints=(
        "Keep two lists of (total log p, words): the unfinished and the finished.",
        "Sort the extensions of all the sentences together, and not each sentence's apart.",
        "Divide by the length, `end` included, only when you choose the winner.",
    ),
)
ROUGE_L = practice(
    name="rouge-l",
    title="ROUGE-L",
    key=rouge_l,
    draw=draw_rouge_l,
    trials=100,
    hints=(
        "A subsequence may skip words. Fill a table of L for every pair of beginnings.",
        "If the last words match, L is 1 more than without both. If not, drop either one.",
        "P and R may each come from a different reference.",
    ),
)
