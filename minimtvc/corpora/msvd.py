"""MSVD (Chen and Dolan, 2011), in the four forms in which its captions go round."""

import re
from collections.abc import Iterator

from minimtvc.corpora.corpus import Corpus, grouped, logger, shuffled
from minimtvc.corpora.files import SourceFile
from minimtvc.data.captions import caption_rows
from minimtvc.data.clip_ids import clip_id
from minimtvc.data.columns import Named
from minimtvc.data.tables import Table
from minimtvc.errors import InputError, a_few

OFFICIAL = {"train": 1200, "val": 100, "test": 670}
CLIP, NUMBER = re.compile(r"[\w-]+_\d+_\d+"), re.compile(r"vid(\d+)")


def read_msvd(files: list[SourceFile], media: list[str], seed: int, course_split: bool) -> Corpus:
    """media: the ids of the videos and features that came with the captions."""
    tables, names = {}, dict[str, str]()  # names: by vidN
    for file in files:
        rows = list(_rows(file))
        if rows and all(NUMBER.fullmatch(text) for _, text in rows):
            names |= {number: clip for clip, number in rows}
        elif rows:
            tables[file] = grouped(rows, file.label)
    if not tables:
        raise InputError(
            "No MSVD captions were found. Give AllVideoDescriptions.txt, the corpus CSV, the "
            "sents_* files, or the *_label.json files."
        )
    # Microsoft's CSV also describes clips that were lost before the videos were published.
    for listed in (media, [key for keys in (*tables.values(), media) for key in keys]):
        seen = sorted(set(filter(CLIP.fullmatch, listed)))
        if not names and len(seen) == sum(OFFICIAL.values()):
            names = {f"vid{number}": clip for number, clip in enumerate(seen, start=1)}

    captions: Table = {}
    for table in tables.values():
        for key, texts in table.items():
            clip = names.get(key, key)
            captions[clip] = max(captions.get(clip, []), texts, key=len)
    if len(captions) < sum(map(len, tables.values())):
        logger.warning("Some clips are in several files. Each has its captions from the fullest.")
    if course_split:
        return _course_split(tables, seed)
    return Corpus(_standard_split(captions, names), OFFICIAL, aliases=names)


def _standard_split(captions: Table, names: dict[str, str]) -> dict[str, Table]:
    numbers = {clip: number for number, clip in names.items()}
    splits: dict[str, Table] = {split: {} for split in OFFICIAL}
    unplaced = []
    for clip, texts in captions.items():
        match = NUMBER.fullmatch(numbers.get(clip, clip))
        if match is None or not 1 <= (number := int(match[1])) <= 1970:
            unplaced.append(clip)
        else:
            splits["train" if number <= 1200 else "val" if number <= 1300 else "test"][clip] = texts
    if unplaced and not (names and any(splits.values())):
        raise InputError(
            f"The standard split cannot be derived from {len(captions):,} clips: it comes from "
            "sorting the names of exactly 1,970. Add youtube_mapping.txt, or all the videos. "
            "For *_label.json files, --course-split keeps their own split."
        )
    if unplaced:
        logger.warning("Left out, as not among MSVD's 1,970 clips: %s.", a_few(unplaced))
    return splits


def _course_split(tables: dict[SourceFile, Table], seed: int) -> Corpus:
    by_name = {file.name.lower(): table for file, table in tables.items()}
    train, test = by_name.get("training_label.json"), by_name.get("testing_label.json")
    if not train or not test:
        raise InputError("--course-split needs training_label.json and testing_label.json.")
    logger.warning(
        "This split trains on standard test clips: compare no score with published ones."
    )
    train = {clip: texts for clip, texts in train.items() if clip not in test}
    held_out = shuffled(train, seed)[: max(1, len(train) // 15)]
    val = {clip: train.pop(clip) for clip in held_out}
    return Corpus({"train": train, "val": val, "test": test})


def _rows(file: SourceFile) -> Iterator[tuple[str, str]]:
    """(clip, caption), or (clip, vidN) for the mapping. Nothing for a file of another kind."""
    if file.suffix in (".csv", ".json"):
        for row in caption_rows(
            file.text(), file.label, named=Named(["only=Language:English"]), whole_names=True
        ):
            yield from ((clip_id(row.key), sentence) for sentence in row.sentences)
    elif file.suffix in (".txt", ".tsv"):
        yield from _text_rows(file)


def _text_rows(file: SourceFile) -> Iterator[tuple[str, str]]:
    rows, strays = [], []
    for number, line in enumerate(file.lines(), start=1):
        if line.strip() and not line.startswith("#"):
            name, *text = line.split(maxsplit=1)
            key, caption = clip_id(name), "".join(text).strip()
            if (CLIP.fullmatch(key) or NUMBER.fullmatch(key)) and "\t" not in caption:
                rows.append((key, caption))
            else:
                strays.append(number)
    has_text = any(text for _, text in rows)  # not so in a README, or in a list of ids
    if strays and (has_text or file.path == file.source):
        raise InputError(
            f"{file.label}, line {strays[0]}: expected a clip's name, such as mv89psg6zh4_33_46 "
            "or vid1, and then only its caption. Start any other line with #."
        )
    return iter(rows if has_text else [])
