"""One run of a program, with what is known of each value that only its gradients depend on."""

import ast
import difflib
import functools
import re
from collections.abc import Iterable, Iterator
from typing import Any

from minimtvc.debugger.fingerprints import Fingerprint, Fingerprints, Mark, is_real, mark
from minimtvc.debugger.location import Quote
from minimtvc.debugger.program import OUTPUT, Program, Run
from minimtvc.debugger.tracing import Site

SOLVING = 600_000  # the work allowed for least squares, in statements


class Evidence:
    def __init__(self, program: Program) -> None:
        self.program, self.sites, self.events = program, program.sites, program.base.events
        self.visits, self.mendable = program.visits, dict[int, bool | None]()
        self.reach = {
            site: program.reach(site) for site in {e.site for e in self.events if e.marks}
        }
        forward = {site for site, reach in self.reach.items() if OUTPUT in reach.results}
        self.first_made = {m: k for k, e in reversed([*enumerate(self.events)]) for m in e.marks}
        self.backward = [site for site in self.visits if site not in forward]
        events = {k: e for k, e in enumerate(self.events) if e.site not in forward and e.marks}

        def lines(sites: Iterable[int]) -> set[Any]:
            return {(self.sites[k].function, self.sites[k].statement.lineno) for k in sites}

        sizes = {m.size for event in events.values() for m in event.marks}
        late = lines(self.backward)  # `return loss, d_w` is a line of both passes
        idle = late - lines(forward)
        self.prints = Fingerprints(program.functions, program.passes.loss, sizes, idle)
        self.forward_values = {m for t, m in self.prints.values if (t.function, t.line) not in late}
        # Work in place has two marks, of the term and of the sum. One that is true will do.
        self.right = {
            k
            for k, (site, _, marks) in events.items()
            if (any if self.sites[site].is_in_place else all)(map(self.is_true, marks))
        }
        # The first event of the backward pass, which may be within the forward function.
        self.turn = program.base.turn
        if (
            min(self.right, default=self.turn) < self.turn
            or max(self.first_made.values()) < self.turn
        ):
            self.turn = 1 + max(k for k in self.first_made.values() if k not in events)
        pairs = enumerate(zip(self.events, self.doubled().events, strict=False))
        self.gradients = {k for k, (a, b) in pairs if a != b and k in events} | self.right
        # A loss that ignores d_output, and is wrong from its first line, gives no such sign.
        self.gradients = self.gradients or {
            k for k in events if k >= self.turn and not self._is_recomputed(k)
        }

    def doubled(self, **options: Any) -> Run:
        """A run in which the gradients are twice as large, and the cached values as they were."""
        run = self.program.run(2, **options)
        # The gradients may not come from d_output. Then they start at the first true one.
        seeds = {
            run.events[k].site for k in sorted(self.right)[:1] if run.events[k] == self.events[k]
        }
        return (
            self.program.run(2, lambda e: (lambda x: 2 * x) if e.site in seeds else None, **options)
            if seeds
            else run
        )

    def is_true(self, mark: Mark) -> bool:
        return bool(self.prints.find(mark))

    def site_of(self, event: int) -> Site:
        return self.sites[self.events[event].site]

    def reached(self, site: int) -> set[str]:
        return self.reach[site].results if site in self.reach else set()

    def can_be_mended_at(self, site: int) -> bool:
        """Would other values here put right all the results that it reaches? Yes, if unknown."""
        if site not in self.mendable:
            most = (SOLVING - self.program.spent) // (len(self.events) + 20)
            self.mendable[site] = self.program.can_be_mended_at(site, self.reached(site), most)
        return self.mendable[site] is not False

    def origin(self, wrong: set[str]) -> tuple[int | None, set[str]]:
        """The event at which these results go wrong, and those that it accounts for."""
        doubtful = list(self._doubtful(wrong))
        whole = [k for k in doubtful if wrong <= self.reached(self.events[k].site)]
        for k in whole:
            if self.can_be_mended_at(site := self.events[k].site):
                # If several values were wrong before it first ran, it only gathers their errors.
                earlier = [j for j in doubtful if j < self.visits[site][0]]
                feeding = [j for j in earlier if k in self.reach[self.events[j].site].events]
                is_named = any(self.belies_its_name(self.events[j].site) for j in feeding)
                return feeding[0] if is_named or len(feeding) > 2 else k, wrong
        # It may be a true gradient, but of another value, or short of a term.
        start = min(doubtful, default=len(self.events))
        for k in sorted((k for k in self.gradients if k < start), reverse=True):
            if self._explains(k, wrong):
                return k, wrong
        if whole and whole[0] == start:  # its values may be right, and in the wrong places
            return start, wrong
        for k in doubtful:  # so there are several mistakes
            if self.can_be_mended_at(site := self.events[k].site):
                return k, wrong & self.reached(site)
        return next(iter(whole), None), wrong if doubtful else {min(wrong)}

    def _explains(self, event: int, wrong: set[str]) -> bool:
        site, is_return = (
            self.events[event].site,
            isinstance(self.site_of(event).statement, ast.Return),
        )
        is_possible = wrong <= self.reached(site) and not (is_return and self.hands_on(event))
        return is_possible and self.can_be_mended_at(site) and bool(self.mendable[site])

    def _doubtful(self, wrong: set[str]) -> Iterator[int]:
        """Each site's first gradient that is no true one, leads to none, and spoils a result."""
        seen = set()
        for k in sorted(self.gradients - self.right):
            site, visit, _ = self.events[k]
            if site not in seen and self.reached(site) & wrong and not self.hands_on(k):
                is_once = len(self.visits[site]) == 1
                events, results = self.reach[site] if is_once else self.program.reach(site, visit)
                if results & wrong:
                    seen.add(site)
                    # A product that is not yet complete is no true gradient, but leads to one.
                    if not any(self.is_true(m) for marks in events.values() for m in marks):
                        yield k

    def hands_on(self, event: int) -> bool:
        """It only passes along what other lines have computed."""
        site, (_, _, marks) = self.site_of(event), self.events[event]
        is_bundle = len(marks) > 1 and isinstance(site.statement, ast.Return)
        return is_bundle or all(self.first_made[m] < event for m in marks)

    def lines_left(self, origin: int | None, wrong: set[str]) -> list[int]:
        """Where no edit mends it: the events that nothing has cleared."""
        if origin is None:
            feeding = [s for s in self.backward if wrong & self.reached(s)]
            late = [self.visits[s][-1] for s in feeding if self.reached(s) <= self.program.wrong]
            return [k for k in late if k >= self.turn] or [self.visits[feeding[-1]][-1]]
        inputs = [k for k in self.inputs(origin) if self.events[k].site != self.events[origin].site]
        if (
            isinstance(self.site_of(origin).node, ast.Name)
            and self.site_of(origin).is_copy
            and inputs
        ):
            return self.lines_left(inputs[0], wrong)
        last = {self.events[k].site: k for k in range(origin)}
        upstream = {
            k: site
            for site, k in last.items()
            if site in self.backward and site != self.events[origin].site
            if wrong <= self.reached(site) and origin in self.reach[site].events
        }
        unknown = [k for k in upstream if not self._is_cleared(k)]
        misnamed = [k for k, site in upstream.items() if self.belies_its_name(site)]
        misnamed = [k for k in misnamed if self.can_be_mended_at(upstream[k])]
        if len({*unknown, *misnamed}) == len(misnamed) == 1:
            return misnamed
        unknown += misnamed
        unknown += [
            k for k in inputs if self.events[k].site not in self.reach and self._is_index(k)
        ]
        products = {m.product for m in self.events[origin].marks}  # which a reshape keeps
        unknown += [
            k
            for k in inputs
            if k in upstream and products & {m.product for m in self.events[k].marks}
        ]
        if any(k in self.right for k in self.visits[self.events[origin].site] if k < origin):
            # The line has been right before, so it may have been handed only a share.
            latest = {self.events[k].site: k for k in sorted(self.right) if k < origin}
            shares = [k for k in latest.values() if not self.named("", self.events[k].marks[-1:])]
            unknown += [k for k in shares if self._explains(k, wrong)]
        if not self.right and not self.belies_its_name(self.events[origin].site):
            # With nothing verified, it may be only a sound piece of the first named gradient.
            later = self.reach[self.events[origin].site].events
            unknown += [k for k in later if self.belies_its_name(self.events[k].site)][:1]
        return sorted([*unknown, origin])

    def _is_cleared(self, event: int) -> bool:
        """It is a true gradient, has gone into one, or is a value of the forward pass."""
        changed = self.reach[self.events[event].site].events.values()
        is_kept = event not in self.gradients and self.site_of(event).is_copy
        return (
            event in self.right
            or is_kept
            or self._is_recomputed(event)
            or any(self.is_true(m) for marks in changed for m in marks)
        )

    def inputs(self, event: int) -> Iterator[int]:
        """The last event of the backward pass to have written each variable that this one reads."""
        reader = self.site_of(event)
        root = reader.statement if reader.is_in_place or reader.name.endswith("]") else reader.node
        read = {node.id for node in ast.walk(root) if isinstance(node, ast.Name)}
        for k in reversed(range(self.turn, event)):
            site = self.site_of(k)
            written = read & set(re.findall(r"\w+", site.name.partition("[")[0]))
            if site.function is reader.function and written:
                read -= written
                yield k

    def _is_index(self, event: int) -> bool:
        return bool(self.site_of(event).loop_variables) and not self.events[event].marks

    def _is_recomputed(self, event: int) -> bool:
        return all(m in self.forward_values or not m.product for m in self.events[event].marks)

    @functools.cache  # noqa: B019 (it lives as long as one search)
    def belies_its_name(self, number: int) -> bool:
        """Is it the last word on d_x, and yet not the gradient of the forward pass's x?"""
        site, name = self.sites[number], re.sub(r"^(grad_?|d_?|g_)", "", self.sites[number].name)
        alike = [s for s in self.sites if (s.function, s.name) == (site.function, site.name)]
        later = [s.statement for s in alike[alike.index(site) + 1 :]]
        marks = [
            m for k in self.visits[number] if k in self.gradients for m in self.events[k].marks
        ]
        if not marks or name == site.name or not self.prints.has(name, marks[0]):
            return False
        matches = [
            found for mark in marks for found in self.prints.find(mark) if found.text == name
        ]
        if not later:
            return not any(found.is_whole or not name.isidentifier() for found in matches)
        return not matches and isinstance(getattr(later[0], "op", None), ast.Add)

    def misread(self, event: int) -> list[int]:
        """Where a name that this line reads was given another value than the forward pass's."""
        variables = self.program.snapshot(event).variables
        kept = {(tap.text, value) for tap, value in self.prints.values}
        names = {text for text, _ in kept} & {n for n, x in variables.items() if is_real(x)}
        changed = {name for name in names if (name, mark(variables[name])) not in kept}
        copies = (k for k in self.inputs(event) if self.site_of(k).is_copy)
        return [k for k in copies if changed & set(re.findall(r"\w+", self.site_of(k).name))]

    def last_verified(self, event: int) -> tuple[str, Quote, str] | None:
        for k in sorted((k for k in self.right if k < event), reverse=True):
            site, (number, _, marks) = self.site_of(k), self.events[k]
            if event in self.reach[number].events and (named := self.named(site.name, marks)):
                return site.name, Quote.of(site.function, site.node.lineno), named[0]
        return None

    def named(self, name: str, marks: Iterable[Mark]) -> tuple[str, Quote] | None:
        """The forward value whose gradient this is. Of several names, the one most like its own."""

        def likeness(match: Fingerprint) -> tuple[bool, float]:
            if not match.text.isidentifier():
                return False, len(match.text)  # the whole of a sum, and not one of its terms
            bare = name.removeprefix("the entry ")
            return True, difflib.SequenceMatcher(None, bare, match.text).ratio()

        wholes = [found for mark in marks for found in self.prints.find(mark) if found.is_whole]
        best = max(wholes, key=likeness, default=None)
        return best and (best.text, Quote.of(best.function, best.line))
