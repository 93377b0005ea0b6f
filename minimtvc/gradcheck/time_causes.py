"""Experiments along time: send gradient in at one step only, and see where it goes wrong."""

import numpy as np

from minimtvc.backend import Array
from minimtvc.gradcheck.case import Case
from minimtvc.gradcheck.report import Diagnosis
from minimtvc.gradcheck.shape_causes import blocks_under
from minimtvc.gradcheck.trees import is_integer_array


def padding_leak(case: Case, name: str) -> Diagnosis | None:
    timeline, subject = case.timeline, case.subject
    if timeline is None or timeline.lengths is None or timeline.lengths.min() == timeline.steps:
        return None
    padding = np.arange(timeline.steps)[:, None] >= timeline.lengths  # (T, B)

    if name in _sequence_inputs(case):
        measured = case.measurements[name]
        wrong, true = (_time_first(case, name, a) for a in (measured.wrong, measured.numeric))
        if wrong[padding].any() and not true[padding].any():
            return Diagnosis("padding_leak", "Padding cannot change the output, yet gets gradient.")

    masked = case.upstream.copy()
    for part in subject.split(masked):
        if timeline.is_sequence(part.shape):
            timeline.time_first(part)[padding] = 0
    if case.fits(name, subject.gradients(masked)[name], masked):
        return Diagnosis("padding_leak", "It is right if d_output is zero on the padding.")

    for other, value in subject.inputs.items():
        if is_integer_array(value) and np.array_equal(value, timeline.lengths):
            unpadded = {other: np.full_like(value, timeline.steps)}
            if case.is_wrong_at(name, unpadded) is False:
                return Diagnosis("padding_leak", "It is right when no sequence has padding.")
    return None


def lost_carry(case: Case, name: str) -> Diagnosis | None:
    """Each step is right by itself, and what goes from step to step is not."""
    witness = next((w for w in _witnesses(case) if _is_wrong_only_across_steps(case, w)), None)
    if witness is None:
        return None
    # This tensor shares the fault if it is right where no carry is needed. A two-way layer
    # has such a step only for each direction's own weights.
    if name != witness and case.by_step and not _is_right_at_some_step(case, name):
        return None
    return Diagnosis(
        "lost_carry",
        f"Gradient that enters at one step reaches {witness} rightly at that step, but not "
        "through other steps. What a step hands back, for h or c, is dropped or incomplete, "
        "or the loop runs the wrong way.",
    )


def overwritten(case: Case, name: str) -> Diagnosis | None:
    """Of the several uses of a tensor, only one counts."""
    witnesses = _witnesses(case) or [other for other in case.measurements if other != name]
    carry_is_intact = any(not case.measurements[w].wrong.any() for w in witnesses)
    for unit, results in (("step", case.by_step), ("output", case.by_output)):
        right = [k for k, (up, found) in enumerate(results) if case.fits(name, found[name], up)]
        wrong = [found[name] for up, found in results if case.differs(name, found[name], up).any()]
        others_vanish = not any(gradient.any() for gradient in wrong)
        if len(right) == 1 and wrong and (others_vanish or (carry_is_intact and unit == "step")):
            return Diagnosis(
                "overwritten",
                f"It is right only when the upstream gradient is confined to {unit} {right[0]}. "
                f"Every {unit}'s share must be added: look for = where += belongs.",
            )
    return None


def blocks_at_one_step(case: Case, name: str) -> Diagnosis | None:
    """The carry spreads one gate's error over all gates, so look where there is no carry."""
    for confined, found in [*case.by_step[:1], *case.by_step[-1:]]:
        if diagnosis := blocks_under(case, name, found[name], confined):
            return diagnosis._replace(evidence=f"Within a single step: {diagnosis.evidence}")
    return None


def _sequence_inputs(case: Case) -> list[str]:
    return [
        name
        for name, measured in case.measurements.items()
        if case.timeline
        and case.timeline.is_sequence(measured.probes.value.shape)
        and not measured.probes.directions
    ]


def _witnesses(case: Case) -> list[str]:
    """The tensors that only the carry can reach: the input sequences, or else a first state."""
    if case.timeline is None:
        return []
    steps = [case.timeline.time_first(part).shape[1:] for part in _sequence_outputs(case)]
    states = [name for name in case.measurements if case.subject.inputs[name].shape in steps]
    return _sequence_inputs(case) or states


def _sequence_outputs(case: Case) -> list[Array]:
    parts = case.subject.split(case.upstream)
    return [part for part in parts if case.timeline and case.timeline.is_sequence(part.shape)]


def _time_first(case: Case, name: str, by_probe: Array) -> Array:
    assert case.timeline is not None
    return case.timeline.time_first(by_probe.reshape(case.subject.inputs[name].shape))


def _is_right_at_some_step(case: Case, name: str) -> bool:
    return any(not case.differs(name, found[name], up).any() for up, found in case.by_step)


def _is_wrong_only_across_steps(case: Case, name: str) -> bool:
    measured = case.measurements[name]
    if not measured.wrong.any():
        return False
    if name not in _sequence_inputs(case):  # a first state
        right = [case.fits(name, found[name], up) for up, found in case.by_step]
        return right[0] and not any(right[1:])
    if not case.by_step:  # a loss or a final state, whose gradient enters at the end
        assert case.timeline is not None
        wrong, lengths = _time_first(case, name, measured.wrong), case.timeline.lengths
        last = wrong[-1] if lengths is None else wrong[lengths - 1, np.arange(len(lengths))]
        stops_dead = (
            not wrong[-1].any() and not _time_first(case, name, measured.analytic)[:-1].any()
        )
        return bool(wrong[0].any() and (stops_dead or not last.any()))
    wrong_at = [
        _time_first(case, name, case.differs(name, found[name], confined))
        for confined, found in case.by_step
    ]
    within = any(wrong[step].any() for step, wrong in enumerate(wrong_at))
    return not within and any(wrong.any() for wrong in wrong_at)
