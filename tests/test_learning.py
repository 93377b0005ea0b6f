"""A model learns from features and text as they come, and says when it has not."""

import logging

import numpy as np
import pytest
from helpers import stored_arrays, tiny_model, tiny_tasks

import minimtvc
from minimtvc import InputError
from minimtvc.data import Dataset, Descriptions, Features, Pairs, Sequences, tokenize
from minimtvc.gradcheck.catalogue import TINY, tiny_batch
from minimtvc.layers import SmoothedCrossEntropy
from minimtvc.layers.parameter import HeldArray
from minimtvc.layers.softmax import log_softmax
from minimtvc.models import FrameStatistics, Model
from minimtvc.runs.inference import open_model
from minimtvc.training import Trainer, linear_decay
from minimtvc.training.validation import mean_word_loss

ANIMALS = ["a cat naps", "a dog naps", "an owl naps"]
QUICK = {"model.embedding_size": 12, "model.hidden_size": 12, "model.attention": False}
QUICK |= {"mixing": {"captioning": 1}, "training.validate_every": 60, "data.max_frames": 6}


def clips(texts=ANIMALS, change=lambda frames: frames, length=4, telling=slice(None)):
    """Feature k is raised, in the `telling` frames, in the clips that have caption k."""
    generator, arrays, tables = np.random.default_rng(1), {}, {}
    for number in range(36):
        frames = generator.normal(0, 0.1, (length, 5))
        frames[telling, number % 3] += 1
        arrays[f"v{number}"] = change(frames)
        split = "train" if number < 24 else "val" if number < 30 else "test"
        tables.setdefault(split, {})[f"v{number}"] = [texts[number % 3]]
    return Dataset("invented clips", tables, Features(arrays))


def train(data, out, overrides=None, steps=120):
    options = {"steps": steps, "device": "cpu", "progress": False}
    return minimtvc.train(
        "shapes", out, captioning=data, overrides=QUICK | (overrides or {}), **options
    )


def says_the_truth(run, data):
    truth = {clip: " ".join(tokenize(text)) for clip, (text,) in data.table("test").items()}
    return minimtvc.caption(run, data.features, clips=truth) == truth


def losses(run):
    return [line["loss"] for line in run.log() if "loss" in line]


@pytest.fixture(scope="module")
def clean_run(tmp_path_factory):
    return train(clips(), tmp_path_factory.mktemp("clean"))


@pytest.mark.parametrize(
    "change",
    [
        lambda frames: frames + 50,
        lambda frames: frames * 1e-12,
        lambda frames: frames * 1e12,
        lambda frames: np.pad(frames + 2, ((0, 7), (0, 0))),
    ],
    ids=["offset", "tiny", "huge", "padded with zeros"],
)
def test_a_model_learns_alike_from_any_units_and_padding(clean_run, tmp_path, change):
    data = clips(change=change)
    run = train(data, tmp_path)
    assert losses(run)[:20] == pytest.approx(losses(clean_run)[:20], rel=1e-3)
    assert says_the_truth(run, data) and run.input_use().uses_input


def test_the_statistics_are_those_of_the_training_clips_alone(clean_run):
    data = clips()
    frames = np.concatenate([data.features.frames(clip) for clip in data.table("train")])
    mean, scale = (held.value for held in clean_run.model().frame_statistics)
    assert mean == pytest.approx(frames.mean(axis=0), abs=1e-6)
    assert ((frames - mean) / scale).var(axis=0).sum() == pytest.approx(512 / 9)


@pytest.mark.parametrize("width", [512, 1536])
def test_wide_features_get_a_spread_of_a_third(width):
    frames = np.random.default_rng(0).normal(5, 2, (9, width))
    scale = FrameStatistics.of([frames]).scale.value
    assert (frames / scale).var(axis=0).mean() == pytest.approx(1 / 9)


def test_a_few_features_that_tell_late_in_a_long_clip_are_learnt_from_small_weights(tmp_path):
    texts = [f"a {colour} ball rolls away" for colour in ("red", "blue", "green")]
    data = clips(texts, length=80, telling=slice(55, None))
    settings = {"data.max_frames": 50, "model.attention": True, "model.init_range": 0.08}
    settings |= {"model.embedding_size": 16, "model.hidden_size": 16}
    run = train(data, tmp_path, settings | {"training.learning_rate": 8e-3}, steps=240)
    assert says_the_truth(run, data) and losses(run)[-1] < 0.1  # blind to the clip, it is 0.18


def test_features_that_never_vary_are_not_divided_by_zero():
    statistics = FrameStatistics.of([np.full((3, 2), 0.1), np.full((4, 2), 0.1)])
    mean, scale = (held.value for held in statistics)
    assert mean == pytest.approx([0.1, 0.1]) and scale.tolist() == [1, 1]


def test_prediction_standardizes_real_frames_and_not_its_own():
    batch = tiny_batch("prediction", np.random.default_rng(0))
    statistics = FrameStatistics(HeldArray(np.arange(4.0)), HeldArray(np.full(4, 3.0)))
    stored = Pairs(*(Sequences(3 * part.values + np.arange(4), part.lengths) for part in batch))
    graph = Model(TINY, dtype=float, frame_statistics=statistics).tasks["prediction"]
    expected = tiny_model().tasks["prediction"].forward(batch)[0]
    assert graph.forward(stored)[0] == pytest.approx(expected, rel=1e-12)


def test_each_member_of_an_ensemble_uses_its_own_statistics(clean_run, tmp_path):
    data, other = clips(), train(clips(change=lambda frames: 2 * frames), tmp_path, steps=30)

    def first_word(runs):
        speaker, sources = open_model(runs, data.features, "cpu")
        return np.exp(speaker.advance(speaker.begin(sources.batch(["v30"])), np.array([1]))[0])

    mean = (first_word(clean_run) + first_word(other)) / 2
    assert first_word([clean_run, other]) == pytest.approx(mean, abs=1e-6)


def test_the_end_of_a_long_clip_is_seen_unless_only_the_start_is_asked_for(tmp_path):
    data = clips(length=30, telling=slice(20, None))
    assert says_the_truth(train(data, tmp_path / "even", steps=240), data)
    start = train(data, tmp_path / "start", {"data.frame_sampling": "start"}, steps=240)
    assert not says_the_truth(start, data)


def test_which_frames_are_read():
    frames = np.array([0, 1, 2, 0, 4, 5, 6, 0, 0])[:, None]
    features = Features({"v": frames, "blank": np.zeros((2, 1))})
    assert features.frames("v").ravel().tolist() == [0, 1, 2, 0, 4, 5, 6]
    assert features.frames("v", 4).ravel().tolist() == [0, 2, 4, 6]
    assert features.read_with("start").frames("v", 3).ravel().tolist() == [0, 1, 2]
    assert len(features.read_with("even", trim_padding=False).frames("v")) == 9
    with pytest.raises(InputError, match="'blank' has only zeros"):
        features.frames("blank")


def test_words_that_differ_only_in_their_vowel_signs_stay_apart(tmp_path):
    data = clips(["लड़का सोता है", "लड़की सोती है", "लड़के सोते हैं"])
    run = train(data, tmp_path)
    assert says_the_truth(run, data) and len(run.vocabulary) == 4 + 8


def test_it_says_how_many_captions_are_cut_and_by_what(tmp_path, caplog):
    train(clips([*ANIMALS[:2], "an owl naps all day"]), tmp_path, {"data.max_words": 4}, steps=1)
    assert "8 of 24 captions are cut to 3 words by data.max_words = 4" in caplog.text


def test_a_clip_in_two_splits_is_refused(clean_run, tmp_path):
    data = clips()
    data.tables["train"]["v31"] = data.tables["test"]["v31"]
    for use in (lambda: train(data, tmp_path / "run"), lambda: minimtvc.evaluate(clean_run, data)):
        with pytest.raises(InputError, match=r"'v31' is in both train\.tsv and test\.tsv"):
            use()
    assert not (tmp_path / "run").exists()


def test_a_premise_with_no_known_word_is_refused(run):
    assert minimtvc.entail(run, "a zebra")
    with pytest.raises(InputError, match="knows no word of the premise 'zebras graze'"):
        minimtvc.entail(run, ["a red square", "zebras graze"])


def test_training_ends_by_saying_whether_the_input_is_used(clean_run, cli, tmp_path, caplog):
    use = clean_run.input_use()
    assert (use.sources, use.distinct, use.uses_input) == (6, 3, True)
    assert use.shuffled["CIDEr-D"] < use.scores["CIDEr-D"]
    clips().save(tmp_path / "data")
    options = ["--captioning", tmp_path / "data", "--out", tmp_path / "run"]
    said = cli("train", clean_run.folder / "config.toml", *options)[2]
    assert "uses its input. Distinct captions for 6 validation clips: 3." in said

    logging.root.handlers = [caplog.handler]
    assert not train(clips(change=np.ones_like), tmp_path / "blind").input_use().uses_input
    assert "The model ignores its input" in caplog.text


def test_label_smoothing_is_cross_entropy_against_a_softened_target():
    logits, targets = np.random.default_rng(0).normal(size=(3, 5)), np.array([4, 0, 2])
    softened = 0.8 * np.eye(5)[targets] + 0.2 / 5
    expected = -(softened * log_softmax(logits)).sum(axis=1)[:2].mean()
    found, _ = SmoothedCrossEntropy(0.2).forward(logits, targets, np.array([True, True, False]))
    assert found == pytest.approx(expected)


def test_validation_uses_the_plain_loss_and_the_averaged_weights(clean_run, tmp_path):
    data, recipe = clips(), {"training.label_smoothing": 0.3, "training.average_decay": 0.9}
    run = train(data, tmp_path, recipe)
    graph, held_out = run.model().tasks["captioning"], Descriptions(data, "val", run.vocabulary)
    logged = run.log()[-1]["validation"]["loss"]
    assert run.step == 120 and mean_word_loss(graph, held_out) == pytest.approx(logged)
    assert logged < 0.5 * losses(run)[-1] and losses(run)[-1] > losses(clean_run)[-1]
    best, last = stored_arrays(run.checkpoint), stored_arrays(tmp_path / "last.npz")
    name = "word_output.W"
    assert best[f"weights/{name}"] == last[f"average/{name}"] != last[f"weights/{name}"]


def test_the_average_weighs_each_primary_step_by_its_age_and_leaves_training_alone():
    model, twin, history = tiny_model(), tiny_model(), []
    trainer = Trainer(tiny_tasks(model, captioning=1, prediction=2), average_decay=0.5)
    weight = model.parts["frame_embedding"].W
    for _ in range(3):
        trainer.run(1)
        history.append(weight.value.copy())
        with trainer.average.applied():
            averaged = weight.value.copy()
    assert averaged == pytest.approx(np.average(history, axis=0, weights=[1, 2, 4]))
    Trainer(tiny_tasks(twin, captioning=1, prediction=2)).run(3)
    assert np.array_equal(weight.value, twin.parts["frame_embedding"].W.value)


def test_the_schedule_sets_every_tasks_rate_by_the_primarys_steps():
    tasks = tiny_tasks(tiny_model(), captioning=1, prediction=1)
    trainer = Trainer(tasks, learning_rate=0.01, schedule=linear_decay(2))
    rates = [trainer.optimizers[trainer.update().task].learning_rate for _ in range(8)]
    assert rates == pytest.approx([0.01, 0.01, 0.0055, 0.0055, *[0.001] * 4])


def test_a_run_with_all_three_resumes_to_the_bit(train_tiny, tmp_path):
    recipe = {"label_smoothing": 0.1, "average_decay": 0.8, "decay_steps": 6}
    recipe = {f"training.{key}": value for key, value in recipe.items()}
    train_tiny(tmp_path / "a", recipe, steps=3)
    runs = train_tiny(tmp_path / "a", resume=True), train_tiny(tmp_path / "b", recipe)
    for name in ("best.npz", "last.npz"):
        assert stored_arrays(runs[0].folder / name) == stored_arrays(runs[1].folder / name)
