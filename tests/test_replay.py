"""With speed = "replay", an update on a GPU is recorded once and then replayed."""

import itertools
import shutil
from dataclasses import replace

import numpy as np
import pytest
import strict_cupy
from helpers import VARIANTS, tiny_model

from minimtvc import InputError
from minimtvc.gradcheck.catalogue import TINY
from minimtvc.kernels import replay
from minimtvc.kernels.recorder import Recorder
from minimtvc.kernels.replay import Recording, Replayed
from minimtvc.kernels.softmax import FusedCrossEntropy
from minimtvc.layers import CrossEntropy, Dropout
from minimtvc.layers.packing import Pairs, Sequences
from minimtvc.models import Model
from minimtvc.models.grouping import Repeated, grouped
from minimtvc.models.multitask import TASKS
from minimtvc.runs.config import load_config
from minimtvc.runs.speed import Choice
from minimtvc.training import Task, Trainer, linear_decay

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="the bodies are built with g++")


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


def trainer_of(model, *names, recorder=None, **settings):
    graphs = model.tasks | {"grouped": grouped(model.tasks["captioning"])}
    if recorder:
        graphs = {name: Replayed(graph, recorder) for name, graph in graphs.items()}
    tasks = [Task(name, graphs[name], Ragged(name)) for name in names]
    return Trainer(tasks, batch_size=3, learning_rate=0.01, **settings)


def model_on(xp, **changes):
    """The plain loss reads its targets back to check them, which cannot be recorded."""
    loss = CrossEntropy if xp is np else FusedCrossEntropy
    return Model(replace(TINY, **changes), dtype=float, loss=loss).to(xp)


def recordings(recorder):
    return sum(isinstance(held, Recording) for held in recorder.held.values())


def figures(updates):
    return [(update.loss, update.grad_norm) for update in updates]


@pytest.mark.parametrize("variant", VARIANTS)
def test_replayed_updates_of_every_task_are_numpys(cupy, variant, caplog):
    found, recorder = [], Recorder(cupy)
    for xp, shared in ((np, None), (cupy, recorder)):
        settings = {"clip_norm": 0.5, "schedule": linear_decay(9), "recorder": shared}
        trainer = trainer_of(model_on(xp, **VARIANTS[variant]), *TASKS, "grouped", **settings)
        found.append(figures(trainer.run(12)))
    assert 8 <= recordings(recorder) <= 20 and not caplog.text
    np.testing.assert_allclose(*found, rtol=1e-9)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("float64", 1e-9)])
def test_the_fused_parts_are_replayed_too(cupy, dtype, tolerance, caplog):
    found = []
    for device, speed in (("cpu", "plain"), ("gpu", "replay")):
        settings = {"speed": speed, "training.label_smoothing": 0.1}
        choice = Choice(load_config("shapes", settings), {}, device)
        model = choice.place(Model(TINY, dtype=dtype, loss=choice.loss, **choice.model_parts))
        trainer = trainer_of(model, *TASKS, recorder=choice.recorder, optimizer=choice.optimizer)
        with choice.training():
            found.append(figures(trainer.run(8)))
            assert device == "cpu" or recordings(choice.recorder) >= 3
    assert not choice.recorder.held and not caplog.text
    np.testing.assert_allclose(*found, rtol=tolerance)


@pytest.mark.parametrize("task", ["captioning", "prediction"])
def test_a_replay_draws_the_masks_of_its_own_update(cupy, task):
    def run(dropout):
        recorder = Recorder(cupy)
        trainer = trainer_of(model_on(cupy), task, recorder=recorder, dropout=dropout)
        return figures(trainer.run(12)), recordings(recorder)

    (replayed, count), (undropped, _) = run(0.5), run(0.0)
    assert 0 < count < 12 and not np.allclose(replayed, undropped, rtol=1e-4)
    graph = Replayed(model_on(cupy).tasks[task], Recorder(cupy))
    batch = Ragged(task).batch([0])
    first, second, again = (graph.forward(batch, Dropout(0.5, seed))[0] for seed in (1, 2, 1))
    assert first == again != second


def out_of_memory(*_):
    raise MemoryError("Out of memory allocating 1 bytes.")


def record_nothing(recorder, work):
    return RECORD(recorder, lambda: None)[0], RECORD(recorder, work)[1]


RECORD = Recorder.record


@pytest.mark.parametrize(
    ("record", "reason"), [(out_of_memory, "Out of memory"), (record_nothing, "other gradients")]
)
def test_a_failed_recording_frees_all_and_goes_back_to_packed_batches(
    cupy, record, reason, monkeypatch, caplog
):
    expected, recorder = figures(trainer_of(tiny_model(), *TASKS).run(8)), Recorder(cupy)
    trainer = trainer_of(model_on(cupy), *TASKS, recorder=recorder)
    found = figures(trainer.run(1))
    assert recordings(recorder) == 3
    monkeypatch.setattr(Recorder, "record", record)
    found += figures(trainer.run(7))
    np.testing.assert_allclose(found, expected, rtol=1e-9)
    assert caplog.text.count("no longer replayed") == 1 and reason in caplog.text
    _, cache = trainer.primary.graph.forward(Ragged("captioning").batch([0]), Dropout(0))
    assert not recorder.held and cache.decoder.unrolled.packing.is_real.all()


def test_shapes_past_the_limit_run_call_by_call(cupy, monkeypatch):
    monkeypatch.setattr(replay, "MOST_SHAPES", 1)
    recorder = Recorder(cupy)
    found = figures(trainer_of(model_on(cupy), "captioning", recorder=recorder).run(8))
    np.testing.assert_allclose(found, figures(trainer_of(tiny_model(), "captioning").run(8)))
    assert recordings(recorder) == 1


def test_a_replay_that_diverges_names_the_place_and_keeps_the_weights(cupy, monkeypatch):
    model, batch = model_on(cupy), Ragged("captioning").batch([0])
    trainer = trainer_of(model, "captioning", recorder=Recorder(cupy))
    monkeypatch.setattr(Ragged, "batch", lambda *_: batch)
    trainer.run(3)
    before, batch.source.values[0, 0, 0] = model.parts["word_output"].W.value.get(), np.nan
    with pytest.raises(InputError, match=r"update 4 .* the activation cache\.encoder\.embedding"):
        trainer.update()
    assert np.array_equal(before, model.parts["word_output"].W.value.get())


def test_a_bad_id_is_refused_but_padding_is_never_read(cupy, monkeypatch):
    trainer = trainer_of(model_on(cupy), "entailment", recorder=Recorder(cupy))
    words = Sequences.of([[4, 5], [4]])
    monkeypatch.setattr(Ragged, "batch", lambda *_: Pairs(words, words))
    words.values[1, 1] = 99
    trainer.run(4)
    words.values[1, 0] = 7
    with pytest.raises(InputError, match="Token id 7 is out of range"):
        trainer.update()


@pytest.mark.parametrize("cupy", ["stand-in"], indirect=True)
@pytest.mark.parametrize("task", TASKS)
def test_a_replay_uploads_only_the_batch_and_waits_once(cupy, task):
    graph = Replayed(model_on(cupy).tasks[task], Recorder(cupy))
    for _ in range(2):
        strict_cupy.tally.clear()
        _, cache = graph.forward(Ragged(task).batch([0]), Dropout(0.5))
        graph.backward(1.0, cache)
    assert strict_cupy.tally == {"uploads": 4, "calls": 2, "waits": 1}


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
    recorder = Recorder(cupy)
    pairs = [
        [*map(recorder.xp.asarray, pair)] for pair in itertools.product(layouts(a), layouts(b))
    ]
    graph, products = recorder.record(lambda: [x @ y for x, y in pairs])
    graph.launch()
    for product in products:
        np.testing.assert_allclose(product.get(), a @ b, atol=tolerance, rtol=0, strict=True)
