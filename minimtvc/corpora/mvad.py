"""M-VAD (Torabi et al., 2015): for each split, a list of clips and a corpus, aligned by line."""

from minimtvc.corpora.corpus import Corpus, grouped
from minimtvc.corpora.files import SourceFile
from minimtvc.data.clip_ids import clip_id
from minimtvc.errors import InputError

OFFICIAL = {"train": 36921, "val": 4717, "test": 4951}


def read_mvad(files: list[SourceFile]) -> Corpus:
    by_name, splits = {file.name.lower(): file for file in files}, {}
    for split, prefix in {"train": "Train", "val": "Valid", "test": "Test"}.items():
        names = f"{prefix}List.txt", f"{prefix}Corpus.txt"
        if missing := [name for name in names if name.lower() not in by_name]:
            raise InputError(f"M-VAD's {missing[0]} was not found.")
        listing, corpus = (by_name[name.lower()] for name in names)
        clips, texts = (file.text().rstrip().split("\n") for file in (listing, corpus))
        if len(clips) != len(texts):
            # Blank rows can be dropped only if that leaves no doubt about which line is whose.
            clips, texts = ([line for line in own if line.strip()] for own in (clips, texts))
        rows = [(clip_id(clip), text) for clip, text in zip(clips, texts, strict=False)]
        if len(clips) != len(texts) or any(text.strip() and not clip for clip, text in rows):
            raise InputError(
                f"{listing.label} and {corpus.label} do not have the same lines ({len(clips):,} "
                f"and {len(texts):,}), so captions would go to the wrong clips."
            )
        splits[split] = grouped([row for row in rows if row[0]], corpus.label)
    return Corpus(splits, OFFICIAL)
