"""A user's own captions: a table with a header, or COCO-style JSON."""

from minimtvc.corpora.corpus import Corpus, grouped, shuffled
from minimtvc.corpora.files import SourceFile
from minimtvc.corpora.spreadsheet import read_records
from minimtvc.data.clip_ids import clip_id
from minimtvc.data.coco import coco_rows, parse_json
from minimtvc.data.dataset import SPLITS
from minimtvc.errors import InputError, a_few

_NAMES = ("video", "clip", "file", "image")
COLUMNS = {
    "clip": [name + end for name in _NAMES for end in ("", "id", "name", "file", "path")],
    "caption": ["caption", "captions", "description", "sentence", "text"],
    "split": ["split"],
}
COLUMNS["clip"] += ["path", "name", "id"]
SPLIT_NAMES = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLIT_NAMES |= dict.fromkeys(["val", "valid", "validate", "validation", "dev"], "val")


def read_custom(files: list[SourceFile], seed: int) -> Corpus:
    tables = [file for file in files if file.suffix in (".csv", ".tsv", ".json")]
    tables = [
        f for f in files if f.path == f.source and (f in tables or f.suffix == ".txt")
    ] or tables
    if len(tables) != 1:
        raise InputError(
            "Name one caption table, saved as .csv, .tsv or COCO-style .json. "
            f"Found: {a_few(file.name for file in tables) or 'none'}."
        )
    rows, assigned = _read(tables[0])
    captions = grouped(rows, tables[0].label)
    if not assigned:
        if len(captions) < 3:
            raise InputError(f"{tables[0].label} needs 3 clips or more: one for each split.")
        order, tenth = shuffled(captions, seed), max(1, len(captions) // 10)
        assigned = dict.fromkeys(order[:tenth], "val") | dict.fromkeys(order[-tenth:], "test")
    return Corpus(
        {s: {c: t for c, t in captions.items() if assigned.get(c, "train") == s} for s in SPLITS}
    )


def _read(file: SourceFile) -> tuple[list[tuple[str, str]], dict[str, str]]:
    """The (clip, caption) rows, and each clip's split if the table says."""
    if file.suffix == ".json":
        pairs = coco_rows(parse_json(file.text(), file.label), file.label, by_file_name=True)
        return [(clip_id(name), caption) for name, caption in pairs], {}
    rows, assigned = [], dict[str, str]()
    for where, row in read_records(file, COLUMNS, optional=["split"]):
        if not (clip := clip_id(row["clip"])):
            raise InputError(f"{where}: the clip's name is empty.")
        rows.append((clip, row["caption"]))
        if "split" in row:
            split = SPLIT_NAMES.get(row["split"].lower())
            if split is None or assigned.setdefault(clip, split) != split:
                raise InputError(f"{where}: give {clip!r} one split: train, val or test.")
    return rows, assigned
