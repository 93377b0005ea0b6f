"""A clip's id is its video's file name, without the folder and the extension."""

import re
import unicodedata
from pathlib import PurePosixPath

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
