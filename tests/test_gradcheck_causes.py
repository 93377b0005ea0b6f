"""The checker's record on planted bugs."""

import numpy as np
import pytest
from planted_bugs import BUGS, answers_with

from minimtvc.course.exercises.catalogue import EXERCISES
from minimtvc.gradcheck import check


def diagnose(bug, seed):
    name, right, wrong, tensor, _ = bug
    exercise = EXERCISES[name]
    inputs = exercise.draw(np.random.default_rng(seed))
    timing = {"time_axis": exercise.time_axis, "lengths": inputs.get("lengths")}
    floats = [name for name, value in inputs.items() if np.ndim(value) and value.dtype == float]
    functions = exercise.functions(answers_with(right, wrong))
    with np.errstate(invalid="ignore"):
        report = check(*functions, inputs, wrt=floats, **timing, seed=seed)
    return report.causes.get(tensor)


@pytest.mark.parametrize("seeds", [[0], pytest.param(range(1, 6), marks=pytest.mark.slow)])
def test_every_bug_is_caught_and_most_are_named(seeds):
    found = [(bug, diagnose(bug, seed)) for seed in seeds for bug in BUGS]
    assert [bug for bug, cause in found if cause is None] == []
    named = sum(cause == bug[-1] for bug, cause in found)
    guessed = [(bug, cause) for bug, cause in found if cause not in (bug[-1], "unknown")]
    print(f"{len(found)} caught, {named} named, {len(guessed)} misnamed")
    print({(*bug[:3], cause) for bug, cause in found if cause != bug[-1]})
    assert len(BUGS) >= 30 and named >= 0.8 * len(found) and guessed == []
