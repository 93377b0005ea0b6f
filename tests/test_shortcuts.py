"""Each thing done for speed gives what the plain way gives."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import VARIANTS, tiny_model
from threadpoolctl import threadpool_limits

from minimtvc.backend import to_host
from minimtvc.data import Descriptions, Vocabulary
from minimtvc.data.examples import GroupedDescriptions
from minimtvc.data.sequences import Grouped, Pairs, Sequences
from minimtvc.gradcheck.catalogue import tiny_batch
from minimtvc.layers import Init
from minimtvc.layers.products import times
from minimtvc.training.adam import Adam, adam_update


@pytest.mark.parametrize("rows", [1, 5, 32, 33])
@pytest.mark.parametrize("outputs", [1000, 1024, 3072])
def test_times_is_the_plain_product(rows, outputs):
    W, x = Init(0)(outputs, 7).value, Init(1)(rows, 7).value
    np.testing.assert_allclose(times(W, x), x @ W.T, atol=1e-15, rtol=0)


@pytest.mark.parametrize("threads", [1, 2])
def test_adam_in_pieces_equals_adam_on_the_whole_to_the_bit(threads):
    weight = Init(0)(701, 503)
    weight.grad += Init(1)(701, 503).value
    whole = [weight.value.copy(), weight.grad, *np.zeros((2, 701, 503))]
    adam = Adam({"weight": weight}, learning_rate=0.1)
    with threadpool_limits(threads):
        for step in (1, 2):
            adam.step()
            adam_update(*whole, step, 0.1)
    assert np.array_equal(weight.value, whole[0])


def picked(sequences, columns):
    return Sequences.of(sequences.values[: sequences.lengths[b], b] for b in columns)


def test_a_search_that_shares_memory_and_contexts_equals_each_sentence_alone():
    graph, generator = tiny_model().tasks["captioning"], np.random.default_rng(0)
    source = tiny_batch("captioning", generator).source
    rows = [(b, []) for b in range(len(source.lengths))]
    progress = graph.begin(source)
    for selections in (1, 0, 2, 1):
        for _ in range(selections):
            kept = generator.integers(len(rows), size=40)
            progress, rows = graph.select(progress, kept), [rows[k] for k in kept]
        words = generator.integers(6, size=len(rows))
        log_p, progress = graph.advance(progress, words)
        rows = [(b, [*said, word]) for (b, said), word in zip(rows, words, strict=True)]
    for found, (b, said) in zip(log_p, rows, strict=True):
        encoding, _ = graph.encoder.forward(picked(source, [b]))
        (cell, state), _ = graph.decoder.link.forward(
            graph.decoder.lstm.cell, encoding, np.arange(1)
        )
        for word in said:
            expected, state = graph.decoder.step(cell, np.array([word]), state)
        np.testing.assert_allclose(found, expected[0], atol=1e-13, rtol=0)


@pytest.mark.parametrize("variant", VARIANTS)
def test_encoding_a_clip_once_equals_encoding_it_for_each_caption(cupy, variant):
    source, target = tiny_batch("captioning", np.random.default_rng(0))
    owners, target = np.array([2, 0, 0, 1, 2, 2]), picked(target, [0, 1, 2, 2, 1, 0])
    results = []
    for xp, batch in (
        (np, Pairs(picked(source, owners), target)),
        (np, Grouped(source, target, owners)),
        (cupy, Grouped(source, target, owners)),
    ):
        graph = tiny_model(**VARIANTS[variant]).to(xp).tasks["captioning"]
        loss, cache = graph.forward(batch)
        graph.backward(1.0, cache)
        arrays = [loss, *(parameter.grad for parameter in graph.parameters().values())]
        results.append(np.concatenate([np.ravel(to_host(array)) for array in arrays]))
    np.testing.assert_allclose(results[1:], [results[0]] * 2, atol=1e-13, rtol=0)


@pytest.mark.parametrize("size", [2, 3, 100])
def test_a_grouped_batch_is_full_and_pairs_each_caption_with_its_own_clip(world, size):
    vocabulary = Vocabulary.of(world.captioning.sentences(), 1)
    plain = Descriptions(world.captioning, "train", vocabulary)
    indices = np.random.default_rng(0).permutation(len(plain))[:16]
    source, target, owners = GroupedDescriptions(plain, size).batch(indices)
    assert len(target.lengths) == 16 > len(source.lengths) and np.bincount(owners).max() <= size
    for column, owner in enumerate(owners):
        clip = plain.rows[indices[owner]][0]
        frames = source.values[: source.lengths[owner], owner]
        assert np.array_equal(frames, world.captioning.features.frames(clip))
        assert vocabulary.decode(target.values[:, column]) in plain.references[clip]


def test_a_run_with_grouped_captions_resumes_to_the_same_losses(train_tiny, run, tmp_path):
    grouped = {"training.captions_per_clip": 3}
    train_tiny(tmp_path / "a", grouped, steps=4)
    runs = (
        train_tiny(tmp_path / "a", grouped, resume=True),
        train_tiny(tmp_path / "b", grouped),
        run,
    )
    resumed, unbroken, plain = ([line.get("loss") for line in own.log()] for own in runs)
    assert resumed == unbroken != plain


@pytest.mark.slow
def test_the_benchmark_runs_and_its_two_sides_agree(real_data):
    script = Path(__file__).parents[1] / "benchmarks/speed.py"
    options = ["--size=small", "--rounds=1", "--batches=1", "--work", "prediction", "beam"]
    done = subprocess.run(
        [sys.executable, script, real_data, *options], capture_output=True, text=True
    )
    assert done.returncode == 0 and done.stdout.count("| small |") == 2, done.stderr
