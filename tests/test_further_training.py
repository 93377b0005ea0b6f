"""Starting from a trained run, learning from a reward, and learning from sentences alone."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from helpers import TINY_SETTINGS, stored_arrays, tiny_model

import minimtvc
from minimtvc import InputError
from minimtvc.data import Dataset, Features, Pairs, Sequences, Vocabulary, tokenize
from minimtvc.data.sentence_clips import SentenceClips
from minimtvc.decoding.hypothesis import allowed_words
from minimtvc.evaluation import Scorer
from minimtvc.evaluation.reward import CiderReward
from minimtvc.gradcheck import check
from minimtvc.layers.softmax import log_softmax
from minimtvc.models.self_critical import Rewarded, SelfCritical, advantages_of
from minimtvc.seeds import derive_seed
from minimtvc.video import clip_weights

QUIET = {"device": "cpu", "progress": False}


def test_fine_tuning_keeps_the_weights_adds_words_and_resumes_without_its_origin(
    train_tiny, world, tmp_path, caplog
):
    origin = train_tiny(tmp_path / "origin")
    tables = {
        split: {clip: [f"{text} zebra" for text in texts] for clip, texts in table.items()}
        for split, table in world.captioning.tables.items()
    }
    settings = {"training.learning_rate": 1e-9, "training.validate_every": 2}
    options = {
        "captioning": replace(world.captioning, tables=tables),
        "overrides": settings,
        **QUIET,
    }
    tuned = minimtvc.train("fine-tune", tmp_path / "a", start_from=origin, steps=4, **options)
    assert (
        tuned.vocabulary.words == (*origin.vocabulary.words, "zebra")
        and "1 words added" in caplog.text
    )
    assert tuned.config.model == origin.config.model
    before, after = (run.model("captioning").parameters() for run in (origin, tuned))
    for name in before.keys() - {"word_output.b"}:
        np.testing.assert_allclose(
            after[name].value[: len(before[name].value)], before[name].value, atol=1e-6
        )
    totals = [np.exp(weights["word_output.b"].value).sum() for weights in (before, after)]
    assert totals[0] == pytest.approx(totals[1], 1e-5)
    with pytest.raises(InputError, match=r"model.hidden_size is 5 in .*origin"):
        minimtvc.train(
            "fine-tune", tmp_path / "c", start_from=origin, overrides={"model.hidden_size": 9}
        )

    minimtvc.train("fine-tune", tmp_path / "b", start_from=origin, steps=2, **options)
    origin.folder.rename(tmp_path / "moved")
    minimtvc.train(tmp_path / "b/config.toml", tmp_path / "b", steps=4, resume=True, **options)
    assert stored_arrays(tmp_path / "b/last.npz") == stored_arrays(tmp_path / "a/last.npz")


def test_features_of_another_kind_cannot_fine_tune(world, tmp_path):
    with pytest.raises(InputError, match="backbone is pixels"):
        minimtvc.train("fine-tune", tmp_path, captioning=world.captioning, **QUIET)


def test_the_reward_is_the_scorers_cider_d(world):
    references = world.captioning.table("train")
    texts = [texts[0] for texts in references.values()]
    said = {clip: f"{texts[k][:40]} {texts[k - k % 2][:20]}" for k, clip in enumerate(references)}
    reward = CiderReward({clip: list(map(tokenize, texts)) for clip, texts in references.items()})
    found = np.mean([reward(clip, tokenize(text)) for clip, text in said.items()])
    assert 100 * found == pytest.approx(
        Scorer(["CIDEr-D"]).score(said, references)["CIDEr-D"], 1e-5
    )


def test_the_weighted_loss_has_the_gradient_of_the_expected_reward():
    """With every sentence of two words that can be drawn listed, the expectation is a plain sum."""
    graph, sentences = (
        tiny_model().tasks["captioning"],
        [*itertools.product([2, 4, 5, 6], repeat=2)],
    )
    rewards, frames = np.random.default_rng(0).normal(size=16), np.ones((3, 4))
    batch, bias = (
        Pairs(Sequences.of([frames] * 16), Sequences.of(sentences)),
        graph.decoder.output.b,
    )

    def forward(b):
        bias.value = b
        log_p = graph.forward(batch)[1].decoder.loss.log_probabilities.reshape(32, 7)
        log_p = log_softmax(allowed_words(log_p, step=1)).reshape(2, 16, 7)
        p = np.exp([log_p[0, k, v] + log_p[1, k, w] for k, (v, w) in enumerate(sentences)])
        return p @ rewards, (b, p)

    def backward(d_reward, cache):
        (bias.value, p), critic = cache, SelfCritical(graph)
        critic.zero_grad()
        critic.backward(d_reward, critic.forward(Rewarded(batch, p * (rewards - 3)))[1])
        return {
            "b": -2 * 16 * bias.grad
        }  # the loss is a mean over the words, and has the other sign

    assert check(forward, backward, {"b": bias.value.copy()}, locate=False).ok
    assert advantages_of(np.array([[1.0, 2, 6]])).tolist() == [[-3, -1.5, 4.5]]


@pytest.mark.parametrize("task", ["captioning", "entailment"])
def test_self_critical_training_goes_on_from_any_run_and_resumes(run, folders, tmp_path, task):
    settings = {"training.validate_every": 2, "data.max_words": 8, "training.batch_size": 4}
    options = {task: folders[task], "start_from": run, "overrides": settings, **QUIET}
    unbroken = minimtvc.train("self-critical", tmp_path / "a", steps=4, **options)
    for steps in (2, 4):
        minimtvc.train("self-critical", tmp_path / "b", steps=steps, resume=True, **options)
    assert stored_arrays(tmp_path / "a/last.npz") == stored_arrays(tmp_path / "b/last.npz")
    assert all(line["grad_norm"] > 0 for line in unbroken.log() if line.get("task") == task)


def test_self_critical_training_raises_the_score(run, world, tmp_path):
    settings = {"training.learning_rate": 0.02, "training.average_decay": 0.0, "data.max_words": 14}
    options = {"captioning": world.captioning, "start_from": run, "overrides": settings, **QUIET}
    minimtvc.train("self-critical", tmp_path, steps=80, **options)
    before, after = (
        minimtvc.score(
            minimtvc.caption(each, world.captioning.features),
            world.captioning.table("train"),
            metrics=["CIDEr-D"],
        )["CIDEr-D"]
        for each in (run, tmp_path / "last.npz")
    )
    assert after > 2 * before + 5


NOUNS = ["dog", "cat", "horse", "bird", "fish", "cow"]


def embed(sentences):
    """A stand-in for the text tower, in which a sentence's noun decides its direction."""
    nouns = [NOUNS.index(sentence.split()[1]) for sentence in sentences]
    noise = [np.random.default_rng(derive_seed(s)).normal(0, 0.01, 512) for s in sentences]
    return (np.eye(512)[nouns] + noise).astype(np.float32)


def captions(noun, name):
    return [
        f"a {noun} {verb}" for verb in ("runs", "plays", f"is {name}", f"was {name}", f"has {name}")
    ]


@pytest.fixture
def clip_world(monkeypatch):
    """Clips of four animals to train on, and sentences about two more."""
    monkeypatch.setattr(clip_weights, "sentence_vectors", embed)
    monkeypatch.setattr(clip_weights, "projection", lambda: np.eye(768, 512, dtype=np.float32))
    names = {"train": NOUNS[:4], "val": NOUNS, "test": NOUNS}
    tables = {s: {f"{s}{n}": captions(n, f"{s}{n}") for n in nouns} for s, nouns in names.items()}
    draw = np.random.default_rng(0).normal
    arrays = {
        f"{s}{n}": np.eye(768)[NOUNS.index(n)] + draw(0, 0.01, (3, 768))
        for s in names
        for n in names[s]
    }
    text = {f"{noun}{k}": captions(noun, f"{noun}{k}") for noun in NOUNS for k in range(3)}
    text["another id"] = tables["test"]["testcow"]
    return Dataset("clips", tables, Features(arrays, backbone="clip")), Dataset(
        "text", {"train": text}
    )


def test_sentences_teach_words_that_no_training_clip_shows(
    clip_world, tmp_path, caplog, monkeypatch
):
    clips, text = clip_world
    settings = {"model.embedding_size": 16, "model.hidden_size": 16, "training.learning_rate": 0.02}
    settings |= {"training.average_decay": 0.0, "training.dropout": 0.0, "data.min_word_count": 1}
    options = {"captioning": clips, "sentences": text, "overrides": settings, **QUIET}
    run = minimtvc.train("small-sentences", tmp_path / "a", steps=100, **options)
    assert "1 clips of text are left out" in caplog.text and "testcow" not in run.vocabulary.words
    for steps in (50, 100):
        minimtvc.train("small-sentences", tmp_path / "b", steps=steps, resume=True, **options)
    assert stored_arrays(tmp_path / "a/last.npz") == stored_arrays(tmp_path / "b/last.npz")
    monkeypatch.delattr(clip_weights, "projection")  # the run carries it
    said = minimtvc.caption(run, clips.features, clips=clips.table("test"))
    assert [caption.split()[1] for caption in said.values()] == NOUNS


def test_the_caption_to_be_said_is_never_among_the_frames():
    texts = [f"a {noun} runs" for noun in NOUNS]
    limits = {"noise": 1e-6, "max_frames": 8, "max_words": 9}
    examples = SentenceClips({"clip": texts}, embed, Vocabulary.of(texts, 1), **limits)
    for index in range(6):
        source = examples.batch(np.array([index])).source
        assert index not in source.values[: source.lengths[0], 0].argmax(axis=1)


def test_sentences_need_clips_features(world, clip_world, tmp_path):
    options = {"captioning": world.captioning, "sentences": clip_world[1], **QUIET}
    with pytest.raises(InputError, match=r"backbone is pixels .* --backbone clip"):
        minimtvc.train(
            "small-sentences",
            tmp_path,
            overrides=TINY_SETTINGS | {"mixing.prediction": 0, "mixing.entailment": 0},
            **options,
        )
