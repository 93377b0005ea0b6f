"""The one reader of captions: which column is the clip, which are its captions, and its split."""

import ast
import logging
import re
from collections import Counter
from collections.abc import Collection
from typing import Any, NamedTuple

from minimtvc.data.clip_ids import SPLIT_NAMES, are_sentences, is_video, look_up
from minimtvc.data.json_sheets import json_sheet
from minimtvc.data.sheets import Column, Sheet, role_of, text_sheet
from minimtvc.data.tables import FilePath, Table, read_text
from minimtvc.data.vocabulary import tokenize
from minimtvc.errors import InputError

MISSING = {"", "NA", "N/A", "NaN", "nan", "NULL", "None"}  # how R and pandas write an empty cell
SPOILED = re.compile(r"#[A-Z/0]+[?!]|#N/A|\d[.,]?\d*E\+\d+")  # what Excel makes of some ids
QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
ADD_A_HEADER = "Give it a header row that names the columns video and caption."


class Row(NamedTuple):
    place: str
    key: str  # the clip's name as the file has it, or the premise
    sentences: list[str]
    split: str | None  # as the file has it


def read_table(path: FilePath, known: Collection[str] = (), *, predictions: bool = False) -> Table:
    """known: the clips' names elsewhere, which then stand in for other spellings of them."""
    table: Table = {}
    for place, key, sentences, _ in caption_rows(read_text(path), str(path), known, predictions):
        if not predictions and not all(map(tokenize, sentences)):
            raise InputError(f"{place}: a sentence has no words. Remove it.")
        table.setdefault(key, []).extend(sentences)
    names = look_up(table, {name: name for name in known})
    return {names.get(key, key): sentences for key, sentences in table.items()}


def read_list(path: FilePath, known: Collection[str] = ()) -> list[str]:
    """Clips or premises: one on each line, or those of a table."""
    places, columns = _sheet(read_text(path), str(path), is_list=True)
    if not places:
        raise InputError(f"{path} is empty.")
    if not any(own.role for own in columns) and len(columns) == 2 and _is_index(columns[0].cells):
        columns.pop(0)  # numbered lines
    texts = [own for own in columns if own.role == "caption"]
    if len(texts) == 1 and not any(own.role in ("clip", "premise") for own in columns):
        columns = texts if any(" " in own for own in _texts(texts[0], places)) else columns
    if len(columns) == 1:
        return list(filter(None, _texts(columns[0], places)))
    return list(dict.fromkeys(_keys(_with_roles(Sheet(places, columns)), places, known)))


def caption_rows(
    text: str,
    name: str,
    known: Collection[str] = (),
    predictions: bool = False,
    whole_names: bool = False,
) -> list[Row]:
    """whole_names: add the start and the end to each name, even where no two clips share one."""
    places, columns = _sheet(text, name)
    if not places:
        return []
    columns = _with_roles(Sheet(places, columns))
    keys, wanted = (
        _keys(columns, places, known, whole_names),
        _caption_columns(columns, name, predictions),
    )
    split = next((_texts(own, places) for own in columns if own.role == "split"), None)
    rows = []
    for k, place in enumerate(places):
        cells = [
            own.cells[k] for own in wanted if not (own.heading and str(own.cells[k]) in MISSING)
        ]
        sentences = [own for cell in cells for own in _sentences(cell, place)]
        rows.append(Row(place, keys[k], sentences or [""], split[k] if split else None))
    if all(
        len(row.sentences) > 2 and len(tokenize(" ".join(row.sentences))) <= len(row.sentences)
        for row in rows
    ):
        raise InputError(f"{places[0]}: the lists hold words, and not captions. Join them.")
    return _in_one_language(rows, columns, name)


def _sheet(text: str, name: str, is_list: bool = False) -> Sheet:
    is_json = re.search(r"\.(nd)?jsonl?(\.gz)?$", name.lower())
    return json_sheet(text, name) if is_json else text_sheet(text, name, is_list)


def _with_roles(sheet: Sheet) -> list[Column]:
    """Give a role to the columns whose headings have none, where their cells leave no doubt."""
    columns = [
        own._replace(role="split")
        if {str(c).lower() for c in own.cells} <= set(SPLIT_NAMES) and len(sheet.columns) > 2
        else own
        for own in sheet.columns
    ]
    roles, rest = {own.role for own in columns}, [own for own in columns if own.role != "split"]
    if "clip" not in roles and [own.heading.lower() for own in rest if own.role == "caption"] == [
        "sentence1",
        "sentence2",
    ]:
        return [
            own._replace(role="premise") if own.heading.lower() == "sentence1" else own
            for own in columns
        ]
    has_key, has_caption = roles & {"clip", "key", "premise"}, roles & {"caption", "prediction"}
    if has_key and (has_caption or len(rest) != 2):
        return columns
    if len(rest) == 3:  # one may only count rows, or name the system
        a, b, c = (list(map(str, own.cells)) for own in rest)
        spare = [
            _is_index(a) and any(not own.isdigit() and " " not in own for own in b),
            _is_index(b, a),
            all(re.fullmatch(r"[-+.\de]+", own) for own in c),
        ]
        spare = spare if any(spare) else [len(set(own)) == 1 for own in (a, b)] + [False]
        rest = [own for own, is_spare in zip(rest, spare, strict=True) if not is_spare]
    if len(rest) != 2:
        raise InputError(
            f"{sheet.places[0]}: it is not clear which column is which. {ADD_A_HEADER}"
        )
    key, caption = rest
    ends_in_ids = all(re.fullmatch(r"[!-~]*\d[!-~]*", str(own)) for own in caption.cells)
    if (
        key.role in has_caption
        or caption.role in has_key
        or (ends_in_ids and are_sentences(map(str, key.cells)))
    ):
        key, caption = caption, key
    if not key.heading and _looks_like_a_header(key.cells, caption.cells):
        raise InputError(f"{sheet.places[0]}: this may be a header of other names. {ADD_A_HEADER}")
    splits = [own for own in columns if own.role == "split"]
    return [key._replace(role="clip"), caption._replace(role="caption"), *splits]


def _is_index(cells: list[str], clips: list[str] | None = None) -> bool:
    """Whether the cells count the rows or, given the clips, each clip's rows."""
    seen, starts = Counter[str](), set()
    for cell, clip in zip(cells, clips or [""] * len(cells), strict=True):
        starts.add(int(cell) - seen[clip] if re.fullmatch(r"0|[1-9]\d{0,8}", cell) else None)
        seen[clip] += 1
    return starts in ({0}, {1})


def _looks_like_a_header(keys: list[str], captions: list[str]) -> bool:
    is_odd = [bool(re.fullmatch(r"[^\W\d]+", k + c)) for k, c in zip(keys, captions, strict=True)]
    return is_odd[0] and len(keys) > 2 and all(re.search(r"[\d.]", own) for own in keys[1:])


def _texts(column: Column, places: list[str]) -> list[str]:
    for cell, place in zip(column.cells, places, strict=True):
        if isinstance(cell, list | dict):
            raise InputError(
                f"{place}: {column.heading!r} must be one value. Give each clip a row."
            )
    return ["" if cell is None else str(cell).strip() for cell in column.cells]


def _keys(
    columns: list[Column], places: list[str], known: Collection[str], whole_names: bool = False
) -> list[str]:
    """A column that tells all the clips apart. Of several, the one that best fits `known`."""
    by_role = {
        role: [_texts(own, places) for own in columns if own.role == role]
        for role in ("premise", "clip", "key", "segment")
    }
    files = [own for own in by_role["key"] if all(map(is_video, own))]
    named, segments = (
        by_role["premise"] or by_role["clip"] or files or by_role["key"],
        by_role["segment"],
    )
    if not by_role["clip"] and not by_role["premise"] and len({len(set(own)) for own in named}) > 1:
        raise InputError(f"{places[0]}: several columns may be the clip. {ADD_A_HEADER}")
    # As MSVD names the parts of one video: id_start_end.
    joined = [["_".join(parts) for parts in zip(own, *segments, strict=True)] for own in named]
    different = len(set(zip(*named, *segments, strict=True)))
    fit = [
        own
        for own in (joined if whole_names else named + joined)
        if len(set(own)) == different and all(own)
    ]
    for cells in named:
        for cell, place in zip(cells, places, strict=True):
            if SPOILED.fullmatch(cell):
                raise InputError(
                    f"{place}: a spreadsheet has turned the clip's name into {cell}. Type it "
                    "again, in a column that is formatted as text."
                )
            if cell in ("", "NA", "nan") and len(named) == 1:
                raise InputError(f"{place}: the clip's name is empty.")
    if not fit:
        raise InputError(
            f"{places[0]}: no one column tells all the clips apart. Add one, as clip_id."
        )
    names = {name: name for name in known}
    best = max(fit, key=lambda own: (len(look_up(set(own), names)), is_video(own[0])))
    return [re.sub(r"(\.\w{3,4})#\d+$", r"\1", key) for key in best]  # a.mp4#2 is a's third caption


def _caption_columns(columns: list[Column], name: str, predictions: bool) -> list[Column]:
    theirs, ours = ([own for own in columns if own.role == r] for r in ("prediction", "caption"))
    wanted = (theirs or ours) if predictions else (ours or theirs)
    if not wanted:
        raise InputError(f"{name} has no column of captions. {ADD_A_HEADER}")
    stems = [re.sub(r"s?[\W\d_]*$", "", own.heading.lower()) for own in wanted]
    others = [own for own, stem in zip(wanted, stems, strict=True) if stem != stems[0]]
    for column in (own for own in columns if not own.role):
        filled = [str(own) for own in column.cells if own]
        if 2 * sum(len(re.findall(r"\s\w|[^\0-\u2e7f]", own)) >= 2 for own in filled) > len(filled):
            others.append(column)
    if others:
        raise InputError(
            f"{name}: the column {others[0].heading!r} may hold captions too. Call it "
            f"{stems[0] + ' 2'!r} if it does, and 'notes' if it does not."
        )
    if any("contradiction" in own.cells for own in columns if own.role == "remark"):
        raise InputError(f"{name} has contradictions among its pairs. Use: minimtvc prepare snli")
    as_we_write_it = name.endswith(".tsv") and not wanted[0].heading  # there, | is only a mark
    if not as_we_write_it and all("|" in str(own) for own in wanted[0].cells):
        raise InputError(f"{name} has | in every row. Give each caption a row or a column.")
    return wanted


def _sentences(cell: Any, place: str) -> list[str]:
    if isinstance(cell, dict):
        cell = [own for key, own in cell.items() if role_of(key) == "caption"][:1] or 0
    if isinstance(cell, str) and re.match(
        r"""(\[|c?\()\s*('.*'|".*")(\s*,|\s+['"]|\s*[])]$)""", cell, re.S
    ):
        try:
            if not re.fullmatch(r"(\[|c?\()[\s,]*[])]", QUOTED.sub("", cell)):
                raise ValueError
            cell = [ast.literal_eval(own.replace("\n", " ")) for own in QUOTED.findall(cell)]
        except (ValueError, SyntaxError):
            raise InputError(f"{place}: the list of captions is not whole.") from None
    if isinstance(cell, list):
        joined = [" ".join(map(str, own)) if isinstance(own, list) else own for own in cell]
        return [sentence for own in joined for sentence in _sentences(own, place)]
    if not isinstance(cell, str):
        raise InputError(f"{place}: a caption must be text.")
    return [cell.encode(errors="replace").decode().strip()]  # JSON can hold half a character


def _in_one_language(rows: list[Row], columns: list[Column], name: str) -> list[Row]:
    said = next(
        ([str(c).lower() for c in own.cells] for own in columns if own.role == "language"), []
    )
    is_english = [bool(re.fullmatch(r"en(g|glish)?([-_].*)?|", own)) for own in said]
    if len(set(said) - {""}) < 2 or all(is_english):
        return rows
    if not any(is_english):
        raise InputError(f"{name} has captions in several languages. Keep the rows of one.")
    logging.getLogger(__name__).warning(
        "%s: left out %d rows that are not English.", name, is_english.count(False)
    )
    return [row for row, is_kept in zip(rows, is_english, strict=True) if is_kept]
