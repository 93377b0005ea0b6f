"""Which column is the clip, and which are its sentences.

A column gets its role from `--column`, or from a heading that is understood. One with no role is
left out, unless it could change the result. Then the file is refused, with the option to give.
"""

import copy
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from itertools import pairwise
from typing import TypeAlias

from minimtvc.data.clip_ids import SPLIT_NAMES, are_sentences, is_video, look_up
from minimtvc.data.sheets import Column, Sheet
from minimtvc.errors import InputError, a_few, command_line

NAMEABLE = ("clip", "caption", "prediction", "ignore", "only", "split", "train", "val", "test")
SEVERAL_WORDS = re.compile(r"[^\W\d]\W*\s\W*[^\W\d]{2}|[^\0-\u2e7f]")  # or ideographs
# As Python takes them: ["prediction=blip"], or {"prediction": "blip"}.
ColumnOptions: TypeAlias = Iterable[str] | Mapping[str, str]


class Named:
    """The user's `--column ROLE=HEADING` and `ROLE=HEADING:VALUE`, for all of a command's files."""

    def __init__(self, options: ColumnOptions = ()) -> None:
        listed = map("=".join, options.items()) if isinstance(options, Mapping) else options
        pairs = (option.partition("=")[::2] for option in listed)
        self.pairs = [(role.strip().replace("premise", "clip"), text) for role, text in pairs]
        if bad := [role for role, text in self.pairs if role not in NAMEABLE or not text]:
            raise InputError(
                f"--column {bad[0]}: write ROLE=HEADING. The roles: {', '.join(NAMEABLE)}."
            )
        self.unused = set(self.pairs)

    def for_systems(self) -> tuple["Named", "Named"]:
        """For two files of predictions. If two columns of predictions are named, each gets one."""
        first, second, named = (
            copy.copy(self),
            copy.copy(self),
            [p for p in self.pairs if p[0] == "prediction"],
        )
        if len(named) == 2:
            first.pairs, second.pairs = (
                [p for p in self.pairs if p != other] for other in named[::-1]
            )
        return first, second

    def values(self, role: str, heading: str) -> list[str | None]:
        """What follows this heading in the options of this role, with None for nothing."""
        pattern = re.escape(heading) + "(?::(.*))?"
        found = {
            p: m[1]
            for p in self.pairs
            if p[0] == role and (m := re.fullmatch(pattern, p[1], re.I | re.S))
        }
        self.unused -= set(found)
        return list(found.values())

    def require_all_used(self) -> None:
        for role, text in sorted(self.unused):
            raise InputError(
                f"--column {role}={text}: no such column was found, or is of use here."
            )


def option(role: str, heading: str) -> str:
    return command_line("--column", f"{role}={heading}")


def has_sentences(column: Column, however_short: bool = False) -> bool:
    """Whether its cells mostly hold several words or, if short ones count, words that differ."""
    filled = [str(cell) for cell in column.cells if cell and not is_video(str(cell))]
    several = [text for text in filled if SEVERAL_WORDS.search(text)]
    words = {text for text in filled if however_short and re.fullmatch(r"[^\W\d_]+\W?", text)}
    return 2 * len(several) > len(filled) or (
        however_short and len({*words, *several} - {*SPLIT_NAMES}) > 2
    )


def with_roles(
    sheet: Sheet, name: str, wanted: str, named: Named, known: Collection[str]
) -> list[Column]:
    """The columns, with the role "clip" for the candidates, and "sentences" for those to read."""
    columns = list(sheet.columns)

    def having(*roles: str) -> list[Column]:
        return [column for column in columns if column.role in roles]

    def give(role: str, chosen: list[Column]) -> None:
        columns[:] = [c._replace(role=role) if any(c is k for k in chosen) else c for c in columns]

    give("premise", [c for c in columns if c.heading.lower() == "sentence1" and not having("clip")])
    for role, new in (
        ("ignore", "ignore"),
        ("only", "only"),
        ("clip", "named clip"),
        (wanted, "sentences"),
    ):
        give(new, [column for column in columns if named.values(role, column.heading)])
    is_settled = bool(having("sentences"))
    if not is_settled:
        give("sentences", having(wanted) or having("caption", "prediction") or _published(columns))
    if not having("named clip", "premise", "clip", "key") or not having("sentences"):
        # Of just two columns, the clip comes first, unless only the first holds sentences.
        pair = _without_counters([c for c in columns if c.role != "ignore"], sheet.has_header)
        if len(pair) == 2:
            is_swapped = all(
                re.fullmatch(r"\S*\d\S*", str(c)) for c in pair[1].cells
            ) and are_sentences(map(str, pair[0].cells))
            is_swapped |= pair[0].role == "sentences" or pair[1].role in (
                "named clip",
                "clip",
                "key",
            )
            give("sentences", [pair[not is_swapped]])
            give("clip", [c for c in [pair[is_swapped]] if c.role != "named clip"])
            if not (sheet.has_header or having("named clip")):
                _refuse_a_header(pair[is_swapped], pair[not is_swapped], sheet.places[0], known)
    clips = having("named clip") or having("premise") or having("clip") or having("key")
    if not (clips and having("sentences")):
        headings = a_few((c.heading if sheet.has_header else c.cells[0] for c in sheet.columns), 30)
        headings += (
            "" if sheet.has_header else ". If that line is no header, count the columns from 1"
        )
        options = [
            option(r, "HEADING")
            for r, has in (("clip", clips), (wanted, having("sentences")))
            if not has
        ]
        raise InputError(
            f"{sheet.places[0]}: it is not clear which column is which. Give "
            f"{' '.join(options)}, from {headings}."
        )
    if not is_settled:
        _refuse_other_sentences(columns, clips, name, wanted, sheet)
    if clips[0].role == "key" and not look_up(map(str, clips[0].cells), dict.fromkeys(known)):
        names = [
            c
            for c in having("key", "")
            if len({str(x) for x in c.cells if re.fullmatch(r"\S*[^\d\s.]\S*", str(x))}) > 2
        ]
        if len(rivals := dict.fromkeys(c.heading for c in (*clips, *names))) > 1:
            raise InputError(
                f"{name}: several columns may be the clip. Give "
                f"{' or '.join(option('clip', h) for h in rivals)}."
            )
    give("", [c for c in having("clip") if clips[0].role != "clip"])
    give("named clip" if clips[0].role == "named clip" else "clip", clips)
    return columns


def _published(columns: list[Column]) -> list[Column]:
    """Two published ways to head captions: by their numbers alone, and as Flickr30k's comment."""
    return [
        c
        for c in columns
        if re.fullmatch(r"\d+|comment", c.heading)
        and has_sentences(c)
        and any(k.role == "clip" for k in columns)
    ]


def _without_counters(columns: list[Column], has_header: bool) -> list[Column]:
    """With no header, a third column may count the rows, name the system, or hold a remark."""
    columns = [
        c for c in columns if not {str(x).lower() for x in c.cells} <= set(SPLIT_NAMES)
    ] or columns
    if has_header or len(columns) != 3:
        return columns
    first, middle, last = columns
    if (
        _counts(first.cells, [""] * len(first.cells))
        and not middle.cells[0].isdigit()
        and not has_sentences(middle)
    ):
        return [middle, last]
    if _counts(middle.cells, first.cells) or (
        len(set(middle.cells)) == 1 and not has_sentences(middle)
    ):
        return [first, last]
    if has_sentences(middle) and not has_sentences(last):
        return [first, middle]
    return columns[1:] if len(set(first.cells)) == 1 else columns


def _counts(cells: list[str], clips: list[str]) -> bool:
    """Whether the cells count each clip's rows, from 0 or from 1."""
    seen, starts = Counter[str](), set()
    for cell, clip in zip(cells, clips, strict=True):
        starts.add(int(cell) - seen[clip] if re.fullmatch(r"0|[1-9]\d{0,8}", cell) else None)
        seen[clip] += 1
    return starts in ({0}, {1})


def _refuse_a_header(clips: Column, texts: Column, place: str, known: Collection[str]) -> None:
    (key, *keys), (text, *others) = clips.cells, texts.cells
    is_odd = all(re.search(r"[\d.]", k) for k in keys) or (
        " " not in text and all(" " in t for t in others)
    )
    if (
        is_odd
        and len(keys) > 1
        and re.fullmatch(r"[^\d.]+", key)
        and key not in known
        and len(f"{key} {text}".split()) < 5
    ):
        raise InputError(
            f"{place}: this may be a header. If it is, give {option('clip', key)}. If it is a row, "
            f"give {option('clip', clips.heading)}."
        )


def _refuse_other_sentences(
    columns: list[Column], clips: list[Column], name: str, wanted: str, sheet: Sheet
) -> None:
    taken = [column for column in columns if column.role == "sentences"]
    stems = {re.sub(r"s?[\W\d_]*$", "", column.heading.lower()) for column in taken}
    # Among predictions, even a label or a title could be the model's, if nothing is headed as that.
    is_headed = wanted == "caption" or any(c.role == wanted for c in sheet.columns)
    doubtful = ("", "key", "clip") if is_headed else ("", "key", "clip", "remark")
    others = [
        c
        for c in columns
        if c.role in doubtful and has_sentences(c, not is_headed) and not any(c is k for k in clips)
    ]
    others = [c for c in others if is_headed or not re.search("note|remark|token", c.heading, re.I)]
    if others or len(stems) > 1 or (wanted == "prediction" and len(taken) > 1):
        headings = [
            column.heading
            for column in ((*others, *taken) if wanted == "prediction" else (*taken, *others))
        ]
        which = (
            "the one that holds the model's"
            if wanted == "prediction"
            else "each that holds captions"
        )
        raise InputError(
            f"{name}: the columns {', '.join(map(repr, headings))} may all hold sentences. Name "
            f"{which}: {' or '.join(option(wanted, heading) for heading in headings)}."
        )


def refuse_unknown_segments(columns: list[Column], keys: list[str], name: str) -> None:
    """Two columns of numbers, with the second always the larger, may be a start and an end."""
    for start, end in pairwise(columns):
        times = [
            [re.fullmatch(r"\d[\d:.,]*", str(x)) for x in c.cells]
            for c in (start, end)
            if not c.role
        ]
        if len(times) == 2 and all(times[0]) and all(times[1]):
            first, last = (
                [[*map(int, re.findall(r"\d+", str(x)))] for x in c.cells] for c in (start, end)
            )
            parts = set(zip(keys, map(str, start.cells), strict=True))
            if all(map(list.__lt__, first, last)) and len(parts) > len(set(keys)):
                clip = next(column for column in columns if column.role.endswith("clip"))
                joined = " ".join(option("clip", c.heading) for c in (clip, start, end))
                raise InputError(
                    f"{name}: {start.heading!r} and {end.heading!r} may tell the parts of a video "
                    f"apart. If they do, give {joined}. If not, give "
                    f"{option('ignore', start.heading)}."
                )
