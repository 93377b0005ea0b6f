"""The JSON layouts in which captions are published, each as rows and columns."""

import json
import re
from collections import Counter
from itertools import accumulate
from typing import Any

from minimtvc.data.clip_ids import SPLIT_NAMES
from minimtvc.data.sheets import Column, Sheet, role_of
from minimtvc.errors import InputError

MAX_NESTING = 50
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
    if re.match(r"\s*\{.*\}\s*\n\s*\{", text):  # JSON Lines
        lines = {f"{name}, line {k}": line for k, line in enumerate(text.split("\n"), start=1)}
        records = {place: parse_json(line, place) for place, line in lines.items() if line.strip()}
    else:
        listed = _records(parse_json(text, name), name)
        records = {f"{name}, entry {k}": record for k, record in enumerate(listed, start=1)}
    if odd := [place for place, record in records.items() if not isinstance(record, dict)]:
        raise InputError(f'{odd[0]}: expected a record, with a "video_id" and a "caption".')
    headings = dict.fromkeys(heading for record in records.values() for heading in record)
    columns = [
        Column(h, role_of(h), [record.get(h, "") for record in records.values()]) for h in headings
    ]
    return Sheet(list(records), columns)


def _records(content: Any, name: str) -> list[Any]:
    if not isinstance(content, dict):
        listed = content if isinstance(content, list) else [content]
        return [{"text": entry} if isinstance(entry, str) else entry for entry in listed]
    if content and all(key.lower() in SPLIT_NAMES for key in content):
        parts = [(split, entry) for split in content for entry in _records(content[split], name)]
        return [
            entry | {"split": split} if isinstance(entry, dict) else entry for split, entry in parts
        ]
    for key in LISTS:
        if isinstance(inner := content.get(key), dict) or _dicts_in(inner):
            listing = [
                video
                for k in ("videos", "images")
                if k != key
                for video in _dicts_in(content.get(k))
            ]
            return _joined(_records(inner, name), listing)
    if any(role_of(key) in ("caption", "prediction") for key in content):
        lengths = {len(entry) if isinstance(entry, list) else None for entry in content.values()}
        if len(lengths) == 1 and None not in lengths:  # a list for each column
            rows = zip(*content.values(), strict=True)
            return [dict(zip(content, row, strict=True)) for row in rows]
        return [content]
    return [
        (entry if isinstance(entry, dict) else {"caption": entry}) | {"clip": key}
        for key, entry in content.items()
    ]


def _dicts_in(items: Any) -> list[dict[str, Any]]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _joined(records: list[Any], videos: list[dict[str, Any]]) -> list[Any]:
    """COCO and MSR-VTT give a video's file name and split in a list of their own."""
    by_id = {
        str(video.get(key)): video for key in ("id", "video_id") for video in videos if key in video
    }
    for record in _dicts_in(records):
        video = by_id.get(str(record.get("image_id", record.get("video_id"))), {})
        record |= {key: video[key] for key in ("file_name", "split") if key in video}
    return records
