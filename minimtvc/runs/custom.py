"""Parts of one's own in a run. A checkpoint records their names, and never imports them."""

from collections.abc import Iterable, Mapping
from typing import Any

from minimtvc.errors import InputError

# A run needs these to caption, and the rest only to train.
MODEL_ROLES = ("cell", "attention", "loop")
ROLES = (*MODEL_ROLES, "loss", "optimizer", "schedule")


def given_parts(**parts: Any) -> dict[str, Any]:
    return {role: part for role, part in parts.items() if part is not None}


def part_names(parts: Mapping[str, Any]) -> dict[str, str]:
    """A class's or a function's name, also through `functools.partial`."""
    named = {role: getattr(part, "func", part) for role, part in parts.items()}
    return {role: getattr(part, "__name__", type(part).__name__) for role, part in named.items()}


def require_same_parts(
    recorded: Mapping[str, str], given: Mapping[str, Any], roles: Iterable[str], run: object
) -> None:
    names = part_names(given)
    for role in roles:
        if recorded.get(role) != names.get(role):
            remedy = f"Pass {role}={recorded[role]}" if role in recorded else f"Pass no {role}"
            raise InputError(
                f"{run} was trained with the {role} {recorded.get(role, 'built into minimtvc')}. "
                f"{remedy} to minimtvc.Run or minimtvc.train, in Python."
            )
