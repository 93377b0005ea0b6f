"""The two kinds of exercise in writing code: a backward pass, and one plain function."""

import copy
import inspect
import itertools
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from minimtvc.course.exercises import starters
from minimtvc.course.exercises.credit import work_in
from minimtvc.course.exercises.differencing import differentiates_numerically
from minimtvc.course.exercises.exercise import (
    Answer,
    Attempt,
    Exercise,
    called_like,
    describe_failure,
)
from minimtvc.errors import InputError
from minimtvc.gradcheck import check
from minimtvc.gradcheck.debugging import wrong_forward_line
from minimtvc.seeds import derive_seed
from minimtvc.trees import is_float, leaves

EXAMPLES = 8  # in the starter of an instructor's ValueExercise


@dataclass(frozen=True, kw_only=True)
class GradientExercise(Exercise):
    """Homework gives `forward` away. In practice the student writes it, and ours is the key."""

    forward: Callable[..., tuple[Any, Any]]
    draw: Callable[[np.random.Generator], dict[str, Any]]  # forward's inputs, by name
    constants: Sequence[str] = ()  # float inputs that need no gradient
    time_axis: int | None = None  # with it, an input named `lengths` counts along that axis
    halves: Sequence[str] = ()  # what the two halves of the output's last axis are, if it has two
    helpers: Sequence[Callable[..., Any]] = ()  # functions that `forward` calls
    weights: Mapping[str, float] = field(default_factory=dict)  # by input, for partial credit

    @property
    def answer_names(self) -> tuple[str, ...]:
        return f"{self.identifier}_forward", f"{self.identifier}_backward"

    def functions(self, answer: Answer) -> tuple[Any, Any]:
        """The student's forward and backward. In homework, their file need not keep ours."""
        forward, backward = self.answer_names
        if self.kind == "practice" and forward not in answer:
            raise InputError(f"The answer must define {forward}.")

        def unwritten(d_output: Any, cache: Any) -> None:
            raise InputError(f"The answer must define {backward}.")

        theirs = called_like(self.forward, answer.get(forward, self.forward))
        return theirs, answer.get(backward, unwritten)

    def code(self, student: str, class_seed: int = 0) -> str:
        forward, backward = self.answer_names
        write = starters.without_body if self.kind == "practice" else starters.with_body
        entries = ", ".join(f'"{name}"' for name in self._wrt(self.draw(np.random.default_rng(0))))
        task = (
            textwrap.fill(f"Return a dict with the gradients of {entries}.", 88) + "\n\n"
            "d_output is laid out like forward's output, and each gradient like its input.\n"
            "Leave d_output and the cache as they were."
        )
        functions = (
            write(forward, self.forward),
            starters.unwritten(backward, ["d_output", "cache"], task),
        )
        if self.file and self.kind != "practice":
            around = starters.surroundings(self.forward).replace("import numpy as np\n", "")
            return starters.module_text([], *filter(None, [around.lstrip("\n")]), *functions)
        return starters.module_text(self.helpers, *functions)

    def attempt(self, answer: Answer, generator: np.random.Generator) -> Attempt:
        inputs, (forward, backward) = self.draw(generator), self.functions(answer)
        wrt, expected = self._wrt(inputs), self.forward(**copy.deepcopy(inputs))[0]
        shapes = ", ".join(f"{name} {np.shape(inputs[name])}" for name in wrt)
        passed = dict.fromkeys(["forward", *wrt] if self.kind == "practice" else wrt, False)
        search = partial(wrong_forward_line, lambda: forward(**copy.deepcopy(inputs))[0], expected)
        result = None
        try:
            result = forward(**copy.deepcopy(inputs))
            if not isinstance(result, tuple) or len(result) != 2:
                return Attempt(passed, "forward must return a pair: (output, cache).")
            # Otherwise a forward of zeros and a backward of zeros would agree.
            if problem := difference(result[0], expected):
                where = self._where_it_differs(result[0], expected, inputs)
                feedback = f"The output of forward is wrong. {where}{problem}\nWith {shapes}."
                return Attempt(passed, feedback, None, search, is_forward_wrong=True)
            if "forward" in passed:
                passed["forward"] = True
            lengths = inputs.get("lengths") if self.time_axis is not None else None
            seed = int(generator.integers(2**32))
            report = check(
                forward,
                backward,
                inputs,
                wrt=wrt,
                time_axis=self.time_axis,
                lengths=lengths,
                seed=seed,
                locate=False,
            )
        except NotImplementedError as error:
            return Attempt(passed, describe_failure(error))
        except (Exception, SystemExit) as error:
            feedback = f"{describe_failure(error)}\nWith {shapes}."
            if result is None:
                return Attempt(passed, feedback, None, search, is_forward_wrong=True)
            return Attempt(passed, feedback)
        passed |= {name: found.verdict == "right" for name, found in report.findings.items()}
        return Attempt(passed, f"With {shapes}:", report, report.search)

    def _where_it_differs(self, found: Any, expected: Any, inputs: dict[str, Any]) -> str:
        """For an output that is a sequence: at which steps, in which rows, in which direction."""
        if self.time_axis != 0 or np.ndim(expected) != 3 or np.shape(found) != expected.shape:
            return ""
        wrong = ~np.isclose(found, expected, rtol=1e-7, atol=1e-9)  # (T, B, width)
        facts = [f"It first differs at step {wrong.any(axis=(1, 2)).argmax()}, counted from 0."]
        if (lengths := inputs.get("lengths")) is not None:
            is_real = np.arange(len(wrong))[:, None] < lengths
            if not wrong[is_real].any():
                facts.append("It is wrong only on the padding.")
            elif not wrong[:, lengths == len(wrong)].any():
                facts.append("It is wrong only for the sequences that have padding.")
        halves = np.array_split(wrong, 2, axis=2)
        if len(self.halves) == 2 and halves[0].any() != halves[1].any():
            facts.append(f"It is wrong only in {self.halves[int(halves[1].any())]}.")
        return " ".join([*facts, ""])

    def rehearse(self, answer: Answer, generator: np.random.Generator) -> None:
        forward, backward = self.functions(answer)
        output, cache = forward(**self.draw(generator))
        backward(copy.deepcopy(output), cache)  # any d_output of the right shape will do

    def gradient_weights(self) -> Mapping[str, float] | None:
        return None if self.kind == "rule" else {**work_in(self.forward), **self.weights}

    def is_numerical(self, answer: Answer, generator: np.random.Generator) -> bool:
        return differentiates_numerically(*self.functions(answer), self.draw(generator), generator)

    def _wrt(self, inputs: dict[str, Any]) -> list[str]:
        arrays = [name for name, value in inputs.items() if isinstance(value, np.ndarray)]
        return [name for name in arrays if is_float(inputs[name]) and name not in self.constants]


@dataclass(frozen=True, kw_only=True)
class ValueExercise(Exercise):
    key: Callable[..., Any]  # the student gets its signature and docstring, and not its body
    draw: Callable[[np.random.Generator], dict[str, Any]]  # its arguments, by name
    trials: int = 30

    @property
    def answer_names(self) -> tuple[str, ...]:
        return (self.identifier,)

    def functions(self, answer: Answer) -> tuple[Any]:
        return (called_like(self.key, answer[self.identifier]),)

    @property
    def checked_as(self) -> str:
        return f"{self.identifier}.py" if self.file else self.name

    def code(self, student: str, class_seed: int = 0) -> str:
        """An instructor's file holds the key, so its starter brings worked examples instead."""
        stub = starters.without_body(self.identifier, self.key)
        if not self.file:
            return starters.module_text([], stub)
        generator = np.random.default_rng(derive_seed("examples", self.name))
        draws = [self.draw(generator) for _ in range(EXAMPLES)]
        rows = [starters.literal((each, self.key(**copy.deepcopy(each)))) for each in draws]
        examples = (
            "# The check uses these arguments and results. Your grade rests on others.\n"
            f"EXERCISE = worked_examples(\n    {self.name!r},\n    {list(self.hints)!r},\n"
            + "".join(f"    {row},\n" for row in rows)
            + ")\n"
        )
        return starters.module_text([worked_examples], stub, examples)

    def attempt(self, answer: Answer, generator: np.random.Generator) -> Attempt:
        arguments = self.draw(generator)
        found = self.functions(answer)[0](**copy.deepcopy(arguments))
        problem = difference(found, self.key(**copy.deepcopy(arguments)))
        with np.printoptions(precision=3, threshold=20):
            shown = [
                f"{name} = {_sketch(v) if getattr(v, 'size', 0) > 12 else repr(v)}"
                for name, v in arguments.items()
                if not callable(v)
            ]
        feedback = "\n  ".join([f"The result is wrong. {problem} The arguments were:", *shown])
        return Attempt({"result": problem is None}, feedback if problem else "")

    def rehearse(self, answer: Answer, generator: np.random.Generator) -> None:
        self.functions(answer)[0](**self.draw(generator))


def worked_examples(name: str, hints: Sequence[str], *examples: tuple[Any, Any]) -> ValueExercise:
    """An exercise with no key, which goes through these pairs of arguments and a result."""
    turns, results = itertools.cycle(examples), {starters.literal(a): r for a, r in examples}

    def key(**arguments: Any) -> Any:
        return results[starters.literal(arguments)]

    parameters = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in examples[0][0]
    ]
    vars(key)["__signature__"] = inspect.Signature(parameters)
    return ValueExercise(name=name, title=name, hints=hints, key=key, draw=lambda _: next(turns)[0])


def weighted(exercise: Exercise, weights: Mapping[str, float]) -> Exercise:
    """With an instructor's weights for some of its gradients."""
    if not weights:
        return exercise
    if not isinstance(exercise, GradientExercise) or exercise.gradient_weights() is None:
        raise InputError(f"{exercise.name} is all or nothing, so it has no weights.")
    known = exercise._wrt(exercise.draw(np.random.default_rng(0)))
    if not all(name in known and 0 < weight < np.inf for name, weight in weights.items()):
        raise InputError(f"{exercise.name} takes weights above 0, for {', '.join(known)}.")
    return replace(exercise, weights={**exercise.weights, **weights})


def difference(found: Any, expected: Any) -> str | None:
    """Say how `found` differs, or return None. Tuples and dicts are compared part by part."""
    if isinstance(expected, tuple | dict):
        if list(leaves(found)) != list(leaves(expected)) and not _same_keys(found, expected):
            kind = type(expected).__name__
            return f"It must be a {kind} of {len(expected)}, and is {_sketch(found)}."
        keys = expected if isinstance(expected, dict) else range(len(expected))
        problems = ((key, difference(found[key], expected[key])) for key in keys)
        return next((f"Part {key}: {problem}" for key, problem in problems if problem), None)
    if isinstance(expected, list):
        same = isinstance(found, list | tuple | np.ndarray) and np.array_equal(found, expected)
        return None if same else f"It is {_sketch(found)}, and must be {expected}."
    if np.asarray(found).dtype.kind not in "fiub" or np.shape(found) != np.shape(expected):
        return f"It must have shape {np.shape(expected)}, and is {_sketch(found)}."
    found, expected = np.asarray(found), np.asarray(expected)
    wrong = ~np.isclose(found, expected, rtol=1e-7, atol=1e-9)
    if not wrong.any():
        return None
    index = tuple(map(int, np.argwhere(wrong)[0]))
    place = f"{wrong.sum()} of {wrong.size} values differ. At {index} it" if index else "It"
    overflow = "" if np.isfinite(found[index]) else " Has an exp overflowed, or a log met 0?"
    return f"{place} is {found[index]:.9g}, and must be {expected[index]:.9g}.{overflow}"


def _same_keys(found: Any, expected: Any) -> bool:
    return isinstance(found, dict) and isinstance(expected, dict) and set(found) == set(expected)


def _sketch(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of shape {value.shape}"
    return repr(value) if len(repr(value)) < 60 else f"a {type(value).__name__}"
