"""A user's own captions: one table, or one for each split."""

import re
from collections.abc import Collection, Iterable

from minimtvc.corpora.corpus import Corpus, grouped, shuffled
from minimtvc.corpora.files import SourceFile
from minimtvc.data.captions import caption_rows
from minimtvc.data.clip_ids import SPLIT_NAMES, clip_id, may_be_one_clip
from minimtvc.data.dataset import SPLITS
from minimtvc.errors import InputError, a_few

TABLE = re.compile(r"\.(csv|tsv|(nd)?jsonl?)(\.gz)?$", re.I)


def read_custom(files: list[SourceFile], media: Collection[str], seed: int) -> Corpus:
    tables = [file for file in files if TABLE.search(file.name)]
    named = [f for f in files if f.path == f.source and (f in tables or f.suffix == ".txt")]
    splits = {f: _split_among(re.split(r"[\W_\d]", f.name)) for f in named or tables}
    if not splits or (len(splits) > 1 and None in splits.values()):
        raise InputError(
            "Name one caption table, saved as .csv, .tsv or .json, or several with train, val or "
            f"test in their names. Found: {a_few(file.name for file in splits) or 'none'}."
        )
    rows = [(file, row) for file in splits for row in caption_rows(file.text(), file.label, media)]
    folders = [_split_among(re.split(r"[/\\]", row.key)[:-1]) for _, row in rows]
    by_folder = None not in folders and len(set(folders)) > 1

    spellings, assigned = dict[str, set[str]](), dict[str, str]()
    for (file, (place, name, _, said)), folder in zip(rows, folders, strict=True):
        clip = clip_id(name)
        if other := [
            spelling for spelling in spellings.get(clip, ()) if not may_be_one_clip(spelling, name)
        ]:
            raise InputError(
                f"{place}: {name} and {other[0]} would both be the clip {clip!r}, since a clip is "
                "known by its file name alone. Rename one, here and on disk."
            )
        spellings.setdefault(clip, set()).add(name)
        if said is None:
            said = splits[file] if len(splits) > 1 else folder if by_folder else None
        split = said and SPLIT_NAMES.get(said.lower())
        if said is not None and (not split or assigned.setdefault(clip, split) != split):
            raise InputError(f"{place}: give {clip!r} one split: train, val or test.")

    label = ", ".join(file.label for file in splits)
    captions = grouped(
        ((clip_id(row.key), sentence) for _, row in rows for sentence in row.sentences), label
    )
    if not assigned:
        if len(captions) < 3:
            raise InputError(f"{label} needs 3 clips or more: one for each split.")
        order, tenth = shuffled(captions, seed), max(1, len(captions) // 10)
        assigned = dict.fromkeys(order[:tenth], "val") | dict.fromkeys(order[-tenth:], "test")
    return Corpus(
        {s: {c: t for c, t in captions.items() if assigned.get(c, "train") == s} for s in SPLITS}
    )


def _split_among(words: Iterable[str]) -> str | None:
    found = {SPLIT_NAMES[word.lower()] for word in words if word.lower() in SPLIT_NAMES}
    return found.pop() if len(found) == 1 else None
