"""A forward or backward pass whose statements can be watched, disturbed and edited."""

import ast
import functools
import heapq
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from minimtvc.gradcheck import tracing
from minimtvc.gradcheck.fingerprints import (
    Mark,
    Untraceable,
    direction,
    is_real,
    mark,
)
from minimtvc.gradcheck.scope import Snapshot, evaluate, scope_of
from minimtvc.gradcheck.slips import Edit, edits
from minimtvc.gradcheck.tracing import HOLE, Function, Site, running, text_with
from minimtvc.gradcheck.trees import leaves, map_leaves

# The work allowed for trying edits, in statements run. It is a count, so that results repeat.
BUDGET, COMPILING, SCREENING = 130_000, 60, 6
CHEAPEST = 0.7  # the cost of the likeliest edits

Results: TypeAlias = dict[str, Any]  # by name: an array's shape and its product with the direction


class Event(NamedTuple):
    """One site, computing its value once."""

    site: int
    marks: tuple[Mark, ...]


class Run(NamedTuple):
    events: list[Event]
    results: Results  # the gradients, or the output
    snapshots: dict[int, Snapshot]  # by event


class Suspect(NamedTuple):
    site: int
    event: int  # at which to try edits first
    penalty: float  # lower for a likelier site


class Trial(NamedTuple):
    suspect: Suspect
    edit: Edit
    marks: tuple[Mark, ...]  # of the edited value
    mends_all: bool = False


class Program:
    """`call(begin, scale)` runs the pass, and returns its results by name.

    It calls `begin()` where the watching starts, and multiplies d_output by `scale`.
    """

    def __init__(
        self, functions: list[Function], call: Callable[[Callable[[], None], float], dict[str, Any]]
    ) -> None:
        self.call = call
        self.functions = functions
        self.codes, self.sites = tracing.with_sites(self.functions)
        self.base = self.run()
        if not self.base.events or self.base.results != self.results():
            raise Untraceable
        self.spent = 0
        self.computed = {round(mark.product, 9) for e in self.base.events for mark in e.marks}

    def results(self, begin: Callable[[], None] = lambda: None, scale: float = 1) -> Results:
        found = self.call(begin, scale)
        return {name: shaped_mark(value) for name, value in found.items()}

    def run(
        self,
        scale: float = 1,
        disturbed: Container[int] = (),
        kept: Container[int] = (),
    ) -> Run:
        events: list[Event] = []
        snapshots, is_on = {}, list[int]()

        def hook(site: int, variables: dict[str, Any], value: Any) -> Any:
            if not is_on:
                return value
            if len(events) in kept:
                snapshots[len(events)] = Snapshot.of(self.sites[site], variables)
            if len(events) in disturbed:
                value = _disturbed(value)
            events.append(Event(site, _marks(value)))
            return value

        with running(self.codes, hook):
            return Run(events, self.results(lambda: is_on.append(1), scale), snapshots)

    def changed_by(self, disturbed: Container[int]) -> tuple[set[int], set[str]]:
        """The other events, and the results, that depend on these events."""
        try:
            other = self.run(disturbed=disturbed)
        except Exception:
            return set(), set()
        pairs = enumerate(zip(self.base.events, other.events, strict=False))
        results = {
            name for name, result in self.base.results.items() if other.results.get(name) != result
        }
        return {k for k, (a, b) in pairs if a != b and k not in disturbed}, results

    def edited(self, site: Site, edit: Edit) -> Results:
        self.spent += COMPILING + len(self.base.events)
        frame = _frame(site, edit.whole)
        indent = frame[: frame.index(HOLE)].rpartition("\n")[2] if edit.whole else ""
        text = edit.text.replace("\n", f"\n{indent}") if edit.whole else f"({edit.text})"
        try:
            code = site.function.compiled(frame.replace(HOLE, text))
            with running({site.function: code}, np):
                return self.results()
        except Exception:
            return {}

    def best_edit(
        self,
        suspects: list[Suspect],
        score: Callable[[Results], int],
        goal: int,
        is_gradient: Callable[[Mark], bool],
    ) -> Trial | None:
        """The likeliest edit that reaches the goal or, failing that, the one that gains most."""
        visits = defaultdict(list)
        for k, event in enumerate(self.base.events):
            visits[event.site].append(k)
        # Two edits can agree at one visit of a line, so its first and last are tried as well.
        tried = [
            dict.fromkeys([suspect.event, visits[suspect.site][0], visits[suspect.site][-1]])
            for suspect in suspects
        ]
        kept = {k for events in tried for k in events}
        once, twice = (self.run(scale, kept=kept).snapshots for scale in (1, 2))
        streams = [
            self._candidates(suspect, [(once[k], twice[k]) for k in events], is_gradient)
            for suspect, events in zip(suspects, tried, strict=True)
        ]
        best, most = None, score(self.base.results)
        for _, trial in heapq.merge(*streams, key=lambda ranked: ranked[0]):
            if (
                trial
                and (found := score(self.edited(self.sites[trial.suspect.site], trial.edit))) > most
            ):
                best, most = trial._replace(mends_all=found == goal), found
            if most == goal or self.spent > BUDGET:
                break
        return best

    def _candidates(
        self,
        suspect: Suspect,
        moments: list[tuple[Snapshot, Snapshot]],
        is_gradient: Callable[[Mark], bool],
    ) -> Iterator[tuple[float, Trial | None]]:
        """The edits that run and change the value, likeliest first, each with its rank.

        A rank with no edit says that none better will come, so that no work is done too early.
        """

        def outcome(text: str) -> tuple[Any, tuple[Mark, ...]]:
            self.spent += SCREENING
            values = [evaluate(text, snapshot) for snapshot, _ in moments]
            return tuple(map(_identity, values)), _marks(values[0])

        yield suspect.penalty + CHEAPEST, None
        site = self.sites[suspect.site]
        scope, (original, before) = scope_of(site, moments), outcome(ast.unparse(site.node))
        makes_gradient = (value := scope.describe(site.node)) and value.is_gradient
        doubt = 1.0 if makes_gradient and suspect.penalty else 0.4
        # People use what they compute. A variable that nothing reads points at a slip.
        loads = _loads(site.function.node)
        computed = {other.name for other in self.sites if other.function is site.function}
        unused = {name for name in moments[-1][0].variables if not loads[name]}
        only_here = {name for name, n in _loads(site.node).items() if n == loads[name]} & computed

        def rank(edit: Edit) -> float:
            words = set(re.findall(r"\w+", edit.text)) if unused or only_here else set()
            cost = edit.cost + 0.8 * bool(only_here - words) - 0.3 * bool(unused & words)
            return suspect.penalty + max(cost, CHEAPEST)

        seen, waiting = {original}, list[tuple[float, int, Trial]]()
        ranked = sorted(
            ((rank(edit), edit) for edit in edits(site, scope)), key=lambda pair: pair[0]
        )
        for number, (place, edit) in enumerate(ranked):
            while waiting and waiting[0][0] <= place:
                yield heapq.heappop(waiting)[::2]
            yield place, None
            if edit.whole:
                heapq.heappush(waiting, (place + 0.2, number, Trial(suspect, edit, ())))
                continue
            identity, marks = outcome(edit.text)
            is_same_size = [mark.size for mark in marks] == [mark.size for mark in before]
            if identity in seen or None in identity or not (is_same_size or edit.cost <= 1.2):
                continue
            seen.add(identity)
            # The likeliest edit makes a true gradient that the pass has not computed anywhere.
            true = [mark for mark in marks if is_gradient(mark)]
            if true or edit.cost < 2.5:
                is_new = any(round(mark.product, 9) not in self.computed for mark in true)
                delay = 0 if is_new else 0.5 if true else doubt
                heapq.heappush(waiting, (place + delay, number, Trial(suspect, edit, marks)))
        yield from (entry[::2] for entry in sorted(waiting))


def _loads(root: ast.AST) -> Counter[str]:
    names = (node for node in ast.walk(root) if isinstance(node, ast.Name))
    return Counter(name.id for name in names if isinstance(name.ctx, ast.Load))


@functools.lru_cache(maxsize=64)
def _frame(site: Site, whole: bool) -> str:
    hole = {site.statement: ast.Expr(ast.Name(HOLE))} if whole else {site.node: ast.Name(HOLE)}
    return text_with(site.function.node, hole)


def _identity(value: Any) -> Any:
    """Equal for equal values, and None for one that could not be computed."""
    if isinstance(value, np.ndarray | np.number) and value.dtype.kind in "fiub" and value.size:
        product = mark(value).product
        if not math.isfinite(product):  # a mask's -inf is a fair value, and NaN is not
            return None if np.isnan(value).any() else (value.shape, value.tobytes())
        return value.shape, round(product, 10)
    if isinstance(value, tuple | list | dict):
        return tuple(map(_identity, leaves(value).values()))
    return None if value is None else repr(value)


def _marks(value: Any) -> tuple[Mark, ...]:
    if is_real(value):
        return (mark(value),)
    return tuple(mark(leaf) for leaf in leaves(value).values() if is_real(leaf))


def shaped_mark(value: Any) -> Any:
    value = np.asarray(value)
    return (
        (value.shape, np.nan_to_num(mark(value).product, nan=1e9))
        if value.dtype.kind in "fiu" and value.size
        else None
    )


def _disturbed(value: Any) -> Any:
    def moved(_: str, leaf: Any) -> Any:
        return (
            leaf + 0.1 * direction(leaf.size + 1)[1:].reshape(leaf.shape) if is_real(leaf) else leaf
        )

    return map_leaves(moved, value)
