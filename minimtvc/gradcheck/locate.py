"""Finding the first wrong line of a backward pass, and what kind of slip it holds.

1. Run it, and look up every value that it computes among the true gradients (fingerprints.py).
2. The first value that is none of them, and that leads to none of them, is where it goes wrong.
3. Try small edits (slips.py) to that line and to those that feed it. One that makes all the
   gradients right shows both the line and the slip.
"""

import ast
import copy
import difflib
import functools
import logging
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from io import StringIO
from typing import Any, ParamSpec

import numpy as np

from minimtvc.backend import Array
from minimtvc.gradcheck import tracing
from minimtvc.gradcheck.contract import for_a_loss
from minimtvc.gradcheck.fingerprints import (
    Fingerprint,
    Fingerprints,
    Mark,
    are_close,
    direction,
)
from minimtvc.gradcheck.location import Location
from minimtvc.gradcheck.program import Program, Results, Suspect, shaped_mark
from minimtvc.gradcheck.report import Report
from minimtvc.gradcheck.slips import Edit
from minimtvc.gradcheck.subject import Subject
from minimtvc.gradcheck.tracing import Site
from minimtvc.gradcheck.trees import leaves, reachable_arrays

Arguments = ParamSpec("Arguments")

# Faults of conduct, which no one value of the backward pass shows.
NOT_IN_A_VALUE = {"forward_not_repeatable", "backward_not_repeatable", "changes_arguments"}
MAX_ENTRIES = 20_000  # in all the inputs
MAX_SUSPECTS = 24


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
    is_small = sum(subject.inputs[name].size for name in subject.wrt) <= MAX_ENTRIES
    if not is_small or not report.failed or set(report.causes.values()) & NOT_IN_A_VALUE:
        return None
    trace = BackwardTrace(subject, report)
    first = trace.first_wrong
    found = trace.program.best_edit(trace.suspects(), trace.score, len(subject.wrt), trace.is_true)
    # A line that was right on another visit is more likely to have been fed something wrong.
    is_credible = first is not None and trace.right.isdisjoint(trace.visits[trace.site_at(first)])
    # An edit that mends only some gradients counts if the values point to the same line.
    if found and (
        found.mends_all or first is None or (is_credible and found.suspect.event == first)
    ):
        location = trace.location(found.suspect.event, found.edit, found.marks)
        return replace(location, mends_all=found.mends_all)
    if first is None:
        return None
    if (incomplete := trace.incomplete_input(first)) is not None:
        detail = "It holds the gradient from only some of that value's uses in the forward pass."
        line = trace.sites[trace.site_at(incomplete)].node.lineno
        return trace.location(incomplete, Edit("", "missing_term", detail, 0, line))
    return trace.location(first) if is_credible else None


class BackwardTrace:
    """One run of a backward pass, with a verdict on each value that it computes."""

    def __init__(self, subject: Subject, report: Report) -> None:
        upstream = 0.7 * direction(subject.base.size + 2)[2:]
        upstream, _ = for_a_loss(subject, upstream)
        self.program = _backward_program(subject, upstream, report)
        self.sites, events = self.program.sites, self.program.base.events
        self.visits: dict[int, list[int]] = defaultdict(list)  # by site: its events
        for k, event in enumerate(events):
            self.visits[event.site].append(k)

        # By event: those of its arrays that are gradients, and so change with d_output.
        self.gradients = [
            [a for a, b in zip(event.marks, doubled.marks, strict=True) if a != b]
            for event, doubled in zip(events, self.program.run(scale=2).events, strict=True)
        ]
        sizes = {mark.size for marks in self.gradients for mark in marks}
        self.prints = Fingerprints(
            self.program.functions, lambda: float(subject.output() @ upstream), sizes
        )
        self.right = {k for k, marks in enumerate(self.gradients) if any(map(self.is_true, marks))}

        self.truth = {name: _true_mark(subject, upstream, name) for name in subject.wrt}
        results = self.program.base.results
        wrong = {name for name, true in self.truth.items() if not _agree(results.get(name), true)}
        self.wrong = wrong & set(report.failed) or wrong
        self.first_wrong = self._first_wrong()

    def site_at(self, event: int) -> int:
        return self.program.base.events[event].site

    def is_true(self, mark: Mark) -> bool:
        return bool(self.prints.find(mark))

    def score(self, results: Results) -> int:
        return sum(_agree(results.get(name), true) for name, true in self.truth.items())

    def _first_wrong(self) -> int | None:
        """The first gradient that is no true one, leads to none, and spoils a result."""
        excused = set()
        for k, marks in enumerate(self.gradients):
            if marks and k not in self.right and self.site_at(k) not in excused:
                events, results = self.program.changed_by({k})
                if events & self.right or (results and not results & self.wrong):
                    excused.add(self.site_at(k))  # such as a product that is not yet complete
                elif results:
                    return k
        return None

    def suspects(self) -> list[Suspect]:
        """The sites that could spoil all the wrong results. The penalties are rules of thumb."""
        origin = len(self.gradients) if self.first_wrong is None else self.first_wrong
        suspects = []
        for site, visits in self.visits.items():
            reached, results = {origin}, self.wrong  # as is assumed of a loop, an index or a mask
            if any(self.program.base.events[k].marks for k in visits):
                reached, results = self.program.changed_by(set(visits))
            is_thrown_away = not results and visits[0] in self.right
            # A call can also spoil what it adds into `.grad`, besides what it returns.
            is_call = isinstance(self.sites[site].node, ast.Call) and results & self.wrong
            if not (self.wrong <= results or origin in visits or is_thrown_away or is_call):
                continue
            before = [k for k in visits if k <= origin]
            event = before[-1] if before else visits[0]
            penalty = 0.7 * bool(results & set(self.truth) - self.wrong)  # it also feeds right ones
            if event != origin:
                feeds_origin = before and (origin in reached or self.first_wrong is None)
                penalty += 0.2 if feeds_origin else 0.25
                penalty += 0.3 * (event in self.right) + 0.02 * min(abs(origin - event), 20)
                # A gradient that is only renamed, or is not what its name says, lacks a step.
                is_copy = self.sites[site].is_copy and visits[0] in self.right
                signs = [is_copy, self._belies_its_name(site)] if before else []
                penalty -= [0, 0.7, 1.1][sum(signs)]
            suspects.append(Suspect(site, event, penalty))
        return sorted(suspects, key=lambda suspect: suspect.penalty)[:MAX_SUSPECTS]

    def _named_after(self, site: int) -> list[Fingerprint] | None:
        """For a site called d_x: its matches with the forward pass's x. None if there is no x."""
        marks = [mark for k in self.visits[site] for mark in self.gradients[k]]
        name = re.sub(r"^(grad_?|d_?)", "", self.sites[site].name)
        if not marks or name == self.sites[site].name:
            return None
        if all(found.text != name for found in self.prints.by_size[marks[0].size]):
            return None
        return [found for mark in marks for found in self.prints.find(mark) if found.text == name]

    def _belies_its_name(self, site: int) -> bool:
        return self._named_after(site) == [] or self._is_only_a_share(site)

    def _is_only_a_share(self, site: int) -> bool:
        """Is it the last word on d_x, and yet only a part of x's gradient?"""
        place, matches = self.sites[site], self._named_after(site)
        alike = [
            other
            for other in self.sites
            if (other.function, other.name) == (place.function, place.name)
        ]
        is_final = alike[-1] is place and isinstance(place.statement, ast.Assign)
        return bool(is_final and matches and not any(match.is_whole for match in matches))

    def incomplete_input(self, event: int) -> int | None:
        reader = self.sites[self.site_at(event)]
        read = {node.id for node in ast.walk(reader.node) if isinstance(node, ast.Name)}
        for k in reversed(range(event)):
            site = self.sites[self.site_at(k)]
            if (
                site.function is reader.function
                and site.name in read
                and self._is_only_a_share(self.site_at(k))
            ):
                return k
        return None

    def location(
        self, event: int, edit: Edit | None = None, mended: Sequence[Mark] = ()
    ) -> Location:
        site, visits = self.sites[self.site_at(event)], self.visits[self.site_at(event)]
        marks = mended or [found for k in visits if k in self.right for found in self.gradients[k]]
        matches = [found for mark in marks for found in self.prints.find(mark) if found.is_whole]
        named = _likeliest(site, matches) if mended or edit is None else None
        verdicts = defaultdict(set)
        for k in range(event if self.first_wrong is None else min(event, self.first_wrong)):
            if (
                self.gradients[k]
                and (earlier := self.sites[self.site_at(k)]).function is site.function
            ):
                verdicts[earlier.node.lineno].add(k in self.right)
        variables = self.program.run(kept=[event]).snapshots[event].variables
        steps = [
            f"{n} = {variables[n]}" for n in site.loop_variables if type(variables.get(n)) is int
        ]
        right_lines = [line for line, passed in verdicts.items() if passed == {True}]
        computing = (
            self.sites[self.site_at(k)] for k, prints in enumerate(self.gradients) if prints
        )
        lines = {other.node.lineno for other in computing if other.function is site.function}
        return _location(
            site,
            edit,
            right_lines,
            share_right=len(right_lines) / max(len(lines), 1),
            gradient_of=named and (named.text, named.line),
            step=", ".join(steps) if event == self.first_wrong else "",
        )


def _backward_program(subject: Subject, upstream: Array, report: Report) -> Program:
    def call(begin: Callable[[], None], scale: float) -> dict[str, Any]:
        cache = kept if can_be_kept else subject.forward().cache
        begin()
        return subject.backward(subject.d_output(scale * upstream), cache)

    # One cache of plain arrays can serve every run, unless backward writes on it.
    kept, plain = subject.forward().cache, np.ndarray | np.generic | float | int
    can_be_kept = all(isinstance(leaf, plain) for leaf in leaves(kept).values())
    can_be_kept &= not subject.is_strict and not any(
        "its cache" in remark for remark in report.remarks
    )
    if can_be_kept:
        kept = copy.deepcopy(kept)
        for array in reachable_arrays(kept):
            array.flags.writeable = False
    return Program(tracing.functions_run_by(lambda: subject.gradients(upstream)), call)


@_quietly
def locate_forward(forward: Callable[[], Any], expected: Any) -> Location | None:
    """For a forward pass whose right output is known: a line that one edit would mend."""

    def call(begin: Callable[[], None], _scale: float) -> dict[str, Any]:
        begin()
        return leaves(forward())

    program = Program(tracing.functions_run_by(forward), call)
    truth = {name: shaped_mark(value) for name, value in leaves(expected).items()}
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
        return all(_agree(results.get(name), true) for name, true in truth.items())

    found = program.best_edit(suspects, score, 1, lambda _: False)
    return found and _location(program.sites[found.suspect.site], found.edit, mends_all=True)


def _true_mark(subject: Subject, upstream: Array, name: str) -> Any:
    x = subject.inputs[name]
    step = 1e-6 * direction(x.size).reshape(x.shape)
    change = subject.output({name: x + step}) - subject.output({name: x - step})
    return x.shape, float(change @ upstream) / 2e-6


def _agree(found: Any, true: Any) -> bool:
    return found is not None and found[0] == true[0] and are_close(true[1], found[1])


def _likeliest(site: Site, candidates: list[Fingerprint]) -> Fingerprint | None:
    """One value can have several names. Take that which is most like the gradient's own name."""
    name = site.name.removeprefix("the entry ").strip("'")

    def likeness(match: Fingerprint) -> tuple[bool, float]:
        if match.text.isidentifier():
            return True, difflib.SequenceMatcher(None, name, match.text).ratio()
        return False, len(match.text)  # the whole of a sum, and not one of its terms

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
