"""A line that raises, with the shapes that met in it."""

import ast
import re
import traceback
from dataclasses import replace

import numpy as np

from minimtvc.debugger.location import Location, Quote, location_of
from minimtvc.debugger.program import Program
from minimtvc.debugger.scope import Snapshot, evaluate
from minimtvc.debugger.search import Trial
from minimtvc.debugger.tracing import Site, targets_of


def crash_location(program: Program, trial: Trial | None) -> Location | None:
    """trial: an edit that mends everything, which may be on an earlier line."""
    run = program.base
    event = -max(run.unfinished, 1)
    site, snapshot = program.sites[run.events[event].site], program.snapshot(event)
    error = "".join(traceback.format_exception_only(run.error)).strip()[:300]
    shapes = {text: evaluate(text, snapshot) for text in _operands(site, snapshot)}
    said = [f"{t} is {np.shape(x)}" for t, x in shapes.items() if isinstance(x, np.ndarray)]
    blamed = program.sites[trial.suspect.site] if trial else site
    wanted = f"{blamed.name} must be {shape}." if (shape := _wanted(program, blamed, trial)) else ""
    facts = " ".join(filter(None, [f"{error}.", f"There, {', '.join(said)}." * bool(said), wanted]))
    location = location_of(blamed, trial and trial.edit, mends_all=bool(trial))
    return replace(location, raised=(Quote.of(site.function, site.node.lineno), facts))


def _operands(site: Site, snapshot: Snapshot) -> list[str]:
    """Those of the smallest part that fails. If none does, it was the storing that failed."""

    def parts(node: ast.AST) -> list[ast.expr]:
        if isinstance(node, ast.Call):
            owner = [node.func.value] if isinstance(node.func, ast.Attribute) else []
            return [*owner, *(p for a in node.args for p in getattr(a, "elts", [a]))]
        return [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]

    def fails(node: ast.expr) -> bool:
        is_value = isinstance(
            node, ast.BinOp | ast.Call | ast.Subscript | ast.Compare | ast.UnaryOp
        )
        return is_value and evaluate(ast.unparse(node), snapshot) is None

    node = site.node
    if not fails(node):
        return list(map(ast.unparse, [*targets_of(site.statement), node]))
    while inner := next(filter(fails, parts(node)), None):
        node = inner
    return list(map(ast.unparse, parts(node)))


def _wanted(program: Program, site: Site, trial: Trial | None) -> tuple[int, ...] | None:
    """The shape that the mended line gives or else, for the gradient of an input, that input's."""
    if trial and len(trial.marks) == 1:
        return trial.marks[0].shape
    name = re.sub(r"^(the entry |grad_?|d_?)|'", "", site.name)
    return program.truth[name].shape if name in program.truth else None
