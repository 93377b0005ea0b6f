"""Memory and time at ten times MSVD's size, and the limits."""

import subprocess
import sys

import h5py
import numpy as np
import pytest

from minimtvc import InputError
from minimtvc.data import Features, Vocabulary
from minimtvc.data.features import Provenance
from minimtvc.data.tables import write_table
from minimtvc.models import Model
from minimtvc.runs.checkpoint import Header, model_arrays, save_checkpoint
from minimtvc.runs.config import load_config

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")


def cost(call):
    """The peak GB and the processor's seconds of a call, in a fresh process."""
    program = f"""
import time, minimtvc
{call}
peak = open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]
print(int(peak) * 1024 / 1e9, time.process_time())
"""
    done = subprocess.run([sys.executable, "-c", program], stdout=subprocess.PIPE, check=True)
    return np.array(done.stdout.split(), float)


def write_dataset(folder, clips):
    folder.mkdir()
    frames = np.random.default_rng(0).random((50, 1536), np.float32)
    with h5py.File(folder / "features.h5", "w") as file:
        for clip in range(clips):
            file[f"clip{clip}"] = frames[: 8 + clip % 43]
    rows = [(f"clip{clip}", ["a dog runs"]) for clip in range(clips)]
    write_table(folder / "train.tsv", dict(rows[clips // 20 :]))
    write_table(folder / "val.tsv", dict(rows[: clips // 20]))


@on_linux
@pytest.mark.slow
def test_20000_clips_take_under_1_gb_and_time_in_proportion(tmp_path):
    settings = {"model.hidden_size": 8, "model.embedding_size": 8, "training.epochs": 1}
    settings |= {
        "training.select_by": ["loss"],
        "training.learning_rate": 0.01,
        "data.max_words": 5,
    }
    costs = []
    for clips in (2_000, 20_000):
        write_dataset(data := tmp_path / str(clips), clips)
        run, on_cpu = str(tmp_path / f"run{clips}"), "device='cpu'"
        options = f"captioning={str(data)!r}, overrides={settings}, progress=False"
        trained = cost(f"minimtvc.train('msvd-attention', {run!r}, {options}, {on_cpu})")
        captioned = cost(f"minimtvc.caption({run!r}, {str(data)!r}, beam=2, {on_cpu})")
        costs.append([trained, captioned])
        gigabytes = (data / "features.h5").stat().st_size / 1e9
        (data / "features.h5").unlink()
    (_, small_seconds), (peaks, seconds) = np.transpose(costs, (0, 2, 1))
    print(f"{gigabytes:.2f} GB: peaks {peaks}, seconds {seconds} against {small_seconds}")
    assert gigabytes > 3.5 and (peaks < 1).all() and (seconds < 15 * small_seconds).all()


@on_linux
@pytest.mark.slow
def test_ten_paper_size_models_decode_in_4_gb(tmp_path):
    header = Header(
        config=load_config("msvd-attention", {"data.max_words": 3, "data.standardize": False}),
        vocabulary=Vocabulary(map(str, range(20_000))).words,
        provenance=Provenance(1536),
    )
    weights = model_arrays(Model(header.architecture, ["captioning"]))
    save_checkpoint(tmp_path / "best.npz", header, weights)
    clips = {str(clip): np.ones((50, 1536), np.float32) for clip in range(32)}
    Features(clips).save(tmp_path / "features.h5")
    peak, _ = cost(f"minimtvc.caption([{str(tmp_path)!r}] * 10, {str(tmp_path)!r}, device='cpu')")
    print(f"peak {peak:.2f} GB")
    assert 10 * sum(array.nbytes for array in weights.values()) / 1e9 < peak < 4


@pytest.mark.parametrize(
    ("key", "limit"),
    [
        ("decoding.beam_width", 1000),
        ("data.max_frames", 10_000),
        ("data.max_words", 1000),
        ("model.hidden_size", 8192),
        ("model.embedding_size", 8192),
    ],
)
def test_a_limit_is_allowed_and_one_more_is_refused(key, limit):
    load_config("msvd-attention", {key: limit})
    with pytest.raises(InputError, match=rf"{key} = {limit + 1}.*{limit}"):
        load_config("msvd-attention", {key: limit + 1})
