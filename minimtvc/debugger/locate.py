"""Finding the wrong line of a pass.

1. evidence.py says which values are true gradients, and at which lines other values would do.
2. The origin is the first line of the second kind whose value is not of the first.
3. search.py tries small edits there and nearby. One that works shows the line and the slip.
"""

import ast
import functools
import logging
import re
import warnings
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from dataclasses import replace
from io import StringIO

import numpy as np

from minimtvc.debugger.crash import crash_location
from minimtvc.debugger.evidence import Evidence
from minimtvc.debugger.location import Location, Quote, location_of
from minimtvc.debugger.program import Passes, Program
from minimtvc.debugger.search import Suspect, Trial, best_edit
from minimtvc.debugger.slips import Edit

MAX_SUSPECTS = 24
MISTAKEN = ("wrong_value", "swapped", "wrong_index", "aliased")  # one value for another


def quietly(search: Callable[[Program], Location | None], passes: Passes) -> Location | None:
    """Edited code may print, warn or fail in any way. Then there is just no line to report."""
    with redirect_stdout(StringIO()), warnings.catch_warnings(action="ignore"):
        try:
            with np.errstate(all="ignore"):
                return search(Program(passes))
        except Exception:
            logging.getLogger(__name__).debug("The code cannot be traced.", exc_info=True)
            return None


def locate_forward(program: Program) -> Location | None:
    """For a forward pass whose right output is known: a line that one edit would mend."""
    outermost = program.sites[program.base.events[-1].site].function
    sites = {k: program.sites[k] for k in program.visits}
    suspects = [
        Suspect(k, 0, 0.5 * (s.function is not outermost) - 0.5 * s.is_copy)
        for k, s in sites.items()
    ]
    found = best_edit(program, suspects, program.wrong)
    if program.base.error:
        return crash_location(program, found)
    return found and location_of(sites[found.suspect.site], found.edit, mends_all=True)


def locate_backward(program: Program) -> Location | None:
    if program.base.error:
        last = len(program.base.events) - max(program.base.unfinished, 1)
        gaps = {site: abs(last - events[-1]) for site, events in program.visits.items()}
        suspects = [
            Suspect(site, len(program.visits[site]) - 1, 0.1 * min(gaps[site], 12))
            for site in sorted(gaps, key=gaps.__getitem__)[:MAX_SUSPECTS]
        ]
        doubled = functools.partial(program.run, 2)
        return crash_location(program, best_edit(program, suspects, program.wrong, doubled=doubled))
    evidence, locations, left = Evidence(program), list[Location](), program.wrong
    while left and len(locations) < 2:  # gradients that one mistake does not reach have another
        origin, wrong = evidence.origin(left)
        locations.append(_locate(evidence, origin, wrong, left))
        left = set() if locations[-1].mends_all else left - wrong
    first, *others = locations[-1:] if locations[-1].mends_all else locations
    return replace(first, others=tuple(other for other in others if other.line))


def _locate(evidence: Evidence, origin: int | None, wrong: set[str], left: set[str]) -> Location:
    program = evidence.program
    if found := _cached_too_late(evidence):
        return found
    trial = (
        _search(evidence, _suspects(evidence, left, origin), left, 0.5) if wrong < left else None
    )
    trial = trial or _search(evidence, _suspects(evidence, wrong, origin), wrong)
    if trial is None or trial.edit.slip not in MISTAKEN:  # the right value may not be at hand
        trial = _in_the_cache(evidence, trial) or trial
    if trial:
        trial = _at_the_origin(evidence, trial, origin) or _at_its_source(evidence, trial)
        return _edited(evidence, trial, origin)
    lines = evidence.lines_left(origin, wrong)
    doubtful = [k for k in lines if k != origin]  # they may not have had their turn
    if trial := _search_at(evidence, doubtful[:4], wrong, 0.3):
        return _edited(evidence, trial, origin)
    site, verified = evidence.site_of(lines[0]), evidence.last_verified(lines[0])
    where = location_of(site, None, verified=verified)
    quotes = {Quote.of(s.function, s.node.lineno): 0 for s in map(evidence.site_of, lines)}
    if len(quotes) == 1:
        return replace(where, step=_step(program, lines[0]))
    return replace(where, line=None, left=tuple(quotes))


def _search(
    evidence: Evidence, suspects: list[Suspect], wrong: set[str], effort: float = 1
) -> Trial | None:
    return best_edit(evidence.program, suspects, wrong, evidence.is_true, evidence.doubled, effort)


def _search_at(
    evidence: Evidence, events: list[int], wrong: Iterable[str], effort: float
) -> Trial | None:
    suspects = [Suspect(*evidence.events[k][:2], 0) for k in events]
    return _search(evidence, suspects, set(wrong), effort)


def _suspects(evidence: Evidence, wrong: set[str], first: int | None) -> list[Suspect]:
    """The sites that could spoil these results. The penalties only order the search."""
    origin, suspects = len(evidence.events) if first is None else first, []
    for site in evidence.backward:
        visits, place = evidence.visits[site], evidence.sites[site]
        reached, results = evidence.reach.get(site, ({origin}, wrong))  # a loop, index or mask
        is_thrown_away = not results and visits[0] in evidence.right
        if not (wrong & results or is_thrown_away):
            continue
        before = [k for k in visits if k <= origin]
        event = before[-1] if before else visits[0]
        penalty = 0.7 * (not wrong <= results and not is_thrown_away)
        penalty += 0.3 * (evidence.mendable.get(site) is False)
        if event != origin:
            penalty += 0.2 if before and (origin in reached or first is None) else 0.25
            penalty += 0.3 * (event in evidence.right) + 0.02 * min(abs(origin - event), 20)
            penalty += 0.5 * (event < evidence.turn) + 0.7 * bool(results - evidence.program.wrong)
            # A gradient that is only renamed, or is not what its name says, lacks a step.
            signs = [place.is_copy and visits[0] in evidence.right, evidence.belies_its_name(site)]
            penalty -= [0, 0.7, 1.1][sum(signs)] * bool(before)
        suspects.append(Suspect(site, evidence.events[event].visit, penalty))
    return sorted(suspects, key=lambda suspect: suspect.penalty)[:MAX_SUSPECTS]


def _at_the_origin(evidence: Evidence, trial: Trial, origin: int | None) -> Trial | None:
    """A sign or a factor can be made up for on other lines, which leaves a false gradient there."""
    event = evidence.visits[trial.suspect.site][trial.suspect.visit]
    if origin is None or evidence.events[origin].site == trial.suspect.site:
        return None
    spoils = event in evidence.right and not any(map(evidence.is_true, trial.marks))
    if not (spoils or event > origin):
        return None
    found = _search_at(evidence, [origin], trial.mended, 0.3)
    return found if found and (spoils or any(map(evidence.is_true, found.marks))) else None


def _at_its_source(evidence: Evidence, trial: Trial) -> Trial:
    """A mistake can be made up for where its value is used, but belongs where that is made."""
    event = evidence.visits[trial.suspect.site][trial.suspect.visit]
    site, slip = evidence.site_of(event), trial.edit.slip
    is_sum = site.is_copy or isinstance(getattr(site.node, "op", None), ast.Add | ast.Sub)
    is_last_use = isinstance(site.statement, ast.Expr | ast.Return)
    is_movable = is_last_use or (slip == "missing_term" and not is_sum)
    makers = [k for k in evidence.inputs(event) if is_movable or evidence.hands_on(k)]
    if evidence.hands_on(event) and not site.is_copy:  # what a helper has returned
        makers += [evidence.first_made[mark] for mark in evidence.events[event].marks]
    found = _search_at(evidence, [k for k in makers if k in evidence.gradients], trial.mended, 0.15)
    if found and found.edit.slip == slip:
        return found
    return _search_at(evidence, evidence.misread(event), trial.mended, 0.15) or trial


def _in_the_cache(evidence: Evidence, rival: Trial | None) -> Trial | None:
    """rival: an edit of the backward pass. It wins if that calls the kept value by its own name."""
    program, sites = evidence.program, evidence.sites
    early = [s for s in evidence.backward if evidence.visits[s][0] < evidence.turn]
    kept = [Suspect(s, 0, 0) for s in early if program.wrong <= evidence.reached(s)]
    found = best_edit(program, kept, program.wrong, effort=0.3, slips=MISTAKEN)
    if found and rival:
        words = re.findall(r"\w+", ast.unparse(sites[rival.suspect.site].function.node))
        return None if ast.unparse(sites[found.suspect.site].node) in words else found
    return found


def _cached_too_late(evidence: Evidence) -> Location | None:
    """The forward pass may keep a variable after its update, and not before."""
    program = evidence.program
    for number in evidence.backward:
        site, is_early = program.sites[number], program.visits[number][0] < program.base.turn
        if is_early and site.is_copy and program.wrong <= evidence.reached(number):
            name = ast.unparse(site.node)
            earlier = iter(program.earlier_values(number).get(name, ()))
            results = program.with_values(number, functools.partial(next, earlier))
            if program.met(results) == set(program.truth):
                detail = f"The backward pass needs {name} as it was before it last changed."
                edit = Edit("", "cached", detail, 0, site.node.lineno)
                return location_of(site, edit, mends_all=True)
    return None


def _edited(evidence: Evidence, trial: Trial, origin: int | None) -> Location:
    event = evidence.visits[trial.suspect.site][trial.suspect.visit]
    site, edit = evidence.site_of(event), trial.edit
    if event < evidence.turn and edit.slip in MISTAKEN[:3] and event not in evidence.gradients:
        edit = edit._replace(slip="cached")
    # These lines made true gradients, and with the one edit the whole pass is right.
    earlier = [k for k in evidence.gradients if k < event]
    lines = {
        k: s.node.lineno for k in earlier if (s := evidence.site_of(k)).function is site.function
    }
    unsure = {edit.line, *(line for k, line in lines.items() if k not in evidence.right)}
    mends_all = trial.mended >= evidence.program.wrong
    return location_of(
        site,
        edit,
        mends_all=mends_all,
        right_lines=tuple(sorted({*lines.values()} - unsure)) if mends_all else (),
        gradient_of=evidence.named(site.name, trial.marks),
        step=_step(evidence.program, event) if event == origin else "",
    )


def _step(program: Program, event: int) -> str:
    site, variables = (
        program.sites[program.base.events[event].site],
        program.snapshot(event).variables,
    )
    steps = [n for n in site.loop_variables if type(variables.get(n)) is int]
    return ", ".join(f"{name} = {variables[name]}" for name in steps)
