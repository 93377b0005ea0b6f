"""A clip's id is its video's file name, without the folder and the extension."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import TypeVar

from minimtvc.data.vocabulary import tokenize

Item = TypeVar("Item")

VIDEO_SUFFIXES = {".avi", ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".flv"}
VIDEO_SUFFIXES |= {".3gp", ".ogv", ".mts", ".m2ts", ".ts", ".gif"}
SPLIT_NAMES = dict.fromkeys(["train", "training", "restval"], "train")
SPLIT_NAMES |= dict.fromkeys(["val", "valid", "validate", "validation", "dev"], "val")
SPLIT_NAMES |= dict.fromkeys(["test", "testing"], "test")


def is_video(name: str) -> bool:
    return PurePosixPath(name).suffix.lower() in VIDEO_SUFFIXES


def clip_id(name: str) -> str:
    """`videos/a.avi`, `a.avi.npy` and `a` are all clip `a`."""
    name = unicodedata.normalize("NFC", str(name))  # macOS stores an accent apart from its letter
    base = re.split(r"[/\\]", name.strip())[-1].removesuffix(".npy")
    return PurePosixPath(base).stem if is_video(base) else base


def is_hidden(name: str) -> bool:
    """What an operating system leaves among the user's files, such as macOS's `._a.avi`."""
    return any(part.startswith(".") or part == "__MACOSX" for part in PurePosixPath(name).parts)


def visible_files(folder: Path) -> list[Path]:
    """The files anywhere in a folder, in order, without the hidden ones."""
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return [path for path in files if not is_hidden(path.relative_to(folder).as_posix())]


def may_be_one_clip(a: str, b: str) -> bool:
    """For two names with one id: not if their folders differ, or their extensions do."""
    one, other = (PurePosixPath(name.replace("\\", "/").removesuffix(".npy")) for name in (a, b))
    folders = zip(one.parent.parts[::-1], other.parent.parts[::-1], strict=False)
    is_same_kind = one.suffix.lower() == other.suffix.lower() or not (is_video(a) and is_video(b))
    return is_same_kind and all(x == y for x, y in folders)


def look_up(clips: Iterable[str], by_name: Mapping[str, Item]) -> dict[str, Item]:
    """The items of the clips that have one: under the same name, or else under the same id.

    The id's case may differ, since UCF-101 spells a class in two ways. No item goes to two clips.
    """
    listed = dict.fromkeys(clips)
    found = {clip: clip for clip in listed if clip in by_name}
    for spelling in (clip_id, lambda name: clip_id(name).casefold()):
        if len(found) == len(by_name):
            break  # nothing is left to find, and spelling every premise of a corpus is slow
        free, taken = defaultdict(list), set(found.values())
        for name in by_name.keys() - taken:
            free[spelling(name)].append(name)
        wanting = {clip: spelling(clip) for clip in listed if clip not in found}
        rivals = Counter(wanting.values())
        for clip, key in wanting.items():
            if rivals[key] == len(free[key]) == 1 and may_be_one_clip(clip, free[key][0]):
                found[clip] = free[key][0]
    return {clip: by_name[found[clip]] for clip in listed if clip in found}


def are_sentences(keys: Iterable[str]) -> bool:
    """Whether most of these read as premises, which `day 1` and `my-red-car.mp4` do not."""
    verdicts = [
        len(tokenize(key)) >= 3 and not (is_video(key) or re.search(r"^[!-~]*$|_|\d$", key))
        for key in keys
    ]
    return 2 * sum(verdicts) > len(verdicts)
