"""A clip's id is its video's file name, without the folder and the extension."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import TypeVar

Item = TypeVar("Item")

VIDEO_SUFFIXES = {".avi", ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".flv"}
VIDEO_SUFFIXES |= {".3gp", ".ogv", ".mts", ".gif"}


def is_video(name: str) -> bool:
    return PurePosixPath(name).suffix.lower() in VIDEO_SUFFIXES


def clip_id(name: str) -> str:
    """`videos/a.avi`, `a.avi.npy` and `a` are all clip `a`."""
    name = unicodedata.normalize("NFC", name)  # macOS stores an accent apart from its letter
    base = re.split(r"[/\\]", name.strip())[-1].removesuffix(".npy")
    return PurePosixPath(base).stem if is_video(base) else base


def is_hidden(name: str) -> bool:
    """What an operating system leaves among the user's files, such as macOS's `._a.avi`."""
    return any(part.startswith(".") or part == "__MACOSX" for part in PurePosixPath(name).parts)


def visible_files(folder: Path) -> list[Path]:
    """The files anywhere in a folder, in order, without the hidden ones."""
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return [path for path in files if not is_hidden(path.relative_to(folder).as_posix())]


def look_up(clips: Iterable[str], by_id: Mapping[str, Item]) -> dict[str, Item]:
    """The items of the clips that have one. Case may differ: UCF-101 spells a class in two ways."""
    folded = {clip.casefold(): item for clip, item in by_id.items()}
    found = {clip: by_id.get(clip, folded.get(clip.casefold())) for clip in clips}
    return {clip: item for clip, item in found.items() if item is not None}
