"""A user's parts are gradient-checked once, before a run begins."""

import logging
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from minimtvc.errors import InputError
from minimtvc.gradcheck import check_layer
from minimtvc.gradcheck.catalogue import Example, part_examples
from minimtvc.gradcheck.report import Finding
from minimtvc.layers.dropout import NO_DROPOUT
from minimtvc.runs.parts import CHECKED_KINDS, Parts, extra_tasks
from minimtvc.training import Task

# These break the checker's contract, and leave the gradient of a training step right.
HARMLESS = ("backward_not_repeatable", "changes_arguments", "ignores_upstream")
ROUNDING = 1e-3  # a part may compute in float32, or keep a logarithm from 0

TWICE = (
    "Only weights are wrong. If the step uses one twice, a dict or an assignment keeps just one "
    "of its two shares. Shares((W, first), (W, second)) adds them."
)


def check_parts(parts: Parts, tasks: list[Task]) -> Iterator[str]:
    """Refuse a wrong gradient. Yields the names of the parts that were shown to be right."""
    for kind in CHECKED_KINDS:
        if kind in parts and _wants_checking(parts[kind].make):
            title = f"the {kind} {parts[kind].name}"
            if _is_right(title, lambda kind=kind: part_examples(kind, parts[kind].make)):
                yield title
    for task in tasks:
        if task.name in extra_tasks(parts) and _wants_checking(task.graph):
            example = Example(task.graph, (task.batch(0, 2, 0), NO_DROPOUT))
            if _is_right(title := f"the task {task.name}", lambda example=example: {"": example}):
                yield title


def _wants_checking(part: Any) -> bool:
    return getattr(getattr(part, "func", part), "check_gradient", True)


def _is_right(title: str, examples: Callable[..., dict[str, Example]]) -> bool:
    try:
        reports = {
            example: check_layer(layer, *arguments, method=_method(layer))
            for example, (layer, arguments) in examples().items()
        }
    except Exception as error:  # it may need the real sizes, at which training will show any fault
        return _unchecked(title, f"{type(error).__name__}: {error}")
    for report in reports.values():
        if "forward_not_repeatable" in report.causes.values():
            return _unchecked(title, "its forward pass is random")
        if wrong := [name for name, finding in report.findings.items() if _is_wrong(finding)]:
            has_shares = title.split()[1] in ("cell", "attention")
            is_weight = [name not in ("x", "query", "encoded") for name in wrong]
            raise InputError(
                f"The gradient of {title} is wrong, so nothing was trained.\n{report!r}\n"
                + f"{TWICE}\n" * (has_shares and all(is_weight))
                + "To train with this gradient on purpose, give the class check_gradient = False."
            )
    return True


def _method(layer: Any) -> Any:
    entries = sum(np.size(weight.value) for weight in layer.parameters().values())
    return "central" if entries < 500 else "directions"


def _is_wrong(finding: Finding) -> bool:
    is_large = finding.error is None or not finding.error < ROUNDING
    return finding.verdict == "wrong" and finding.cause not in HARMLESS and is_large


def _unchecked(title: str, reason: str) -> bool:
    logging.getLogger(__name__).warning(
        "The gradient of %s could not be checked: %s.", title, reason
    )
    return False
