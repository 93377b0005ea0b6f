"""Experiments that name the cause of a wrong gradient.

The first ask whether it is the true one, rescaled or rearranged. The rest send gradient in at
one time step only, and see where it goes wrong.
"""

import itertools
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from minimtvc.backend import Array
from minimtvc.gradcheck.case import Case
from minimtvc.gradcheck.report import Diagnosis
from minimtvc.trees import is_integer_array, reachable_arrays


def ignored_upstream(case: Case, name: str) -> Diagnosis | None:
    gradient = case.gradients[name]
    is_loss = case.upstream.size == 1
    if is_loss and (case.upstream[0] == 1 or not case.fits(name, case.upstream[0] * gradient)):
        return None  # a loss may ignore it, and then that is not the fault
    if gradient.any() and np.array_equal(case.subject.gradients(2 * case.upstream)[name], gradient):
        remedy = " Multiplied by it, this is right." * is_loss
        return Diagnosis("ignores_upstream", f"Doubling d_output changes nothing.{remedy}")
    return None


def unused_output(case: Case, name: str) -> Diagnosis | None:
    for index, (confined, found) in enumerate(case.by_output if len(case.by_output) > 1 else []):
        is_ignored = not any(gradient.any() for gradient in found.values())
        if is_ignored and case.fits(name, case.gradients[name], case.upstream - confined):
            evidence = f"d_output[{index}] changes nothing, and without it the gradient is right."
            return Diagnosis("unused_output", evidence)
    return None


def clipped(case: Case, name: str) -> Diagnosis | None:
    measured = case.measurements[name]
    bound = np.abs(measured.analytic).max()
    is_clip = (
        np.abs(np.clip(measured.numeric, -bound, bound) - measured.analytic) <= measured.allowance
    )
    if measured.probes.directions or not bound or not is_clip.all() or measured.wrong.all():
        return None
    return Diagnosis(
        "clipped", f"It is the true gradient, cut off at ±{bound:.6g}. Check it before clipping."
    )


def rescaled(case: Case, name: str) -> Diagnosis | None:
    measured, gradient = case.measurements[name], case.gradients[name]
    if case.fits(name, -gradient):
        return Diagnosis("wrong_sign", "Negated, it is right.")
    visible = np.abs(measured.numeric) > measured.allowance
    true = measured.numeric[visible]
    if len(true) < 2:  # one number is always a multiple of another
        return None
    factor = measured.analytic[visible] @ true / (true @ true)
    if not factor or not case.fits(name, gradient / factor):
        return None
    evidence = f"It is {factor:.6g} times the true gradient."
    ratio = max(abs(factor), 1 / abs(factor))
    for what, count in _counts(case):
        if count > 1 and abs(ratio - count) < 1e-4:
            verb = "a mean where there should be a sum" if abs(factor) < 1 else "a missing mean"
            evidence += f" {count} is {what}: look for {verb}."
            break
    return Diagnosis("constant_factor", evidence)


def _counts(case: Case) -> Iterator[tuple[str, int]]:
    shapes = {name: getattr(value, "shape", ()) for name, value in case.subject.inputs.items()}
    for name, shape in shapes.items():
        for axis, length in enumerate(shape):
            yield f"the length of axis {axis} of {name}", length
    for name, shape in shapes.items():
        yield f"the first two axes of {name} together", int(np.prod(shape[:2]))
        yield f"the size of {name}", int(np.prod(shape))


def transposed(case: Case, name: str) -> Diagnosis | None:
    gradient = case.gradients[name]
    if gradient.ndim < 2:
        return None
    if case.fits(name, gradient.swapaxes(-1, -2)):
        return Diagnosis("transposed", "With its last two axes exchanged, it is right.")
    if case.fits(name, gradient.reshape(gradient.shape[::-1]).T):
        return Diagnosis("transposed", "It is the transpose, reshaped. reshape does not transpose.")
    return None


def transposed_in_cache(case: Case, name: str) -> Diagnosis | None:
    """A square matrix fits either way round, so hand backward each one transposed."""
    subject = case.subject
    for other in subject.wrt:
        value = subject.inputs[other]
        if value.ndim != 2 or value.shape[0] != value.shape[1] or value.size == 1:
            continue
        call = subject.forward({other: value.copy()})
        for held in reachable_arrays([call.inputs[other], call.cache]):
            if held.flags.writeable and np.array_equal(held, value):
                held[...] = value.T
        if case.fits(name, subject.backward(subject.d_output(case.upstream), call.cache).get(name)):
            return Diagnosis("transposed", f"It is right if backward is handed {other} transposed.")
    return None


def blocks(case: Case, name: str) -> Diagnosis | None:
    return blocks_under(case, name, case.gradients[name], case.upstream)


def blocks_under(case: Case, name: str, gradient: Array, upstream: Array) -> Diagnosis | None:
    """Is the error confined to whole blocks, as when gates are stacked along one axis?"""
    measured = case.measurements[name]
    if measured.probes.directions:
        return None
    wrong = case.differs(name, gradient, upstream).reshape(gradient.shape)
    visible = (np.abs(measured.slopes @ upstream) > measured.allowance).reshape(gradient.shape)
    for axis, count in _block_layouts(case, gradient.shape):
        is_wrong = [block.any() for block in np.split(wrong, count, axis)]
        shown = zip(np.split(wrong, count, axis), np.split(visible, count, axis), strict=True)
        # A stray entry is no block: each wrong block must be wrong all along its axis.
        others = tuple(k for k in range(gradient.ndim) if k != axis)
        whole = all((bad.any(others) >= seen.any(others)).all() for bad, seen in shown if bad.any())
        bad = [int(index) for index in np.flatnonzero(is_wrong)]
        width = gradient.shape[axis] // count
        where = " and ".join(f"{k * width}:{(k + 1) * width}" for k in bad) + f" of axis {axis}"
        if len(bad) == 2:
            pieces = np.split(gradient, count, axis)
            pieces[bad[0]], pieces[bad[1]] = pieces[bad[1]], pieces[bad[0]]
            if case.fits(name, np.concatenate(pieces, axis), upstream):
                return Diagnosis("swapped_blocks", f"It is right with {where} exchanged.")
        if whole and count > 2 and 0 < len(bad) <= count // 2 and (visible & ~wrong).any():
            numbers = " and ".join(str(k + 1) for k in bad)
            return Diagnosis("gate_block", f"Only block {numbers} of {count} is wrong: {where}.")
    return None


def _block_layouts(case: Case, shape: tuple[int, ...]) -> Iterator[tuple[int, int]]:
    """(axis, number of blocks), for blocks as wide as an output or, failing that, an input."""
    shapes = [shape for shape in case.subject.shapes if shape]
    shapes = shapes or [np.shape(case.subject.inputs[name]) for name in case.subject.wrt]
    widths = {shape[-1] // halves for shape in shapes if shape for halves in (1, 2)} - {0, 1}
    for count, axis in itertools.product((4, 3, 2), range(len(shape))):
        is_time = case.timeline and case.timeline.is_sequence(shape) and axis == case.timeline.axis
        if shape[axis] % count == 0 and shape[axis] // count in widths and not is_time:
            yield axis, count


def repeated_indices(case: Case, name: str) -> Diagnosis | None:
    measured, gradient = case.measurements[name], case.gradients[name]
    if measured.probes.directions or gradient.ndim == 0:
        return None
    wrong = measured.wrong.reshape(gradient.shape)
    for source, ids in case.subject.inputs.items():
        if not is_integer_array(ids) or ids.max(initial=0) < 2:  # 0 and 1 alone may be a mask
            continue
        values, counts = np.unique(ids, return_counts=True)
        for axis in {0, gradient.ndim - 1}:
            rows = np.unique(np.nonzero(wrong)[axis])
            is_confined = np.isin(rows, values[counts > 1]).all()
            if is_confined and _is_right_without_repeats(case, name, source):
                return Diagnosis(
                    "repeated_indices",
                    f"Only indices that occur twice in {source} are wrong: {rows.tolist()}. "
                    "`grad[ids] += ...` keeps one of each; np.add.at adds them all.",
                )
    return None


def _is_right_without_repeats(case: Case, name: str, source: str) -> bool:
    ids, measured = case.subject.inputs[source], case.measurements[name]
    if (rows := len(measured.probes.value)) >= ids.size:
        distinct = {source: np.arange(rows)[: ids.size].reshape(ids.shape)}
        with suppress(IndexError, ValueError):
            return case.is_wrong_at(name, distinct) is False
    if case.subject.shapes[0][: ids.ndim] != ids.shape:
        return False
    # There are too few rows for that. One position's gradient alone then arrives whole, or is lost.
    outcomes = []
    for position in np.ndindex(ids.shape):
        confined = np.zeros_like(case.upstream)
        case.subject.split(confined)[0][position] = 1
        gradient = case.subject.gradients(confined)[name]
        outcomes.append(case.fits(name, gradient, confined) or (None if gradient.any() else False))
    return None not in outcomes and any(outcomes)


def all_zero(case: Case, name: str) -> Diagnosis | None:
    if case.gradients[name].any():
        return None
    return Diagnosis("all_zero")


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
        "through other steps. What a step hands back is dropped or incomplete, "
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
                f"The other {unit}s' shares are left out, or are overwritten (= for +=).",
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
