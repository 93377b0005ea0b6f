"""Finding the first wrong line of a backward pass, and what kind of slip it holds.

1. Run it, and look up every value that it computes among the true gradients (fingerprints.py).
2. The first value that is none of them, and that leads to none of them, is where it goes wrong.
3. Try small edits (slips.py) to that line and to those that feed it. One that makes all the
   gradients right shows both the line and the slip.
"""

import ast
import difflib
import functools
import heapq
import logging
import math
import re
import warnings
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import redirect_stdout
from io import StringIO
from typing import Any, NamedTuple, ParamSpec, TypeAlias

import numpy as np

from minimtvc.backend import Array
from minimtvc.gradcheck import tracing
from minimtvc.gradcheck.contract import for_a_loss
from minimtvc.gradcheck.fingerprints import (
    Fingerprint,
    Fingerprints,
    Mark,
    Untraceable,
    are_close,
    direction,
    is_real,
    mark,
)
from minimtvc.gradcheck.location import Location
from minimtvc.gradcheck.report import Report
from minimtvc.gradcheck.scope import Snapshot, evaluate, scope_of
from minimtvc.gradcheck.slips import Edit, edits
from minimtvc.gradcheck.subject import Subject
from minimtvc.gradcheck.tracing import HOLE, Function, Site, running, text_with
from minimtvc.gradcheck.trees import leaves, map_leaves, reachable_arrays

Arguments = ParamSpec("Arguments")

# Faults of conduct, which no one value of the backward pass shows.
NOT_IN_A_VALUE = {"forward_not_repeatable", "backward_not_repeatable", "changes_arguments"}
MAX_ENTRIES = 20_000  # in all the inputs
MAX_SUSPECTS = 24
# The work allowed for trying edits, in statements run. A count, so that results repeat.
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
    """A pass, forward or backward, whose statements can be watched, disturbed and edited.

    `call(begin, scale)` runs it. It calls `begin()` where watching starts, multiplies d_output
    by `scale`, and returns its results by name.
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

    def results(self, begin: Callable[[], None] = lambda: None, scale: float = 1) -> Results:
        found = self.call(begin, scale)
        return {name: _shaped_mark(value) for name, value in found.items()}

    def run(
        self,
        scale: float = 1,
        disturbed: Callable[[int, int], bool] | None = None,
        kept: Container[int] = (),
    ) -> Run:
        events: list[Event] = []
        snapshots, is_on = {}, []

        def hook(site: int, variables: dict[str, Any], value: Any) -> Any:
            if not is_on:
                return value
            if len(events) in kept:
                snapshots[len(events)] = Snapshot.of(self.sites[site], variables)
            if disturbed and disturbed(len(events), site):
                value = _disturbed(value)
            events.append(Event(site, _marks(value)))
            return value

        with running(self.codes, hook):
            return Run(events, self.results(lambda: is_on.append(1), scale), snapshots)

    def changed_by(self, disturbed: Callable[[int, int], bool]) -> tuple[set[int], set[str]]:
        """The events and the results that depend on the disturbed events."""
        try:
            other = self.run(disturbed=disturbed)
        except Exception:
            return set(), set()
        pairs = enumerate(zip(self.base.events, other.events, strict=False))
        results = {
            name for name, own in self.base.results.items() if other.results.get(name) != own
        }
        return {k for k, (a, b) in pairs if a != b and not disturbed(k, a.site)}, results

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
        last = {event.site: k for k, event in enumerate(self.base.events)}
        kept = {k for own in suspects for k in (own.event, last[own.site])}
        once, twice = (self.run(scale, kept=kept).snapshots for scale in (1, 2))
        streams = []
        for suspect in suspects:
            moments = [
                (once[k], twice[k]) for k in dict.fromkeys([suspect.event, last[suspect.site]])
            ]
            streams.append(self._candidates(suspect, moments, is_gradient))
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
        # People use what they compute. A variable that nothing reads points at a slip.
        loads = _loads(site.function.node)
        computed = {own.name for own in self.sites if own.function is site.function}
        unused = {name for name in moments[-1][0].variables if not loads[name]}
        only_here = {name for name, n in _loads(site.node).items() if n == loads[name]} & computed

        def rank(edit: Edit) -> float:
            words = set(re.findall(r"\w+", edit.text)) if unused or only_here else set()
            cost = edit.cost + 0.8 * bool(only_here - words) - 0.3 * bool(unused & words)
            return suspect.penalty + max(cost, CHEAPEST)

        seen, waiting = {original}, deque[tuple[float, Trial]]()
        for place, edit in sorted(
            ((rank(e), e) for e in edits(site, scope)), key=lambda own: own[0]
        ):
            while waiting and waiting[0][0] <= place:
                yield waiting.popleft()
            yield place, None
            if edit.whole:
                yield place, Trial(suspect, edit, ())
                continue
            identity, marks = outcome(edit.text)
            is_same_size = [own.size for own in marks] == [own.size for own in before]
            if identity in seen or None in identity or not (is_same_size or edit.cost <= 1.2):
                continue
            seen.add(identity)
            # An edit that makes the value some true gradient is far likelier than one that does not.
            if any(map(is_gradient, marks)):
                yield place, Trial(suspect, edit, marks)
            elif edit.cost < 2.2:
                waiting.append(
                    (place + (0.7 if makes_gradient else 0.2), Trial(suspect, edit, marks))
                )
        yield from waiting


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


def _shaped_mark(value: Any) -> Any:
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


def _quietly(search: Callable[Arguments, Location | None]) -> Callable[Arguments, Location | None]:
    """Edited code may print, warn or fail in any way. Then there is just no line to report."""

    @functools.wraps(search)
    def quiet(*arguments: Arguments.args, **named: Arguments.kwargs) -> Location | None:
        with (
            redirect_stdout(StringIO()),
            warnings.catch_warnings(action="ignore"),
            np.errstate(all="ignore"),
        ):
            try:
                return search(*arguments, **named)
            except Exception:
                logging.getLogger(__name__).debug("The code cannot be traced.", exc_info=True)
                return None

    return quiet


@_quietly
def locate_backward(subject: Subject, report: Report) -> Location | None:
    """report: of the check of this subject."""
    if not report.failed or set(report.causes.values()) & NOT_IN_A_VALUE:
        return None
    upstream = 0.7 * direction(subject.base.size + 2)[2:]
    if upstream.size == 1:
        upstream, _ = for_a_loss(subject, upstream)
    if sum(subject.inputs[name].size for name in subject.wrt) > MAX_ENTRIES:
        return None

    def call(begin: Callable[[], None], scale: float) -> dict[str, Any]:
        cache = subject.forward().cache if is_altered else kept
        begin()
        return subject.backward(subject.d_output(scale * upstream), cache)

    # One cache can serve every run, unless backward changes it or it holds code that gets edited.
    kept = subject.forward().cache
    is_plain = all(
        isinstance(leaf, np.ndarray | np.generic | float | int) for leaf in leaves(kept).values()
    )
    is_altered = (
        not is_plain or subject.is_strict or any("its cache" in own for own in report.remarks)
    )
    for array in () if is_altered else reachable_arrays(kept):
        array.flags.writeable = False

    program = Program(tracing.functions_run_by(lambda: subject.gradients(upstream)), call)
    events, sites = program.base.events, program.sites
    truth = {name: _true_mark(subject, upstream, name) for name in subject.wrt}

    def score(results: dict[str, Any]) -> int:
        return sum(_agree(results.get(name), own) for name, own in truth.items())

    # Gradients are the values that change with d_output.
    doubled = program.run(scale=2).events
    gradients = [
        [a for a, b in zip(own.marks, other.marks, strict=True) if a != b]
        for own, other in zip(events, doubled, strict=True)
    ]
    sizes = {own.size for marks in gradients for own in marks}
    prints = Fingerprints(program.functions, lambda: float(subject.output() @ upstream), sizes)
    right = {k for k, marks in enumerate(gradients) if any(map(prints.find, marks))}
    wrong = {name for name, own in truth.items() if not _agree(program.base.results.get(name), own)}
    wrong = wrong & set(report.failed) or wrong

    first = _first_wrong(program, [k for k, own in enumerate(gradients) if own], right, wrong)
    by_site = defaultdict(list)
    for event, marks in zip(events, gradients, strict=True):
        by_site[event.site] += marks
    misnamed = {
        site for site, own in by_site.items() if own and _is_misnamed(sites[site], own, prints)
    }
    suspects = _suspects(program, first, right, wrong, misnamed)
    found = program.best_edit(suspects, score, len(truth), lambda own: bool(prints.find(own)))
    # A line that was right on an earlier visit is more likely to have been fed something wrong.
    is_credible = first is not None and not any(events[k].site == events[first].site for k in right)
    edit: Edit | None
    if found and (found.mends_all or first is None or found.suspect.site == events[first].site):
        suspect, edit, marks, _ = found
    elif first is not None and is_credible:
        suspect, edit, marks = Suspect(events[first].site, first, 0), None, ()
    else:
        return None

    site = sites[suspect.site]
    earlier = [own for k in right if events[k].site == suspect.site for own in gradients[k]]
    named = _likeliest(
        site, [own for m in marks or earlier for own in prints.find(m) if own.is_whole]
    )
    until = first if first is not None else suspect.event
    verdicts = defaultdict(set)
    for k in range(until):
        if gradients[k] and sites[events[k].site].function is site.function:
            verdicts[sites[events[k].site].node.lineno].add(k in right)
    variables = program.run(kept=[suspect.event]).snapshots[suspect.event].variables
    steps = [
        f"{n} = {variables[n]}"
        for n in site.loop_variables
        if isinstance(variables.get(n), int | np.integer)
    ]
    return _location(
        site,
        edit,
        right_lines=[line for line, own in verdicts.items() if own == {True}],
        gradient_of=named and (named.text, named.line),
        step=", ".join(steps) if suspect.event == first else "",
    )


@_quietly
def locate_forward(forward: Callable[[], Any], expected: Any) -> Location | None:
    """For a forward pass whose right output is known: a line that one edit would mend."""

    def call(begin: Callable[[], None], _scale: float) -> dict[str, Any]:
        begin()
        return leaves(forward())

    program = Program(tracing.functions_run_by(forward), call)
    truth = {name: _shaped_mark(value) for name, value in leaves(expected).items()}
    firsts = {event.site: k for k, event in reversed(list(enumerate(program.base.events)))}
    outermost = program.sites[program.base.events[-1].site].function
    suspects = [
        Suspect(
            site,
            k,
            0.5 * (program.sites[site].function is not outermost)
            - 0.5 * program.sites[site].is_copy,
        )
        for site, k in firsts.items()
    ]

    def score(results: dict[str, Any]) -> int:
        return all(_agree(results.get(name), own) for name, own in truth.items())

    found = program.best_edit(suspects, score, 1, lambda _: False)
    return found and _location(program.sites[found.suspect.site], found.edit)


def _true_mark(subject: Subject, upstream: Array, name: str) -> Any:
    x = subject.inputs[name]
    step = 1e-6 * direction(x.size).reshape(x.shape)
    change = subject.output({name: x + step}) - subject.output({name: x - step})
    return x.shape, float(change @ upstream) / 2e-6


def _agree(found: Any, true: Any) -> bool:
    return found is not None and found[0] == true[0] and are_close(true[1], found[1])


def _first_wrong(
    program: Program, gradients: list[int], right: set[int], wrong: set[str]
) -> int | None:
    """The first gradient event that is no true gradient, leads to none, and spoils a result."""
    excused = set()
    for k in gradients:
        if k not in right and (site := program.base.events[k].site) not in excused:
            events, results = program.changed_by(lambda event, _, k=k: event == k)  # type: ignore[misc]
            if events & right or (results - wrong and not results & wrong):
                excused.add(site)  # a partial product, or a sum that is not yet complete
            elif results & wrong:
                return k
    return None


def _suspects(
    program: Program, first: int | None, right: set[int], wrong: set[str], misnamed: set[int]
) -> list[Suspect]:
    """The sites that could spoil all the wrong results, those nearest the first wrong value first."""
    events, suspects = program.base.events, []
    moments = defaultdict(list)
    for k, event in enumerate(events):
        moments[event.site].append(k)
    origin = len(events) if first is None else first
    for site, own in moments.items():
        is_number = not any(events[k].marks for k in own)  # a loop, an index or a mask
        reached, results = (
            (set(), wrong) if is_number else program.changed_by(lambda _, s, site=site: s == site)
        )  # type: ignore[misc]
        is_origin = origin in own
        is_thrown_away = not results and own[0] in right
        if not (wrong <= results or is_origin or is_thrown_away):
            continue
        before = [k for k in own if k <= origin]
        if is_origin:
            penalty = 0.0
        elif before and (is_number or first is None or origin in reached):
            penalty = 0.2 + 0.3 * (before[-1] in right) + 0.02 * min(origin - before[-1], 20)
        else:
            penalty = 0.25 + 0.3 * (own[0] in right) + 0.02 * min(abs(own[0] - origin), 20)
        # A gradient that is only renamed, or is not the one that its name says, lacks a step.
        is_copy = program.sites[site].is_copy and own[0] in right
        if before and not is_origin and (site in misnamed or is_copy):
            penalty -= 1.1 if site in misnamed and is_copy else 0.7
        suspects.append(Suspect(site, before[-1] if before else own[0], penalty))
    return sorted(suspects, key=lambda own: own.penalty)[:MAX_SUSPECTS]


def _is_misnamed(site: Site, marks: list[Mark], prints: Fingerprints) -> bool:
    """Is it called d_x, while it is the gradient of something other than the forward pass's x?"""
    name = re.sub(r"^(grad_?|d_?)", "", site.name)
    exists = any(own.text == name for own in prints.by_size[marks[0].size])
    return (
        name != site.name
        and exists
        and all(own.text != name for m in marks for own in prints.find(m))
    )


def _likeliest(site: Site, candidates: list[Fingerprint]) -> Fingerprint | None:
    """One value can have several names. Take that which is most like the gradient's own name."""
    name = site.name.removeprefix("the entry ").strip("'")

    def likeness(own: Fingerprint) -> tuple[bool, float]:
        if own.text.isidentifier():
            return True, difflib.SequenceMatcher(None, name, own.text).ratio()
        return False, len(own.text)  # the whole of a sum, and not one of its terms

    return max(candidates, key=likeness, default=None)


def _location(
    site: Site, edit: Edit | None, right_lines: Sequence[int] = (), **found: Any
) -> Location:
    function, line = site.function, edit.line if edit else site.node.lineno
    numbers = range(function.node.lineno, (function.node.end_lineno or 0) + 1)
    return Location(
        file=function.file,
        function=function.node.name,
        line=line,
        listing={number: function.lines[number - 1].rstrip() for number in numbers},
        variable=site.name,
        right_lines=tuple(sorted(set(right_lines) - {line})),
        slip=edit and edit.slip,
        detail=edit.detail if edit else "",
        **found,
    )
