"""The JSON layouts in which captions are published, each as rows and columns."""

import json
import re
from collections import Counter, defaultdict
from itertools import accumulate
from typing import Any, TypeAlias

from minimtvc.data.clip_ids import SPLIT_NAMES
from minimtvc.data.sheets import Column, Sheet, role_of
from minimtvc.errors import InputError

Record: TypeAlias = dict[str, Any]

MAX_NESTING, MAX_ROWS = 50, 100_000
LISTS = ("annotations", "sentences", "results", "predictions", "data", "videos", "images", "clips")


def parse_json(text: str, name: str) -> Any:
    brackets = re.findall(r"[][{}]", re.sub(r'"[^"\\]*(?:\\.[^"\\]*)*"?', "", text))
    if any(depth > MAX_NESTING for depth in accumulate(1 if b in "[{" else -1 for b in brackets)):
        raise InputError(f"{name} is nested deeper than the limit of {MAX_NESTING} levels.")

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
            raise ValueError(f"it has the key {key!r} twice, and one would be lost")
        return found

    try:
        return json.loads(text, object_pairs_hook=without_repeats)
    except ValueError as error:
        raise InputError(f"{name} is not whole, valid JSON: {error}.") from None


def json_sheet(text: str, name: str) -> Sheet:
    """A field inside another is a column too, such as `meta/split`."""
    if re.match(r"\s*\{.*\}\s*\n\s*\{", text):  # JSON Lines
        lines = {f"{name}, line {k}": line for k, line in enumerate(text.split("\n"), start=1)}
        entries = {place: parse_json(line, place) for place, line in lines.items() if line.strip()}
    else:
        listed = _records(parse_json(text, name))
        entries = {f"{name}, entry {k}": record for k, record in enumerate(listed, start=1)}
    rows = [(place, row) for place, entry in entries.items() for row in _flat(_record(entry))]
    headings = dict.fromkeys(heading for _, row in rows for heading in row)
    columns = [Column(h, role_of(h), [row.get(h, "") for _, row in rows]) for h in headings]
    return Sheet([place for place, _ in rows], columns)


def _record(entry: Any) -> Record:
    if isinstance(entry, list):
        return {str(number): cell for number, cell in enumerate(entry, start=1)}
    return entry if isinstance(entry, dict) else {"text": entry}


def _records(content: Any) -> list[Record]:
    if not isinstance(content, dict):
        return list(map(_record, content if isinstance(content, list) else [content]))
    nested = [
        k for k, v in content.items() if isinstance(v, dict) and len(_dicts_in([*v.values()])) > 1
    ]
    for key in (
        *LISTS,
        *(nested if len(nested) == 1 and nested[0].lower() not in SPLIT_NAMES else ()),
    ):
        if isinstance(inner := content.get(key), dict) or _dicts_in(inner):
            return _joined(_records(inner), {k: v for k, v in content.items() if k != key})
    if any(role_of(key) in ("caption", "prediction") for key in content):
        lists = [[*v.values()] if isinstance(v, dict) else v for v in content.values()]
        if all(isinstance(cells, list) and len(cells) == len(lists[0]) for cells in lists):
            return [dict(zip(content, row, strict=True)) for row in zip(*lists, strict=True)]
        return [content]
    are_groups = all(isinstance(v, dict) or _dicts_in(v) for v in content.values())
    if are_groups and any(key.lower() in SPLIT_NAMES for key in content):
        return [record | {"group": key} for key in content for record in _records(content[key])]
    records = []
    for key, entry in content.items():
        if isinstance(entry, dict) and all(map(str.isdigit, entry)):  # its captions, by number
            entry = list(entry.values())
        for record in (
            [entry] if isinstance(entry, dict) else _dicts_in(entry) or [{"caption": entry}]
        ):
            has_clip = any(role_of(heading) == "clip" for heading in record)
            records.append({"group" if has_clip else "clip": key} | record)
    return records


def _dicts_in(items: Any) -> list[Record]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _joined(records: list[Record], rest: Record) -> list[Record]:
    """What the rest of the file says of each video, as COCO does of its name and split."""
    about: dict[str, Record] = defaultdict(dict)
    for path, value in _flat({k: v for k, v in rest.items() if not _dicts_in(v)})[0].items():
        for clip in value if isinstance(value, list) else ():
            about[str(clip)]["list"] = path
        about[path.rpartition("/")[2]][path.rpartition("/")[0]] = value
    for key in ("videos", "images", "clips"):
        for video in _dicts_in(rest.get(key)):
            for name in {str(video[field]) for field in video if role_of(field) in ("clip", "key")}:
                about[name][key] = video
    for record in records:
        fields = [f for f in record if role_of(f) == "clip"] or [f for f in record if f == "id"]
        record |= about.get(str(record[fields[0]]), {}) if fields else {}
    return records


def _flat(record: Record, prefix: str = "") -> list[Record]:
    """A record that holds a list of records is one row for each of them."""
    rows: list[Record] = [{}]
    for field, value in record.items():
        inner, path = [value] if isinstance(value, dict) else _dicts_in(value), prefix + field
        parts = [row for part in inner for row in _flat(part, f"{path}/")] or [{path: value}]
        has_no_text = not any(role_of(h) in ("caption", "prediction") for h in parts[0])
        parts = [{path: value}] if has_no_text and len(parts) > 1 else parts  # such as boxes
        rows = [row | part for row in rows for part in parts]
        if len(rows) > MAX_ROWS:
            raise InputError(f"A record has over {MAX_ROWS:,} captions, in {path!r}.")
    return rows
