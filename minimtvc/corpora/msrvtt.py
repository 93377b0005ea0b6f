"""MSR-VTT (Xu et al., 2016): its `*_videodatainfo.json` files."""

from minimtvc.corpora.corpus import Corpus, grouped, logger
from minimtvc.corpora.files import SourceFile
from minimtvc.data.coco import coco_rows, parse_json
from minimtvc.data.tables import Table
from minimtvc.errors import InputError, a_few

OFFICIAL = {"train": 6513, "val": 497, "test": 2990}


def read_msrvtt(files: list[SourceFile]) -> Corpus:
    captions: Table = {}
    listed = set()
    for file in (file for file in files if file.suffix == ".json"):
        content = parse_json(file.text(), file.label)
        if isinstance(content, dict) and ("sentences" in content or "annotations" in content):
            entries = content.get("sentences", content.get("annotations"))
            captions |= grouped(coco_rows(entries, file.label), file.label)
            listed |= {video.get("video_id") for video in content.get("videos", [])}
    if not captions:
        raise InputError("No MSR-VTT captions were found. Give its *_videodatainfo.json files.")
    if silent := sorted(filter(None, listed - set(captions))):
        logger.warning("Left out, having no caption: %s.", a_few(silent))

    # The standard split goes by number, which also serves files that do not record it.
    splits: dict[str, Table] = {split: {} for split in OFFICIAL}
    for clip, texts in captions.items():
        digits = clip.removeprefix("video")
        if not digits.isdecimal() or (number := int(digits)) >= 10_000:
            raise InputError(f"{clip!r} is not among MSR-VTT's video0 to video9999.")
        splits["train" if number < 6513 else "val" if number < 7010 else "test"][clip] = texts
    return Corpus(splits, OFFICIAL)
