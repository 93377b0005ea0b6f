"""The one reader of captions: from a table's columns to rows of a clip and its sentences."""

import ast
import logging
import re
from collections import Counter
from collections.abc import Collection
from itertools import compress
from typing import Any, NamedTuple

from minimtvc.data.clip_ids import is_video, look_up
from minimtvc.data.columns import Named, has_sentences, option, refuse_unknown_segments, with_roles
from minimtvc.data.json_sheets import json_sheet
from minimtvc.data.sheets import Column, Sheet, text_sheet
from minimtvc.data.tables import FilePath, Table, read_text
from minimtvc.data.vocabulary import tokenize
from minimtvc.errors import InputError, a_few

MISSING = {"", "NA", "N/A", "NaN", "nan", "NULL", "None"}  # how R and pandas write an empty cell
SPOILED = re.compile(r"#[A-Z/0]+[?!]|#N/A|\d[.,]?\d*E\+\d+")  # what Excel makes of some ids
QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
# Between two runs of words: a mark that ordinary sentences do not have, or a list's next number.
PARTING = re.compile(r"""\S \S.*?((?:[;|\n]|<\w+>)+| [^\w\s,.'"&():!?-]+ | 2[.)] )\s*\S+ \S""")
PIECES = re.compile(r"\w@@ \w|\w ##\w|[\u2581\u0120]\w")  # how subword tokenizers leave them
ENGLISH = re.compile(r"en(g|glish)?([-_].*)?", re.I)

notice = logging.getLogger(__name__).warning


class Row(NamedTuple):
    place: str
    key: str  # the clip's name as the file has it, or the premise
    sentences: list[str]
    others: dict[str, Any]  # the cells that were not read, by heading. One may be the split


def read_table(
    path: FilePath, known: Collection[str] = (), wanted: str = "caption", named: Named | None = None
) -> Table:
    """known: the clips' names elsewhere, which then stand in for other spellings of them.

    With no `named`, it is a dataset folder's table. In our own layout, that is read as it stands.
    """
    table: Table = {}
    for place, key, sentences, _ in caption_rows(read_text(path), str(path), known, wanted, named):
        if wanted == "caption" and not all(map(tokenize, sentences)):
            raise InputError(f"{place}: a sentence has no words. Remove it.")
        table.setdefault(key, []).extend(sentences)
    names = look_up(table, {name: name for name in known})
    return {names.get(key, key): sentences for key, sentences in table.items()}


def read_list(path: FilePath, known: Collection[str] = (), named: Named | None = None) -> list[str]:
    """Clips or premises: one on each line, or those of a table."""
    named = named or Named()
    sheet = _sheet(read_text(path), str(path), named, is_list=True)
    if not sheet.places:
        raise InputError(f"{path} is empty.")
    columns = sheet.columns
    texts = [column for column in columns if has_sentences(column)]
    is_numbered = all(
        c.role == "key" or "".join(map(str, c.cells)).isdigit() for c in columns if c not in texts
    )
    chosen = [c for c in columns if named.values("clip", c.heading)] or [
        c for c in columns if c.role in ("premise", "clip")
    ]
    chosen = chosen or (texts if is_numbered and not known and texts else columns)
    if len(chosen) > 1:
        chosen = [
            c
            for c in with_roles(sheet, str(path), "caption", named, known)
            if c.role.endswith("clip")
        ]
    heading, keys = _keys(
        [c._replace(role="clip") for c in chosen] + [c for c in columns if c.role == "segment"],
        sheet.places,
        known,
        len(columns) == 1,
    )
    if len(columns) > 1:
        notice("%s: read %s entries from the column %s.", path, f"{len(set(keys)):,}", heading)
    return list(filter(None, keys)) if len(columns) == 1 else list(dict.fromkeys(keys))


def caption_rows(
    text: str,
    name: str,
    known: Collection[str] = (),
    wanted: str = "caption",
    named: Named | None = None,
    whole_names: bool = False,
) -> list[Row]:
    """whole_names: add the start and the end to each name, even where no two clips share one."""
    sheet = _sheet(text, name, options := named or Named())
    if not (places := sheet.places):
        return []
    is_ours = named is None and not sheet.has_header and len(sheet.columns) == 2
    columns = with_roles(sheet, name, wanted, options, known)
    if any("contradiction" in column.cells for column in columns if column.role == "remark"):
        raise InputError(f"{name} has contradictions among its pairs. Use: minimtvc prepare snli")
    heading, keys = _keys(columns, places, known, whole_names=whole_names)
    refuse_unknown_segments(columns, keys, name)
    taken = [column for column in columns if column.role == "sentences"]
    said = [_sentences(column, sheet, None if is_ours else options, wanted) for column in taken]
    rest = [column for column in columns if column.role in ("", "remark", "key", "ignore")]
    rows = [
        Row(
            place,
            keys[k],
            [s for column in said for s in column[k]] or [""],
            {c.heading: c.cells[k] for c in rest},
        )
        for k, place in enumerate(places)
    ]
    rows = _kept(rows, columns, name, options)
    if not is_ours:
        clips, sentences = len({row.key for row in rows}), sum(len(row.sentences) for row in rows)
        notice(
            f"{name}: read {sentences:,} {wanted}s from the column "
            f"{a_few((c.heading for c in taken), 9)}, "
            f"for {clips:,} clips or premises from the column {heading}."
            + f" No sentences were taken from {a_few((c.heading for c in rest), 12)}."
            * bool(rest)
        )
    return rows


def _sheet(text: str, name: str, named: Named, is_list: bool = False) -> Sheet:
    if re.search(r"\.(nd)?jsonl?(\.gz)?$", name.lower()):
        return json_sheet(text, name)
    headings = {part.lower() for _, text in named.pairs for part in (text, text.partition(":")[0])}
    return text_sheet(text, name, headings, is_list)


def _texts(column: Column, places: list[str]) -> list[str]:
    for cell, place in zip(column.cells, places, strict=True):
        if isinstance(cell, list | dict):
            raise InputError(
                f"{place}: {column.heading!r} must be one value. To read all of a video's "
                "sentences "
                f"as those of one clip, give {option('ignore', column.heading)}."
            )
    return ["" if cell is None else str(cell).strip() for cell in column.cells]


def _keys(
    columns: list[Column],
    places: list[str],
    known: Collection[str],
    may_be_empty: bool = False,
    whole_names: bool = False,
) -> tuple[str, list[str]]:
    """The heading and cells of a column that tells the clips apart. A known one goes first."""
    named, clips, segments = (
        {repr(c.heading): _texts(c, places) for c in columns if c.role == role}
        for role in ("named clip", "clip", "segment")
    )
    clips = (
        {" and ".join(named): list(map("_".join, zip(*named.values(), strict=True)))}
        if named
        else clips
    )
    segments = {} if len(named) > 1 else segments
    for cells in clips.values():
        for cell, place in zip(cells, places, strict=True):
            if SPOILED.fullmatch(cell):
                raise InputError(
                    f"{place}: a spreadsheet has turned the clip's name into {cell}. Type it "
                    "again, in a column that is formatted as text."
                )
            if cell in ("", "NA", "nan") and len(clips) == 1 and not may_be_empty:
                raise InputError(f"{place}: the clip's name is empty.")
    # As MSVD names the parts of one video: id_start_end.
    joined = {
        " and ".join([h, *segments]): list(
            map("_".join, zip(clips[h], *segments.values(), strict=True))
        )
        for h in clips
    }
    different = len(set(zip(*clips.values(), *segments.values(), strict=True)))
    fit = {
        h: keys
        for h, keys in (joined if whole_names else clips | joined).items()
        if len(set(keys)) == different and (all(keys) or may_be_empty)
    }
    if not fit:
        both = " ".join(option("clip", c.heading) for c in columns if c.role == "clip")
        raise InputError(
            f"{places[0]}: no one column tells all the clips apart. To join them, give {both}."
        )
    names = dict.fromkeys(known)
    best = max(fit, key=lambda h: (len(look_up(set(fit[h]), names)), is_video(fit[h][0])))
    is_numbered = all(re.search(r".#\d+$", key) and key not in names for key in fit[best])
    return best, [key.rpartition("#")[0] if is_numbered else key for key in fit[best]]  # a#2 is a's


def _sentences(column: Column, sheet: Sheet, named: Named | None, wanted: str) -> list[list[str]]:
    """Each row's. Lists of single words are sentences, and a mark may part several in one cell."""
    cells = ["" if sheet.has_header and str(cell) in MISSING else cell for cell in column.cells]
    rows = [_listed(cell, place) for cell, place in zip(cells, sheet.places, strict=True)]
    items = [item for row in rows for item in row]
    words = (
        sum(" " not in item and len(tokenize(item)) < 4 for item in items)
        if len(items) > 2 * len(rows)
        else 0
    )
    if words > 0.9 * len(items):
        return [[" ".join(row)] for row in rows]
    if named is None:
        return rows
    if any(map(PIECES.search, items)):
        notice("%s: the pieces of words in %r were joined.", sheet.places[0], column.heading)
        rows = [[_whole_words(text) for text in row] for row in rows]
    if given := named.values(wanted, column.heading):
        mark = re.sub(r"^\d", r"\\b\\d", re.escape((given[0] or "\0").replace("\\n", "\n")))
        return [
            [s.strip() for text in row for s in re.split(mark, text) if s.strip()] for row in rows
        ]
    for mark, count in Counter(m[1].strip(" ") for m in map(PARTING.search, items) if m).items():
        if 3 * count > len(items):
            parted = option(wanted, f"{column.heading}:{mark}".replace("\n", "\\n"))
            raise InputError(
                f"{sheet.places[0]}: many cells have {mark!r}. If it parts several sentences, give "
                f"{parted}. If each cell is one sentence, give {option(wanted, column.heading)}."
            )
    return rows


def _whole_words(text: str) -> str:
    text = text.replace(" ", "") if "\u2581" in text or "\u0120" in text else text
    return re.sub("[\u2581\u0120]", " ", re.sub("@@ | ##", "", text)).strip()


def _listed(cell: Any, place: str) -> list[str]:
    if isinstance(cell, str) and (
        record := re.fullmatch(rf"\[?\{{(?:{QUOTED.pattern}): *(.*)}}]?", cell, re.S)
    ):
        cell = f"[{record[1]}]"  # a printed dict, as a pipeline returns it
    if isinstance(cell, str) and re.match(
        r"""(\[+|c?\()\s*('.*'|".*")(\s*,|\s+['"]|\s*[])]+$)""", cell, re.S
    ):
        try:
            if not re.fullmatch(r"(\[|c?\()[\s,]*[])]|\[(\[[\s,]*][\s,]*)+]", QUOTED.sub("", cell)):
                raise ValueError
            items = [cell] if cell.startswith("[[") else QUOTED.findall(cell)
            values = [ast.literal_eval(item.replace("\n", " ")) for item in items]
            cell = values[0] if cell.startswith("[[") else values
        except (ValueError, SyntaxError):
            raise InputError(f"{place}: the list of captions is not whole.") from None
    if isinstance(cell, list):
        joined = [" ".join(map(str, item)) if isinstance(item, list) else item for item in cell]
        return [sentence for item in joined for sentence in _listed(item, place)]
    if not isinstance(cell, str):
        raise InputError(f"{place}: a caption must be text.")
    return (
        [cell.encode(errors="replace").decode().strip()] if cell else []
    )  # JSON may halve a letter


def _kept(rows: list[Row], columns: list[Column], name: str, named: Named) -> list[Row]:
    """The rows that `only=` asks for. Of several languages, English if it is the main one."""
    is_kept = [True] * len(rows)
    for heading, role, cells in columns:
        said = (
            [str(cell).strip().lower() for cell in cells]
            if role in ("", "only", "language")
            else []
        )
        wanted = {value.lower() for value in named.values("only", heading) if value is not None}
        english = set(filter(ENGLISH.fullmatch, set(said)))
        if not wanted and (english or role == "language"):
            counts = Counter(
                value for value, row in zip(said, rows, strict=True) if row.sentences[0]
            )
            if len(counts) > 1 and (
                "" in counts or sum(counts[v] for v in english) < max(counts.values())
            ):
                choices = " or ".join(
                    option("only", f"{heading}:{v}") for v, _ in counts.most_common(4)
                )
                raise InputError(
                    f"{name} has captions in several languages, or with none named. Choose the "
                    "rows "
                    f"to keep with {choices}, or keep all with {option('ignore', heading)}."
                )
            wanted = english
        if wanted and (others := sum(value not in wanted for value in said)):
            notice(
                "%s: left out %d rows whose %s is not %s.",
                name,
                others,
                heading,
                a_few(sorted(wanted)),
            )
            is_kept = [kept and value in wanted for kept, value in zip(is_kept, said, strict=True)]
    return list(compress(rows, is_kept))
