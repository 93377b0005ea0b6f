"""COCO-style JSON: a list of results, or a dict of `annotations`."""

import json
from typing import Any

from minimtvc.errors import InputError


def parse_json(text: str, name: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{name} is not whole, valid JSON: {error}.") from None


def coco_rows(content: Any, name: str, *, by_file_name: bool = False) -> list[tuple[str, str]]:
    """(id, caption) pairs. With `by_file_name`, a listed file name stands in for its number."""
    entries = content.get("annotations") if isinstance(content, dict) else content
    if not isinstance(entries, list):
        raise InputError(f'{name} must be a list of captions, or have one under "annotations".')
    files = {}
    if by_file_name and isinstance(content, dict):
        listed = [*content.get("images", []), *content.get("videos", [])]
        files = {str(item.get("id")): item["file_name"] for item in listed if "file_name" in item}
    rows = []
    for number, entry in enumerate(entries, start=1):
        fields = entry if isinstance(entry, dict) else {}
        key = fields.get("image_id", fields.get("video_id"))
        if not isinstance(key, str | int) or not isinstance(fields.get("caption"), str):
            raise InputError(f'{name}, entry {number}: it needs an "image_id" and a "caption".')
        rows.append((files.get(str(key), str(key)), fields["caption"]))
    return rows
