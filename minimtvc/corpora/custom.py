"""A user's own captions: one table, or several."""

import re
from collections.abc import Collection, Iterator
from pathlib import PurePosixPath

from minimtvc.corpora.corpus import Corpus, grouped, logger
from minimtvc.corpora.files import SourceFile
from minimtvc.corpora.splits import HINT, marked_split, split_named_in, with_drawn_splits
from minimtvc.data.captions import Row, caption_rows
from minimtvc.data.clip_ids import SPLIT_NAMES, clip_id, is_video, may_be_one_clip
from minimtvc.data.columns import Named
from minimtvc.data.dataset import SPLITS
from minimtvc.errors import InputError, a_few

TABLE = re.compile(r"\.(csv|tsv|(nd)?jsonl?)(\.gz)?$", re.I)
FEATURES = (".npy", ".npz", ".h5", ".hdf5")


def read_custom(
    files: list[SourceFile], media: Collection[str], seed: int, named: Named, draw_missing: bool
) -> Corpus:
    texts = [file for file in files if not is_video(file.name) and file.suffix not in FEATURES]
    lists = {file: names for file in texts if (names := _listed_clips(file))}
    texts = [file for file in texts if file not in lists]
    tables = [f for f in texts if f.path == f.source] or [f for f in texts if TABLE.search(f.name)]
    if not tables:
        raise InputError("No table of captions was found. Name one, saved as .csv, .tsv or .json.")
    if unread := [file.name for file in texts if file not in tables]:
        logger.warning("Not read: %s. To read a table, name it as a source.", a_few(unread))
    rows = [
        (f, row)
        for f in tables
        for row in _under_banners(caption_rows(f.text(), f.label, media, named=named))
    ]
    odd = {row.key for _, row in rows if not re.search(r"[\d.]", row.key)}
    if 0 < len(odd) < len({row.key for _, row in rows}) / 5:
        logger.warning("Taken as clips, though named unlike the others: %s.", a_few(sorted(odd)))

    spellings = dict[str, set[str]]()
    for _, (place, name, _, _) in rows:
        clip = clip_id(name)
        if other := [seen for seen in spellings.get(clip, ()) if not may_be_one_clip(seen, name)]:
            raise InputError(
                f"{place}: {name} and {other[0]} would both be the clip {clip!r}, since a clip is "
                "known by its file name alone. Rename one, here and on disk."
            )
        spellings.setdefault(clip, set()).add(name)

    clips, places = [clip_id(row.key) for _, row in rows], [row.place for _, row in rows]
    headings = dict.fromkeys(heading for _, row in rows for heading in row.others)
    columns = {heading: [row.others.get(heading) for _, row in rows] for heading in headings}
    columns["file"] = [_with_its_folder(file) for file, _ in rows]
    columns["folder"] = [row.key.replace("\\", "/").rpartition("/")[0] for _, row in rows]
    columns["clip"] = [clip if " " not in clip else "" for clip in clips]  # not a premise's words
    if lists:
        columns["list"] = [" ".join(f.name for f in lists if clip in lists[f]) for clip in clips]
    assigned = marked_split(columns, clips, places, named) if rows else {}

    pairs = ((clip_id(row.key), sentence) for _, row in rows for sentence in row.sentences)
    captions = grouped(pairs, ", ".join(file.label for file in tables))
    split_of = {key: assigned.get(key, "train") for key in captions} | {
        " ".join(c.split()): s for c, s in assigned.items()
    }
    if captions and (draw_missing or not assigned):
        split_of = with_drawn_splits(split_of, captions, seed)
    return Corpus({s: {c: t for c, t in captions.items() if split_of[c] == s} for s in SPLITS})


def _under_banners(rows: list[Row]) -> Iterator[Row]:
    """A row such as `TEST`, with no caption, heads a list of the rows below it."""
    banner: dict[str, str] = {}
    for row in rows:
        if not any(row.sentences) and split_named_in(row.key) and not re.search(r"\d", row.key):
            banner = {"list": row.key}
        else:
            yield row._replace(others=row.others | banner)


def _listed_clips(file: SourceFile) -> set[str]:
    """Those of a file such as `test_list.txt`, which has just one name on each line."""
    if file.suffix not in (".txt", ".csv", ".tsv", ".lst") or not HINT.search(file.name):
        return set()
    names = file.text().split("\n")
    is_list = not any(re.search(r"[\t,;|]|\S \D", name.strip()) for name in names)
    return {clip_id(name.split()[0]) for name in names if is_list and name.strip()}


def _with_its_folder(file: SourceFile) -> str:
    folder = PurePosixPath(file.label.replace("\\", "/")).parent.name
    return f"{folder}/{file.name}" if folder.lower() in SPLIT_NAMES else file.name
