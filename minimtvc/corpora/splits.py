"""A user's own split is kept. One is drawn only if nothing in their files could be a split."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from minimtvc.corpora.corpus import logger
from minimtvc.data.clip_ids import SPLIT_NAMES
from minimtvc.data.columns import Named, option
from minimtvc.data.dataset import SPLITS
from minimtvc.data.sheets import role_of
from minimtvc.errors import InputError, a_few
from minimtvc.seeds import derive_seed

# These count as columns too.
NAMES = {"file": "the file's name", "folder": "the clip's folder", "clip": "the clip's name"}
NAMES["list"] = "the name of the list that has the clip"
HELD_OUT = 0.1  # for validation, and as much again for the test
MOST_PARTS = 10  # a column with more values than this is no split, unless they say so
HINT = re.compile(r"(?i:(?<![a-z])(train|val|dev|test|eval|hold|held))|[a-z](Train|Val|Test)")


def split_named_in(text: str) -> str | None:
    found = {SPLIT_NAMES.get(word) for word in re.findall(r"[^\W\d_]+", text.lower())} - {None}
    return found.pop() if len(found) == 1 else None


def marked_split(
    columns: Mapping[str, Sequence[Any]], clips: Sequence[str], places: Sequence[str], named: Named
) -> dict[str, str]:
    """Each clip's split, or nothing if none is marked. columns: by heading, a cell for each row."""
    texts = {
        heading: ["" if cell is None else str(cell).strip() for cell in cells]
        for heading, cells in columns.items()
        if not named.values("ignore", heading)
    }
    chosen = [h for h in texts if [v for role in ("split", *SPLITS) for v in named.values(role, h)]]
    found = {h: _splits(h, texts[h], named) for h in chosen or texts}
    if len(chosen) > 1:  # each split may have a column of its own
        found = {
            chosen[0]: [next(filter(None, row), None) for row in zip(*found.values(), strict=True)]
        }
    clear = {h: splits for h, splits in found.items() if None not in splits}
    if len(set(map(tuple, clear.values()))) > 1:  # a name that all rows have gives way to a column
        clear = {
            h: s for h, s in clear.items() if h not in ("file", "folder") or len(set(s)) > 1
        } or clear
    if len(set(map(tuple, clear.values()))) > 1:
        options = " or ".join(option("split", heading) for heading in clear)
        raise InputError(
            f"{places[0]}: {a_few(clear)} mark different splits. Choose with {options}."
        )
    is_settled = any(len(set(splits)) > 1 for splits in clear.values())
    for heading in (
        h for h in found if None in found[h] and not (is_settled and h in NAMES and h != "list")
    ):
        if chosen or _could_be_a_split(heading, texts[heading], clips, needs_hint=is_settled):
            raise _unclear(heading, texts[heading], found[heading], places)

    assigned: dict[str, str] = {}
    for heading, splits in list(clear.items())[:1]:
        for clip, split, place in zip(clips, splits, places, strict=True):
            if assigned.setdefault(clip, str(split)) != split:
                raise InputError(
                    f"{place}: {clip!r} is in both {assigned[clip]} and {split}, so it could "
                    "not be "
                    "scored as unseen. Keep it in one, or draw a split with "
                    f"{option('ignore', heading)}."
                )
        logger.warning("The split is yours, from %s.", _title(heading))
    return assigned


def _splits(heading: str, cells: list[str], named: Named) -> list[str | None]:
    given = {
        v.lower(): split for split in SPLITS for v in named.values(split, heading) if v is not None
    }
    # In a path any word may name it. A cell must be that name, since "not test" is another.
    read = split_named_in if heading in NAMES else SPLIT_NAMES.get
    by_value = {value: given.get(value.lower()) or read(value.lower()) for value in set(cells)}
    return [by_value[cell] for cell in cells]


def _could_be_a_split(
    heading: str, cells: list[str], clips: Sequence[str], needs_hint: bool
) -> bool:
    """If it speaks of a split. Or if it sorts whole clips into a few kinds, by words or digits."""
    values = set(cells)
    if heading == "clip":
        return 2 * sum(map(bool, map(split_named_in, values))) > len(values)
    hinted = sum(bool(HINT.search(value)) for value in values if len(value.split()) < 4)
    is_few = len(values) <= MOST_PARTS
    if (
        (hinted and is_few)
        or 2 * hinted > len(values)
        or (len(values) > 1 and re.search(r"split|fold(?!er)|" + HINT.pattern, heading.lower()))
    ):
        return True
    by_clip = len(set(zip(clips, cells, strict=True))) == len(set(clips))
    are_marks = all(re.fullmatch(r"-?\d(\.0)?|([^\W\d].*)?", value) for value in values)
    is_understood = needs_hint or role_of(heading) in ("remark", "key")
    return (
        is_few
        and 1 < len(values) < max(len(set(clips)), 3)
        and by_clip
        and are_marks
        and not is_understood
    )


def _unclear(
    heading: str, cells: list[str], splits: list[str | None], places: Sequence[str]
) -> InputError:
    unknown = list(
        dict.fromkeys(cell for cell, split in zip(cells, splits, strict=True) if not split)
    )
    options = " ".join(option("SPLIT", f"{heading}:{value}") for value in unknown[:MOST_PARTS])
    return InputError(
        f"{places[splits.index(None)]}: {_title(heading)} could be a split, but "
        f"{a_few(unknown)} is "
        f"not train, val or test. If it is one, give {options}, with train, val or test for SPLIT. "
        f"If it is not, give {option('ignore', heading)}."
    )


def _title(heading: str) -> str:
    return NAMES.get(heading, f"the column {heading!r}")


def with_drawn_splits(
    assigned: Mapping[str, str], clips: Collection[str], seed: int
) -> dict[str, str]:
    """Hold out training clips for each split that has none.

    A clip's place follows from its id and the seed alone. So when clips are added, none that was
    in the training split can come into another.
    """
    splits = {clip: assigned.get(clip, "train") for clip in clips}
    place = {c: derive_seed("split", seed, c) / 2**56 for c in clips if splits[c] == "train"}
    drawn = []
    for split, end in (("val", 1), ("test", 0)):
        if split not in splits.values() and len(place) > 1:
            # The nearest goes however far it is, and the furthest always stays for training.
            nearest, *others, _ = sorted(place, key=lambda clip: abs(place[clip] - end))
            for clip in [nearest, *(c for c in others if abs(place[c] - end) < HELD_OUT)]:
                splits[clip] = split
                del place[clip]
            drawn.append(split)
    if drawn:
        message = "Drew about a tenth of the clips for %s, by their ids and the seed %d."
        logger.warning(message, " and for ".join(drawn), seed)
    return splits
