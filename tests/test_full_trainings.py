"""Trainings that take a minute or more."""

import subprocess
import sys

import numpy as np
import pytest

import minimtvc
from minimtvc.course.attention_picture import attention_weights
from minimtvc.data import Dataset, Features, tokenize


def test_the_demo_learns_the_shapes_world(tmp_path):
    demo = minimtvc.demo(tmp_path, progress=False)
    true = {clip: text for clip, text in demo.captions.items() if demo.world.is_true(clip, text)}
    assert len(true) >= 60 and demo.picture.stat().st_size > 10_000
    references = demo.world.entailment.table("test")
    assert sum(text in references[premise] for premise, text in demo.entailments.items()) >= 60

    graph = demo.run.model("captioning").tasks["captioning"]
    learned, even = [], []
    for clip, text in true.items():
        weights = attention_weights(graph, demo.run.vocabulary, demo.world, clip, text)
        truth = demo.world.alignment(clip, text)
        learned += list((weights * truth).sum(axis=1)[truth.any(axis=1)])
        even += list(truth.mean(axis=1)[truth.any(axis=1)])
    assert np.mean(learned) > np.mean(even) + 0.15
    with pytest.raises(minimtvc.InputError, match="already holds"):
        minimtvc.demo(tmp_path)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_the_full_size_model_trains_in_under_4_gb(real_data, tmp_path):
    program = f"""
import minimtvc
minimtvc.train(
    "msvd-m-to-m", {str(tmp_path)!r}, steps=4, device="cpu",
    captioning="msvd-subset", prediction="ucf101-subset", entailment="snli-subset",
    overrides={{"mixing": dict(captioning=2, prediction=2, entailment=2)}},
)
print(*(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=real_data, stdout=subprocess.PIPE)
    print(f"peak memory: {int(done.stdout) * 1024 / 1e9:.2f} GB")
    assert int(done.stdout) * 1024 < 4e9 and minimtvc.Run(tmp_path).config.model.hidden_size == 1024


@pytest.mark.slow
def test_the_full_size_model_memorises_a_handful_of_real_clips(real_data, tmp_path):
    msvd = Dataset.open(real_data / "msvd-subset")
    few = {clip: captions[:1] for clip, captions in list(msvd.table("train").items())[::80]}
    copies = {f"{clip} again": captions for clip, captions in few.items()}
    features = Features({c: msvd.features.frames(c.removesuffix(" again")) for c in few | copies})
    settings = {"data.min_word_count": 1, "data.max_frames": 10, "training.select_by": ["loss"]}
    settings |= {"mixing": {"captioning": 30, "prediction": 1, "entailment": 1}}
    run = minimtvc.train(
        "msvd-m-to-m",
        tmp_path,
        captioning=Dataset("a handful", {"train": few, "val": copies}, features),
        prediction=real_data / "ucf101-subset",
        entailment=real_data / "snli-subset",
        steps=60,
        overrides=settings
        | {"training.learning_rate": 1e-3, "training.dropout": 0.0, "training.validate_every": 60},
    )
    expected = {clip: " ".join(tokenize(caption)) for clip, (caption,) in few.items()}
    assert len(few) == 5 and minimtvc.caption(run, msvd.features, clips=few) == expected
