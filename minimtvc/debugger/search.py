"""The search for one small edit that makes the results right."""

import ast
import functools
import heapq
import math
import re
from collections import Counter
from collections.abc import Callable, Container, Iterator
from typing import Any, NamedTuple

import numpy as np

from minimtvc.debugger.fingerprints import Mark, is_real, mark
from minimtvc.debugger.program import Program, Results
from minimtvc.debugger.scope import Snapshot, evaluate, scope_of
from minimtvc.debugger.slips import SLIPS, Edit, edits
from minimtvc.debugger.tracing import HOLE, Site, text_with
from minimtvc.trees import leaves

# The work allowed, and what it costs to compile an edit or to try it on one line, in statements.
BUDGET, COMPILING, SCREENING = 200_000, 60, 6
FURTHER = 1.0  # in rank
CHEAPEST = 0.7  # the cost of the likeliest edits


class Suspect(NamedTuple):
    site: int
    visit: int  # at which to try edits first
    penalty: float  # lower for a likelier site


class Trial(NamedTuple):
    suspect: Suspect
    edit: Edit
    marks: tuple[Mark, ...] = ()  # of the edited value
    mended: frozenset[str] = frozenset()  # the results that it puts right

    @property
    def size(self) -> float:
        return self.edit.cost + 0.3 * max(self.suspect.penalty, 0)


def best_edit(
    program: Program,
    suspects: list[Suspect],
    wrong: set[str],
    is_gradient: Callable[[Mark], bool] = lambda _: False,
    doubled: Callable[..., Any] | None = None,
    effort: float = 1,
    slips: Container[str] = SLIPS,
) -> Trial | None:
    """The likeliest edit that mends all these results, and spoils no other.

    doubled: runs the program with its gradients twice as large.
    """
    if not suspects:
        return None
    # Two edits can agree at one visit of a line, so its first and last are tried as well.
    tried = [
        [(site, k) for k in dict.fromkeys([visit, 0, len(program.visits[site]) - 1])]
        for site, visit, _ in suspects
    ]
    kept = {moment for moments in tried for moment in moments}
    once = program.run(kept=kept).snapshots
    twice = doubled(kept=kept).snapshots if doubled else once
    streams = [
        _candidates(
            program,
            suspect,
            [(once[m], twice.get(m, once[m])) for m in moments],
            is_gradient,
            slips,
        )
        for suspect, moments in zip(suspects, tried, strict=True)
    ]
    right, limit = set(program.truth) - program.wrong, program.spent + effort * BUDGET
    best, last = None, math.inf
    for rank, trial in heapq.merge(*streams, key=lambda ranked: ranked[0]):
        if program.spent > limit or rank > last:
            break
        is_better = trial and (best is None or trial.size < best.size)
        if trial and is_better and right | wrong <= (met := program.met(_edited(program, trial))):
            # A slip can be made up for on other lines, by larger edits. So look a little further.
            best, last = trial._replace(mended=frozenset(met - right)), min(last, rank + FURTHER)
            limit = min(limit, program.spent + BUDGET / 4)
    return best


def _edited(program: Program, trial: Trial) -> Results:
    program.spent += COMPILING
    site, edit = program.sites[trial.suspect.site], trial.edit
    frame = _frame(site, edit.whole)
    indent = frame[: frame.index(HOLE)].rpartition("\n")[2] if edit.whole else ""
    text = edit.text.replace("\n", f"\n{indent}") if edit.whole else f"({edit.text})"
    return program.under(site, frame.replace(HOLE, text))


def _candidates(
    program: Program,
    suspect: Suspect,
    moments: list[tuple[Snapshot, Snapshot]],
    is_gradient: Callable[[Mark], bool],
    slips: Container[str],
) -> Iterator[tuple[float, Trial | None]]:
    """The edits that run and change the value, likeliest first, each with its rank.

    A rank with no edit says that none better will come, so that no work is done too early.
    """

    def outcome(text: str) -> tuple[Any, tuple[Mark, ...]]:
        program.spent += SCREENING
        with program.bounded({}):
            values = [evaluate(text, snapshot) for snapshot, _ in moments]
        return tuple(map(_identity, values)), tuple(
            mark(x) for x in leaves(values[0]).values() if is_real(x)
        )

    yield suspect.penalty + CHEAPEST, None
    site = program.sites[suspect.site]
    scope, (original, before) = scope_of(site, moments), outcome(ast.unparse(site.node))
    makes_gradient = (value := scope.describe(site.node)) and value.is_gradient
    doubt = 1.0 if makes_gradient and suspect.penalty else 0.4
    computed = {round(m.product, 9) for event in program.base.events for m in event.marks}
    # People use what they compute. A variable that nothing reads points at a slip.
    loads = _loads(site.function.node)
    made = {other.name for other in program.sites if other.function is site.function}
    unused = {name for name in moments[-1][0].variables if not loads[name]}
    only_here = {name for name, n in _loads(site.node).items() if n == loads[name]} & made

    def rank(edit: Edit) -> float:
        words = set(re.findall(r"\w+", edit.text)) if unused or only_here else set()
        cost = edit.cost + 0.8 * bool(only_here - words) - 0.3 * bool(unused & words)
        return suspect.penalty + max(cost, CHEAPEST)

    seen, waiting = {original}, list[tuple[float, int, Trial]]()
    is_cache = (
        site.is_copy and not makes_gradient and program.visits[suspect.site][0] < program.base.turn
    )
    fair = (
        e
        for e in edits(site, scope)
        if e.slip in slips and not (is_cache and e.slip.startswith("missing"))
    )
    ranked = sorted(((rank(edit), edit) for edit in fair), key=lambda pair: pair[0])
    for number, (place, edit) in enumerate(ranked):
        while waiting and waiting[0][0] <= place:
            yield heapq.heappop(waiting)[::2]
        yield place, None
        if edit.whole:
            heapq.heappush(waiting, (place + 0.2, number, Trial(suspect, edit)))
            continue
        identity, marks = outcome(edit.text)
        is_same_size = [m.size for m in marks] == [m.size for m in before] or program.base.error
        if identity in seen or None in identity or not (is_same_size or edit.cost <= 1.2):
            continue
        seen.add(identity)
        # The likeliest edit makes a true gradient that the pass has not computed anywhere.
        true = list(filter(is_gradient, marks))
        if true or edit.cost < 2.5:
            is_new = any(round(m.product, 9) not in computed for m in true)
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
