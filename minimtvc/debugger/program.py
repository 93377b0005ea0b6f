"""A forward and a backward pass, as one program whose values can be watched and changed."""

import ast
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from functools import cached_property
from types import CodeType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from minimtvc.backend import Array
from minimtvc.debugger import tracing
from minimtvc.debugger.fingerprints import Mark, direction, is_real, mark
from minimtvc.debugger.scope import Snapshot
from minimtvc.debugger.tracing import Site, running
from minimtvc.trees import leaves, map_leaves

OUTPUT = "the output"
Results: TypeAlias = dict[str, Array]  # the gradients by name, and OUTPUT


class Truth(NamedTuple):
    """What one result should be, along some directions."""

    shape: tuple[int, ...]
    project: Callable[[Array], Array]
    values: Array
    allowance: Array

    def gap(self, found: Array | None) -> Array | None:
        """In allowances, for each direction. None for an array that is not even of this kind."""
        if found is None or found.shape != self.shape or found.dtype.kind not in "fiu":
            return None
        return np.nan_to_num((self.values - self.project(found)) / self.allowance, nan=1e9)

    def is_met_by(self, found: Array | None) -> bool:
        return (gap := self.gap(found)) is not None and bool((np.abs(gap) <= 1).all())


class Passes(NamedTuple):
    # run(scale, between) multiplies d_output by `scale`, and calls `between` after the forward
    # pass. Given None for that, it may use the cache of an earlier forward pass.
    run: Callable[[float, Callable[[], object] | None], Results]
    loss: Callable[[], float]  # the output, times the upstream gradient
    truth: Mapping[str, Truth]


class Event(NamedTuple):
    """One site, computing its value once."""

    site: int
    visit: int
    marks: tuple[Mark, ...]  # of the value, and then of the array that it changed in place


class Run(NamedTuple):
    events: list[Event]
    results: Results
    snapshots: dict[tuple[int, int], Snapshot]  # by site and visit
    turn: int  # the first event of the backward function
    error: Exception | None
    unfinished: int = 0  # the last events, which that error has cut short, innermost first


class Reach(NamedTuple):
    events: dict[int, set[Mark]]  # with the marks that have changed
    results: set[str]


class Program:
    def __init__(self, passes: Passes) -> None:
        self.passes, self.truth = passes, passes.truth
        self.functions = tracing.functions_run_by(lambda: self.results(True))
        self.codes, self.sites = tracing.with_sites(self.functions)
        self.outside = [(x, x.copy()) for f in self.functions for x in _changeable(f.outside)]
        self.plain = {f: f.compiled(ast.unparse(f.node)) for f in self.functions}
        self.base = self.run()
        if self.base.error and self.results(True):  # the error is the tracing's, and not theirs
            raise self.base.error
        self.visits: dict[int, list[int]] = defaultdict(list)  # by site: its events
        for k, event in enumerate(self.base.events):
            self.visits[event.site].append(k)
        self.wrong = set(self.truth) - self.met(self.base.results)
        self.spent = 0  # in statements run. It is a count and no clock, so that results repeat

    def results(self, is_fresh: bool) -> Results:
        try:
            return self.passes.run(1, (lambda: None) if is_fresh else None)
        except Exception:
            return {}

    def met(self, results: Results) -> set[str]:
        return {name for name, true in self.truth.items() if true.is_met_by(results.get(name))}

    def run(
        self,
        scale: float = 1,
        change: Callable[[Event], Callable[[Any], Any] | None] = lambda _: None,
        kept: Container[tuple[int, int]] = (),
    ) -> Run:
        """change: gives a function to put an event's value through, or None."""
        events, snapshots, turns = list[Event](), {}, list[int]()
        counts, begun = Counter[int](), list[Event]()

        def hook(step: str, site: int, value: Any) -> Any:
            if step == "begin":  # `value` holds the variables
                begun.append(Event(site, counts[site], ()))
                if (site, counts[site]) in kept:
                    snapshots[site, counts[site]] = Snapshot.of(self.sites[site], value)
                counts[site] += 1
                return site
            event = begun.pop() if step == "value" else events.pop()
            if (step == "changed") == self.sites[site].is_in_place and (how := change(event)):
                value = _changed(value, how, in_place=step == "changed")
            events.append(event._replace(marks=event.marks + _marks(value)))
            return value

        with running(self.codes, hook, 100_000):
            try:
                results, error = self.passes.run(scale, lambda: turns.append(len(events))), None
            except Exception as raised:
                results, error = {}, raised
        self._restore()
        return Run(
            events + begun[::-1], results, snapshots, min(turns, default=0), error, len(begun)
        )

    def snapshot(self, event: int) -> Snapshot:
        """The variables as they were when this event began."""
        moment = self.base.events[event][:2]
        return self.run(kept=[moment]).snapshots[moment]

    def reach(self, site: int, visit: int | None = None) -> Reach:
        """The other events, and the results, that depend on a site or on one visit of it."""

        def is_chosen(event: Event) -> bool:
            return event.site == site and visit in (None, event.visit)

        other, base = self.run(change=lambda e: _disturbed if is_chosen(e) else None), self.base
        pairs = enumerate(zip(base.events, other.events, strict=False))
        return Reach(
            {k: {*a.marks} - {*b.marks} for k, (a, b) in pairs if a != b and not is_chosen(a)},
            {
                n
                for n, a in base.results.items()
                if not np.array_equal(a, other.results.get(n, ()), True)
            },
        )

    def under(self, site: Site, text: str, hook: Any = np) -> Results:
        """The results, with this text for the function that has the site."""
        is_fresh = site.function in self.forward_functions
        self.spent += len(self.base.events) - (0 if is_fresh else self.base.turn)
        try:
            with self.bounded({site.function: site.function.compiled(text)}, hook):
                return self.results(is_fresh)
        except (SyntaxError, ValueError):  # an edit that makes no function of the same kind
            return {}
        finally:
            self._restore()

    def bounded(self, codes: Mapping[tracing.Function, CodeType], hook: Any = None) -> Any:
        """Within this, the program has these codes, and cannot loop for ever."""
        return running(self.plain | dict(codes), hook, 1000 + 20 * len(self.base.events))

    def _restore(self) -> None:
        """Edited code may write on what the user's functions read from outside."""
        for thing, before in self.outside:
            if isinstance(thing, dict):
                thing.clear()
                thing.update(before)
            else:
                thing[:] = before

    @cached_property
    def forward_functions(self) -> set[tracing.Function]:
        firsts = (site for site, events in self.visits.items() if events[0] < self.base.turn)
        return {self.sites[site].function for site in firsts}

    def with_values(self, number: int, how: Callable[[Any], Any]) -> Results:
        """The results, with each value of one site put through a function."""
        site = self.sites[number]

        def hook(step: str, _: int, value: Any) -> Any:
            is_due = step != "begin" and (step == "changed") == site.is_in_place
            return _changed(value, how, step == "changed") if is_due else value

        return self.under(site, tracing.one_hooked_text(site), hook)

    def can_be_mended_at(self, number: int, names: set[str], most: int) -> bool | None:
        """Would any values of this site make these results right? None if it is too large to say.

        A backward pass is linear in each gradient that it computes, so least squares can tell.
        """
        sizes: list[int] = []
        self.with_values(number, lambda value: sizes.append(value.size) or value)  # type: ignore[func-returns-value]

        def gaps(shift: Array) -> Array:
            parts = iter(np.split(shift, np.cumsum(sizes)))
            results = self.with_values(number, lambda x: x + next(parts).reshape(x.shape))
            found = [self.truth[name].gap(results.get(name)) for name in sorted(names)]
            return np.concatenate([gap for gap in found if gap is not None] or [np.ones(0)])

        count = sum(sizes)
        if not 0 < count <= most or not (start := gaps(np.zeros(count))).size:
            return None
        slopes = [start - gaps(unit) for unit in np.eye(count)]
        shift = np.linalg.lstsq(np.transpose(slopes), start, rcond=1e-10)[0]
        return bool(np.abs(gaps(shift)).max() <= 10)

    def earlier_values(self, number: int) -> dict[str, list[Array]]:
        """For each visit of a site, what its function's variables held before they last changed."""
        history: dict[Any, list[Array]] = defaultdict(list)
        found: dict[str, list[Array]] = defaultdict(list)

        def hook(step: str, site: int, value: Any) -> Any:
            if step == "begin" and self.sites[site].function is self.sites[number].function:
                for name, array in value.items():
                    held = history[sys._getframe(1), name]
                    if is_real(array) and not (held and np.array_equal(held[-1], array)):
                        held.append(array.copy())
                    if site == number and len(held) > 1:
                        found[name].append(held[-2])
            return site if step == "begin" else value

        with running(self.codes, hook):
            self.results(True)
        return {name: each for name, each in found.items() if len(each) == len(self.visits[number])}


def _changeable(things: Iterable[Any]) -> Iterator[Any]:
    for thing in things:
        if type(thing) in (dict, list) and len(thing) < 1000:
            yield thing
            yield from _changeable(thing.values() if isinstance(thing, dict) else thing)
        elif isinstance(thing, np.ndarray) and thing.ndim and thing.flags.writeable:
            yield from [thing] * (thing.size < 100_000)


def _marks(value: Any) -> tuple[Mark, ...]:
    if is_real(value):
        return (mark(value),)
    return tuple(mark(leaf) for leaf in leaves(value).values() if is_real(leaf))


def _changed(value: Any, how: Callable[[Any], Any], in_place: bool) -> Any:
    if in_place and isinstance(value, np.ndarray) and is_real(value):
        value[...] = how(value)
        return value
    return map_leaves(lambda _, leaf: how(leaf) if is_real(leaf) else leaf, value)


def _disturbed(value: Array) -> Array:
    return value + 0.1 * direction(value.size + 1)[1:].reshape(value.shape)
