"""UCF-101 (Soomro et al., 2012): the clips of its first training list, for video prediction."""

from minimtvc.corpora.corpus import Corpus
from minimtvc.corpora.files import SourceFile
from minimtvc.data.clip_ids import clip_id
from minimtvc.data.tables import Table
from minimtvc.errors import InputError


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
