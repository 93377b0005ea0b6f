"""Several captions of one clip in a batch."""

import numpy as np
import pytest
from helpers import VARIANTS, tiny_model

from minimtvc.backend import to_host
from minimtvc.data import Descriptions, Vocabulary
from minimtvc.gradcheck.catalogue import tiny_batch
from minimtvc.layers.packing import Pairs, Sequences
from minimtvc.models.grouping import Repeated, grouped
from minimtvc.runs.grouped_batches import GroupedDescriptions


def picked(sequences, columns):
    return Sequences.of(sequences.values[: sequences.lengths[b], b] for b in columns)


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
            graph = grouped(graph)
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
    resumed, unbroken, plain = ([line.get("loss") for line in each.log()] for each in runs)
    assert resumed == unbroken != plain
