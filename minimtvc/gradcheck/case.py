"""A failed check, set up for experiments: other upstream gradients, and other inputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from minimtvc.backend import Array
from minimtvc.errors import InputError
from minimtvc.gradcheck.numerical import Measurement, Probes, measure
from minimtvc.gradcheck.subject import Subject
from minimtvc.trees import is_float


class Timeline:
    """Which arrays are sequences, and where their padding is."""

    def __init__(self, subject: Subject, axis: int, lengths: Any) -> None:
        floats = [np.shape(value) for value in subject.inputs.values() if is_float(value)]
        # Sequences have an axis more than states and weights do.
        widest = max([*subject.shapes, *floats], key=len)
        if not -len(widest) <= axis < len(widest):
            raise InputError(f"time_axis is {axis}, but no array has that many axes.")
        self.axis, self.ndim, self.steps = axis % len(widest), len(widest), widest[axis]
        self.step_shape = tuple(np.delete(widest, axis))
        self.lengths = None if lengths is None else np.asarray(lengths)
        if self.lengths is not None and (
            self.lengths.shape != self.step_shape[:1] or self.lengths.max() > self.steps
        ):
            raise InputError(
                f"lengths must give each sequence's length, but is {lengths} for an array of "
                f"shape {widest} with time_axis={axis}."
            )

    def is_sequence(self, shape: tuple[int, ...]) -> bool:
        fits = len(shape) == self.ndim and shape[self.axis] == self.steps
        return fits and (
            self.lengths is None or np.delete(shape, self.axis)[0] == len(self.lengths)
        )

    def time_first(self, array: Array) -> Array:
        """A view of a sequence as (T, B, ...)."""
        return np.moveaxis(array, self.axis, 0)


@dataclass(frozen=True)
class Case:
    subject: Subject
    upstream: Array
    gradients: Mapping[str, Array]
    measurements: Mapping[str, Measurement]
    timeline: Timeline | None
    generator: np.random.Generator

    def differs(self, name: str, gradient: Array | None, upstream: Array) -> Array:
        """Probe by probe: is `gradient` not the true one for this upstream gradient?"""
        measured = self.measurements[name]
        if gradient is None or gradient.shape != measured.probes.value.shape:
            return np.ones(measured.probes.total, bool)
        true = measured.slopes @ upstream
        allowance = measured.allowance + 1e-5 * np.abs(np.nan_to_num(true)).max()
        return ~(np.abs(measured.probes.project(gradient) - true) <= allowance) & np.isfinite(true)

    def fits(self, name: str, gradient: Array | None, upstream: Array | None = None) -> bool:
        """Is `gradient` the true one, and that one more than zeros?"""
        upstream = self.upstream if upstream is None else upstream
        measured = self.measurements[name]
        is_visible = (np.abs(measured.slopes @ upstream) > measured.allowance).any()
        return bool(is_visible and not self.differs(name, gradient, upstream).any())

    def is_wrong_at(self, name: str, changes: Mapping[str, Any]) -> bool | None:
        """Check the gradient again at other inputs. None if that shows nothing."""
        with np.errstate(all="ignore"):
            moved = self.subject.at(changes)
            value = moved.inputs[name]
            gradient = moved.gradients(self.upstream)[name]
            probes = Probes(value, [self.generator.normal(size=value.shape) for _ in range(2)])
            again = measure(moved, name, probes, self.upstream, gradient)
        return True if again.wrong.any() else False if again.confirmed.all() else None

    @cached_property
    def by_step(self) -> list[tuple[Array, dict[str, Array]]]:
        """For each step: the upstream gradient confined to it, and what backward makes of that."""
        timeline, results = self.timeline, []
        if timeline is None or not any(map(timeline.is_sequence, self.subject.shapes)):
            return []
        for step in range(timeline.steps):
            confined = np.zeros_like(self.upstream)
            parts = zip(
                self.subject.split(confined), self.subject.split(self.upstream), strict=True
            )
            for part, whole in parts:
                if timeline.is_sequence(part.shape):
                    timeline.time_first(part)[step] = timeline.time_first(whole)[step]
            results.append((confined, self.subject.gradients(confined)))
        return results

    @cached_property
    def by_output(self) -> list[tuple[Array, dict[str, Array]]]:
        """The same, for each array of an output that has several."""
        results = []
        for index, whole in enumerate(self.subject.split(self.upstream)):
            confined = np.zeros_like(self.upstream)
            self.subject.split(confined)[index][...] = whole
            results.append((confined, self.subject.gradients(confined)))
        return results
