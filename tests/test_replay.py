"""An update on a GPU is recorded once and then replayed. A replay must follow every change."""

import gc
import itertools
import shutil
from dataclasses import replace

import numpy as np
import pytest
import strict_cupy
from helpers import VARIANTS, tiny_model

from minimtvc import InputError
from minimtvc.gradcheck.catalogue import TINY
from minimtvc.kernels import recordable, replay
from minimtvc.kernels.recorder import Recorder
from minimtvc.layers import Dropout, LSTMCell, SmoothedCrossEntropy, attention, lstm
from minimtvc.layers.packing import Pairs, Sequences
from minimtvc.models import Model
from minimtvc.models.multitask import TASKS
from minimtvc.models.seq2seq import Seq2Seq
from minimtvc.speed.grouping import Repeated, RepeatingEncoder
from minimtvc.training import Task, Trainer, linear_decay, trainer

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="the bodies are built with g++")


@pytest.fixture(autouse=True)
def fresh_notices():
    replay._say_once.cache_clear()


class Ragged:
    """Batches that differ in every value and length, but come in only four padded shapes."""

    def __init__(self, task, size=3):
        self.task, self.size = task, size

    def __len__(self):
        return 300

    def batch(self, indices):
        draw = np.random.default_rng(indices)

        def sequences(are_frames, longest, count=self.size):
            lengths = draw.permutation([longest, *draw.integers(1, longest + 1, count - 1)])
            if are_frames:
                return Sequences.of(draw.normal(size=(n, TINY.feature_size)) for n in lengths)
            return Sequences.of(draw.integers(0, TINY.vocabulary_size, n) for n in lengths)

        source = sequences(self.task != "entailment", draw.integers(7, 11))
        if self.task == "grouped":
            source = Repeated.of(sequences(True, draw.integers(7, 11), 2), draw.integers(0, 2, 3))
        return Pairs(source, sequences(self.task == "prediction", draw.integers(1, 5)))


def trainer_of(model, *names, **settings):
    own = model.tasks["captioning"]
    grouped = Seq2Seq(RepeatingEncoder(own.encoder.embedding, own.encoder.recurrent), own.decoder)
    graphs = model.tasks | {"grouped": grouped}
    tasks = [Task(name, graphs[name], Ragged(name)) for name in names]
    return Trainer(tasks, batch_size=3, learning_rate=0.01, **settings)


def recordings(own):
    return [len(replay.REPLAYS[task.graph].recordings) for task in own.tasks]


def figures(updates):
    return [(update.loss, update.grad_norm) for update in updates]


@pytest.mark.parametrize("variant", VARIANTS)
def test_replayed_updates_of_every_task_are_numpys(cupy, variant, caplog):
    found = []
    for xp in (np, cupy):
        settings = {"clip_norm": 0.5, "schedule": linear_decay(9)}
        own = trainer_of(tiny_model(**VARIANTS[variant]).to(xp), *TASKS, "grouped", **settings)
        found.append(figures(own.run(20)))
    assert min(recordings(own)) >= 2 and not caplog.text
    np.testing.assert_allclose(*found, rtol=1e-9)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("float64", 1e-9)])
@pytest.mark.parametrize("switch", ["NONE", "MINIMTVC_REPLAY", "MINIMTVC_KERNELS"])
def test_each_way_of_running_gives_numpys_updates(cupy, switch, dtype, tolerance, monkeypatch):
    monkeypatch.setenv(switch, "0")
    trainers = [trainer_of(Model(TINY).to(xp, dtype), *TASKS) for xp in (np, cupy)]
    np.testing.assert_allclose(*(figures(own.run(16)) for own in trainers), rtol=tolerance)
    assert (trainers[1].primary.graph in replay.REPLAYS) == (switch == "NONE")


@pytest.mark.parametrize("cupy", [pytest.param("real", marks=pytest.mark.gpu)], indirect=True)
@pytest.mark.parametrize("task", TASKS)
def test_the_lanes_do_not_race_at_a_size_where_they_overlap(cupy, task, monkeypatch):
    sizes = replace(TINY, embedding_size=256, hidden_size=512)
    graph = Model(sizes, [task], dtype=float).to(cupy).tasks[task]
    weights, batches = graph.parameters().values(), [Ragged(task, 32).batch([n]) for n in range(12)]

    def gradients(batch):
        trainer.backpropagate(graph, batch, Dropout(0), weights)
        return cupy.concatenate([weight.grad.ravel() for weight in weights])

    with monkeypatch.context() as patch:
        patch.setenv("MINIMTVC_REPLAY", "0")
        expected = [gradients(batch) for batch in batches]
    for batch, right in 4 * list(zip(batches, expected, strict=True)):
        assert abs(gradients(batch) - right).max() < 1e-11 * abs(right).max()
    assert len(replay.REPLAYS[graph].recordings) > 1


@pytest.mark.parametrize("task", ["captioning", "prediction"])
def test_a_replay_draws_the_masks_of_its_own_update(cupy, task, monkeypatch):
    def run(dropout):
        own = trainer_of(Model(TINY, dtype=float, loss=SmoothedCrossEntropy).to(cupy), task)
        own.dropout = dropout
        return figures(own.run(24)), recordings(own)[0]

    (replayed, count), (undropped, _) = run(0.5), run(0.0)
    monkeypatch.setattr(replay, "MOST_SHAPES", 0)
    unrecorded, none = run(0.5)
    assert count > none == 0 and not np.allclose(replayed, undropped, rtol=1e-4)
    np.testing.assert_allclose(replayed, unrecorded, rtol=1e-9)


def test_one_dropout_gives_new_masks_each_time(cupy):
    graph, batch = tiny_model().to(cupy).tasks["captioning"], Ragged("captioning").batch([0])
    arguments = graph, batch, Dropout(0.5), graph.parameters().values()
    assert len({float(trainer.backpropagate(*arguments)[0]) for _ in range(6)}) == 6


def new_weight(model, own, patch):
    weight = model.parts["word_output"].W
    weight.value = 2 * weight.value


def new_setting(model, own, patch):
    model.tasks["captioning"].decoder.loss.smoothing = 0.6


def new_method(model, own, patch):
    layer = model.parts["word_output"]
    layer.forward = lambda x: type(layer).forward(layer, 2 * x)


def new_helper(model, own, patch):
    patch.setattr(lstm, "sigmoid", lambda z: 0.5 + 0.1 * z)


def new_imported_name(model, own, patch):
    patch.setattr(attention, "softmax", lambda scores: lstm.sigmoid(scores))


def new_override(model, own, patch):
    plain = lstm.BiLSTM.zero_grad
    patch.setattr(Seq2Seq, "zero_grad", lambda graph: own.steps % 2 or plain(graph), raising=False)


@pytest.mark.parametrize(
    ("change", "notices"),
    [
        (new_weight, 0),
        (new_setting, 0),
        (new_method, 1),
        (new_helper, 1),
        (new_imported_name, 1),
        (new_override, 1),
    ],
)
def test_a_change_between_two_updates_counts(cupy, change, notices, monkeypatch, caplog):
    found = []
    for xp in (np, cupy):
        model = Model(TINY, dtype=float, loss=SmoothedCrossEntropy).to(xp)
        own = trainer_of(model, "captioning")
        own.run(16)
        with monkeypatch.context() as patch:
            change(model, own, patch)
            found.append(figures(own.run(16)))
    np.testing.assert_allclose(*found, rtol=1e-9)
    assert caplog.text.count("call by call") == notices


def test_a_cell_of_ones_own_runs_as_python_at_every_step(cupy, caplog):
    class Fading(LSTMCell):
        def step(self, z_x, previous):
            return super().step(z_x * 0.99 ** next(calls), previous)

    found = []
    for xp in (np, cupy):
        calls = itertools.count()
        found.append(
            figures(trainer_of(Model(TINY, dtype=float, cell=Fading).to(xp), *TASKS).run(5))
        )
    np.testing.assert_allclose(*found, rtol=1e-9)
    assert caplog.text.count("Fading is not one of the library's own layers") == 1


def test_a_recording_that_fails_stops_nothing(cupy, monkeypatch, caplog):
    expected = figures(trainer_of(tiny_model(), "captioning").run(8))
    monkeypatch.setattr(Recorder, "join", lambda own: float(cupy.ones(1).sum()))
    found = figures(trainer_of(tiny_model().to(cupy), "captioning").run(8))
    np.testing.assert_allclose(found, expected, rtol=1e-9)
    assert caplog.text.count("recording failed") == 1


def test_a_wrong_recording_is_never_believed(cupy, monkeypatch, caplog):
    def record_with_other_weights(own, step, graph, shape):
        record(own, step, other := tiny_model(seed=1).to(cupy).tasks["captioning"], shape)
        own.kept = other

    expected, record = (
        figures(trainer_of(tiny_model(), "captioning").run(16)),
        replay.Replays._record,
    )
    monkeypatch.setattr(replay.Replays, "_record", record_with_other_weights)
    found = figures(trainer_of(tiny_model().to(cupy), "captioning").run(16))
    np.testing.assert_allclose(found, expected, rtol=1e-9)
    assert caplog.text.count("a replay gave other gradients") == 1


def test_the_recordings_are_for_todays_source():
    assert recordable.code_digest() == recordable.WRITTEN_FOR, "run these tests, then paste this"


def test_a_replay_that_diverges_names_the_place_and_keeps_the_weights(cupy, monkeypatch):
    model = tiny_model().to(cupy)
    own, batch = trainer_of(model, "captioning"), Ragged("captioning").batch([0])
    monkeypatch.setattr(Ragged, "batch", lambda *_: batch)
    own.run(3)
    before, batch.source.values[0, 0, 0] = model.parts["word_output"].W.value.get(), np.nan
    with pytest.raises(InputError, match=r"update 4 .* the activation cache\.encoder\.embedding"):
        own.update()
    assert np.array_equal(before, model.parts["word_output"].W.value.get())


def test_a_bad_id_is_refused_but_padding_is_never_read(cupy, monkeypatch):
    own, words = trainer_of(tiny_model().to(cupy), "entailment"), Sequences.of([[4, 5], [4]])
    monkeypatch.setattr(Ragged, "batch", lambda *_: Pairs(words, words))
    words.values[1, 1] = 99
    own.run(4)
    words.values[1, 0] = 7
    with pytest.raises(InputError, match="Token id 7 is out of range"):
        own.update()
    with pytest.raises(InputError, match="Token id 7 is out of range"):
        own.primary.graph.encoder.embedding.forward([7])


def test_recordings_go_with_their_model(cupy):
    gc.collect()
    own, before = trainer_of(tiny_model().to(cupy), "captioning"), len(replay.REPLAYS)
    own.run(6)
    assert recordings(own) != [0]
    del own
    gc.collect()
    assert len(replay.REPLAYS) == before


@pytest.mark.parametrize("cupy", ["stand-in"], indirect=True)
@pytest.mark.parametrize("task", TASKS)
def test_a_replay_uploads_only_the_batch_and_waits_once(cupy, task):
    graph, batch = tiny_model().to(cupy).tasks[task], Ragged(task).batch([0])
    for _ in range(4):
        strict_cupy.tally.clear()
        trainer.backpropagate(graph, batch, Dropout(0.5), graph.parameters().values())
        assert not strict_cupy.tally["generators"]
    assert strict_cupy.tally == {"uploads": 4, "calls": 1, "waits": 1}


SHAPES = [((3, 4), (4, 5)), ((1, 4), (4, 1)), ((3, 1), (1, 5)), ((4,), (4, 5)), ((3, 4), (4,))]
SHAPES += [((2, 3, 4), (2, 4, 5)), ((2, 1, 4), (2, 4, 5)), ((2, 3, 4), (4,)), ((3, 4), (2, 4, 1))]


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-14)])
@pytest.mark.parametrize("shapes", SHAPES, ids=str)
def test_a_recorded_product_takes_any_layout(cupy, shapes, dtype, tolerance):
    def layouts(host):
        wide = cupy.asarray(np.concatenate([host, host], axis=-1))
        yield from (cupy.asarray(host), wide[..., : host.shape[-1]])
        yield cupy.asarray(host.repeat(2, axis=-1))[..., ::2]
        yield cupy.asarray(host[::-1].copy())[::-1]
        if host.ndim > 1:
            yield cupy.asarray(host.swapaxes(-1, -2).copy()).swapaxes(-1, -2)

    a, b = (np.random.default_rng(len(s)).normal(size=s).astype(dtype) for s in shapes)
    pairs, products = list(itertools.product(layouts(a), layouts(b))), []
    recorder = Recorder(cupy)
    recorder.record(lambda: products.extend(x @ y for x, y in pairs)).launch()
    for product in products:
        np.testing.assert_allclose(product.get(), a @ b, atol=tolerance, rtol=0, strict=True)
