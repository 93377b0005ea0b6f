"""Each thing done for speed gives what the plain way gives."""

import inspect
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import VARIANTS, tiny_model
from threadpoolctl import threadpool_limits

from minimtvc import decoding
from minimtvc.backend import to_host
from minimtvc.data import Descriptions, Vocabulary
from minimtvc.gradcheck.catalogue import tiny_batch
from minimtvc.layers import Init, Linear
from minimtvc.layers.attentive_cell import AttentiveCell
from minimtvc.layers.packing import Pairs, Sequences
from minimtvc.speed import shortcuts
from minimtvc.speed.grouping import GroupedDescriptions, Repeated, grouped
from minimtvc.training import adam
from minimtvc.training.adam import Adam

shortcuts.attach()


@pytest.mark.parametrize("rows", [1, 5, 32, 33])
@pytest.mark.parametrize("outputs", [1000, 1024, 3072])
def test_a_product_in_slabs_is_the_plain_product(rows, outputs):
    layer, x = Linear(7, outputs, Init(0)), Init(1)(rows, 7).value
    expected, d_x = layer.forward(x)[0], layer.backward(*layer.forward(x))
    found, cache = layer.to(np).forward(x)
    assert (type(layer.W.value) is shortcuts.SlabWeight) == (outputs != 1000)
    assert type(found) is type(2 * layer.W.value) is np.ndarray
    np.testing.assert_allclose(found, expected, atol=1e-15, rtol=0)
    np.testing.assert_allclose(layer.backward(found, cache), d_x, atol=1e-14, rtol=0)


@pytest.mark.parametrize("threads", [1, 2])
def test_adam_in_blocks_equals_adam_on_the_whole_to_the_bit(threads):
    weight = Init(0)(701, 503)
    weight.grad += Init(1)(701, 503).value
    whole = [weight.value.copy(), weight.grad, *np.zeros((2, 701, 503))]
    optimizer = Adam({"weight": weight}, learning_rate=0.1)
    with threadpool_limits(threads):
        for step in (1, 2):
            optimizer.step()
            inspect.unwrap(adam.adam_update)(*whole, step, 0.1)
    assert np.array_equal(weight.value, whole[0])


def test_a_search_on_threads_finds_what_one_thread_finds(monkeypatch):
    graph, generator = tiny_model().tasks["captioning"], np.random.default_rng(0)
    source = Sequences.of(generator.normal(size=(n, 4)) for n in generator.integers(1, 6, 25))
    expected = inspect.unwrap(decoding.beam_search)(graph, source, width=3)
    begin, sizes = graph.begin, []
    graph.begin = lambda part: sizes.append(len(part.lengths)) or begin(part)
    monkeypatch.setattr(shortcuts, "blas_threads", lambda: 3)
    found = decoding.beam_search(graph, source, width=3)
    assert sorted(sizes) == [8, 8, 9] and [h.words for h in found] == [h.words for h in expected]
    assert [h.score for h in found] == pytest.approx([h.score for h in expected])


def test_an_edit_to_the_attentive_cell_counts_in_a_search(monkeypatch, caplog):
    graph = tiny_model().tasks["captioning"]
    source, calls, step = (
        tiny_batch("captioning", np.random.default_rng(0)).source,
        [],
        AttentiveCell.step,
    )
    monkeypatch.setattr(AttentiveCell, "step", lambda *a: calls.append(1) or step(*a))
    longest = max(len(h.words) for h in decoding.beam_search(graph, source, max_words=4))
    assert len(calls) >= longest > 1 and caplog.text.count("select runs as written") == 1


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
        (np, Pairs(Repeated.of(source, owners), target)),
        (cupy, Pairs(Repeated.of(source, owners), target)),
    ):
        graph = tiny_model(**VARIANTS[variant]).to(xp).tasks["captioning"]
        if isinstance(batch.source, Repeated):
            graph, _ = grouped(graph, None, 2)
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
    (source, owners, _), target = GroupedDescriptions(plain, size).batch(indices)
    assert len(target.lengths) == 16 > len(source.lengths) and np.bincount(owners).max() <= size
    for column, owner in enumerate(owners):
        clip = plain.rows[indices[owner]][0]
        frames = source.values[: source.lengths[owner], owner]
        assert np.array_equal(frames, world.captioning.features.frames(clip))
        assert vocabulary.decode(target.values[:, column]) in plain.references[clip]


def test_a_run_with_grouped_captions_resumes_to_the_same_losses(train_tiny, run, tmp_path):
    several = {"training.captions_per_clip": 3}
    train_tiny(tmp_path / "a", several, steps=4)
    runs = (
        train_tiny(tmp_path / "a", several, resume=True),
        train_tiny(tmp_path / "b", several),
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
