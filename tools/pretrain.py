"""Make the files in minimtvc/assets: python tools/pretrain.py DATA RUNS. See docs/pretrained.md."""

import json
import logging
import sys
import tempfile
from collections import ChainMap
from pathlib import Path

import numpy as np

import minimtvc
from minimtvc.corpora import starter
from minimtvc.data import Dataset, Features
from minimtvc.files import write_text
from minimtvc.runs.checkpoint import model_arrays, save_checkpoint
from minimtvc.runs.config import config_text
from minimtvc.runs.run import BEST, CONFIG, LOG, SHIPPED
from minimtvc.seeds import derive_seed
from minimtvc.video.clip_weights import IMAGE_DIGEST

# With all 20 of its captions for each clip, MSR-VTT would be three quarters of the sentences.
MSRVTT_CAPTIONS = 10
LEARNING = {
    "mixing.sentences": 2,
    "data.min_word_count": 15,
    "training.dropout": 0.3,
    "training.average_decay": 0.998,
    "training.steps": 5000,
    "training.decay_steps": 5000,
    "training.validate_every": 500,
}
REWARDING = {
    "mixing.sentences": 1,
    "data.min_word_count": 15,
    "training.steps": 1000,
}
FRACTION_BITS = 6  # of float16's 10. The others become zeros, which compress to nothing


def clips_of(msvd: Dataset, msrvtt: Dataset) -> Dataset:
    """The test splits stay for `train` to keep their captions out of the sentences."""
    tables = {split: msvd.tables[split] | msrvtt.tables[split] for split in msvd.tables}
    arrays = ChainMap(msvd.features.arrays, msrvtt.features.arrays)
    return Dataset(
        "the clips", tables, Features(arrays, backbone="clip", fps=1, weights=IMAGE_DIGEST)
    )


def sentences_of(captions: Path) -> Dataset:
    """Of the two corpora's training splits alone."""
    files = {
        "msvd": sorted(captions.glob("*.txt")),
        "msrvtt": captions / "train_val_annotation.zip",
    }
    with tempfile.TemporaryDirectory() as scratch:
        folders = (
            minimtvc.prepare(name, files[name], Path(scratch, name)).folder for name in files
        )
        msvd, msrvtt = (Dataset.open(folder).table("train") for folder in folders)
    fewer = {
        clip: sorted(texts, key=derive_seed)[:MSRVTT_CAPTIONS] for clip, texts in msrvtt.items()
    }
    return Dataset("the sentences", {"train": msvd | fewer}, awaits_features=True)


def rounded(array: np.ndarray) -> np.ndarray:
    fraction, exponent = np.frexp(array)
    steps = 2 ** (FRACTION_BITS + 1)
    return np.ldexp(np.round(fraction * steps) / steps, exponent).astype(np.float16)


def ship(first: minimtvc.Run, last: minimtvc.Run) -> None:
    """The last run's weights, under the settings of the first, which a user may train from."""
    arrays = model_arrays(last.model("captioning", device="cpu"))
    arrays |= {
        name: rounded(array) for name, array in arrays.items() if name.startswith("weights/")
    }
    header = last.header.model_copy(update={"config": first.config, "step": first.step + last.step})
    SHIPPED.mkdir(parents=True, exist_ok=True)
    save_checkpoint(SHIPPED / BEST, header, arrays, compressed=True)
    write_text(SHIPPED / CONFIG, config_text(first.config))
    lines = [line for line in first.log() if "validation" in line or line["step"] % 20 == 1]
    lines += [
        line | {"step": first.step + line["step"]} for line in last.log() if "validation" in line
    ]
    write_text(SHIPPED / LOG, "".join(json.dumps(line) + "\n" for line in lines))


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    data, runs = map(Path, sys.argv[1:])
    msvd, msrvtt = Dataset.open(data / "msvd-clip"), Dataset.open(data / "msrvtt-clip")
    starter.FILE.write_bytes(starter.packed(msvd.features.arrays, IMAGE_DIGEST))
    given = {"captioning": clips_of(msvd, msrvtt), "sentences": sentences_of(data / "captions")}
    given |= {"resume": True, "device": "cpu"}
    first = minimtvc.train("small-sentences", runs / "learning", overrides=LEARNING, **given)
    last = minimtvc.train(
        "self-critical", runs / "rewarding", overrides=REWARDING, start_from=first, **given
    )
    ship(first, last)
