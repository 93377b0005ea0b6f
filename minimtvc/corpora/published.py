"""MSR-VTT (Xu et al., 2016), M-VAD (Torabi et al., 2015) and UCF-101 (Soomro et al., 2012)."""

import re

from minimtvc.corpora.corpus import Corpus, grouped
from minimtvc.corpora.files import SourceFile
from minimtvc.data.captions import caption_rows
from minimtvc.data.clip_ids import clip_id
from minimtvc.data.columns import Named
from minimtvc.data.tables import Table
from minimtvc.errors import InputError

MSRVTT_COUNTS = {"train": 6513, "val": 497, "test": 2990}


def read_msrvtt(files: list[SourceFile]) -> Corpus:
    captions: Table = {}
    for file in (file for file in files if file.suffix == ".json"):
        if re.search(r'"(sentences|annotations)"\s*:', text := file.text()):
            rows = caption_rows(text, file.label, named=Named())
            captions |= grouped(
                ((clip_id(r.key), s) for r in rows for s in r.sentences), file.label
            )
    if not captions:
        raise InputError("No MSR-VTT captions were found. Give its *_videodatainfo.json files.")

    # The standard split goes by number, which also serves files that do not record it.
    splits: dict[str, Table] = {split: {} for split in MSRVTT_COUNTS}
    for clip, texts in captions.items():
        digits = clip.removeprefix("video")
        if not digits.isdecimal() or (number := int(digits)) >= 10_000:
            raise InputError(f"{clip!r} is not among MSR-VTT's video0 to video9999.")
        splits["train" if number < 6513 else "val" if number < 7010 else "test"][clip] = texts
    return Corpus(splits, MSRVTT_COUNTS)


MVAD_COUNTS = {"train": 36921, "val": 4717, "test": 4951}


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
            clips, texts = ([line for line in lines if line.strip()] for lines in (clips, texts))
        rows = [(clip_id(clip), text) for clip, text in zip(clips, texts, strict=False)]
        if len(clips) != len(texts) or any(text.strip() and not clip for clip, text in rows):
            raise InputError(
                f"{listing.label} and {corpus.label} do not have the same lines ({len(clips):,} "
                f"and {len(texts):,}), so captions would go to the wrong clips."
            )
        splits[split] = grouped([row for row in rows if row[0]], corpus.label)
    return Corpus(splits, MVAD_COUNTS)


def read_ucf101(files: list[SourceFile]) -> Corpus:
    listing = next((file for file in files if file.name.lower() == "trainlist01.txt"), None)
    if listing is None:
        raise InputError(
            "trainlist01.txt was not found. It is in UCF101TrainTestSplits-RecognitionTask.zip."
        )
    clips: Table = {}
    for number, line in enumerate(listing.lines(), start=1):
        if line.strip():
            if not (clip := clip_id(line.split()[0])).startswith("v_"):
                raise InputError(f"{listing.label}, line {number}: expected Class/v_Class_....avi.")
            clips[clip] = []
    return Corpus({"train": clips}, {"train": 9537})
