from dataclasses import replace

import numpy as np
import pytest
from helpers import VARIANTS, tiny_model, tiny_tasks

from minimtvc import InputError
from minimtvc.data import Pairs, Sequences
from minimtvc.gradcheck import check_layer
from minimtvc.gradcheck.catalogue import TINY, tiny_batch
from minimtvc.layers import Outer, Packing, Parameter, RNNCell, Shares
from minimtvc.layers.shares import add_shares
from minimtvc.models import Model
from minimtvc.models.multitask import TASKS
from minimtvc.training import Trainer

VIDEO = {"frame_embedding", "video_encoder"}
LANGUAGE = {"word_embedding", "word_decoder", "word_output"}
HELD = {
    "captioning": VIDEO | LANGUAGE,
    "prediction": VIDEO | {"frame_decoder", "frame_output"},
    "entailment": LANGUAGE | {"premise_encoder"},
}


def loss_and_gradients(model, task, batch):
    model.zero_grad()
    loss, cache = model.tasks[task].forward(batch)
    model.tasks[task].backward(1.0, cache)
    return np.concatenate([[loss], *(p.grad.ravel() for p in model.parameters().values())])


@pytest.mark.parametrize("sharers", [None, (), ("prediction",), ("entailment",), TASKS[1:]])
@pytest.mark.parametrize("task", TASKS)
def test_a_step_changes_exactly_what_its_task_holds(task, sharers):
    model = tiny_model(attention=sharers is not None, share_attention=sharers or ())
    held = HELD[task]
    if sharers is not None:
        decoder = "frame_decoder" if task == "prediction" else "word_decoder"
        owner = "captioning" if task in sharers else task
        held = held | {f"{task}_bridge", f"{owner}_attention", f"{decoder}_context"}
    trainer = Trainer(tiny_tasks(model, **dict.fromkeys(TASKS, 1)))
    trainer.run(1)  # every Adam now has momentum, and every .grad a stale value
    before = {name: parameter.value.copy() for name, parameter in model.parameters().items()}
    trainer.update(trainer.tasks[TASKS.index(task)])
    changed = {name for name, p in model.parameters().items() if (p.value != before[name]).any()}
    assert changed == {name for name in before if name.split(".")[0] in held}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("tight", [True, False])
def test_padding_and_batch_mates_change_nothing(task, variant, tight, monkeypatch):
    model, batch = tiny_model(**VARIANTS[variant]), tiny_batch(task, np.random.default_rng(0))
    alone = [
        loss_and_gradients(model, task, Pairs(*(Sequences.of([v[: n[b], b]]) for v, n in batch)))
        for b in range(3)
    ]
    weights = None if task == "prediction" else batch.target.lengths

    def with_junk_padding(values, lengths):
        longer = np.concatenate([values, values])
        longer[np.arange(len(longer))[:, None] >= lengths] = np.nan if values.ndim == 3 else 99
        return Sequences(longer, lengths)

    monkeypatch.setattr(Sequences, "packing", lambda self: Packing(self.lengths, tight=tight))
    together = loss_and_gradients(model, task, Pairs(*(with_junk_padding(*side) for side in batch)))
    np.testing.assert_allclose(together, np.average(alone, axis=0, weights=weights), atol=1e-13)


def test_prediction_never_reads_the_frames_that_it_predicts():
    graph = tiny_model().tasks["prediction"]
    seen, future = tiny_batch("prediction", np.random.default_rng(0))
    first = graph.forward(Pairs(seen, future))[1].unrolled.states[-1]
    second = graph.forward(Pairs(seen, future._replace(values=-future.values)))[1].unrolled.states[
        -1
    ]
    assert (first == second).all()


def test_printing_shows_each_parameter_its_size_and_its_tasks():
    model = tiny_model()
    rows = {line.split()[0]: " ".join(line.split()[1:]) for line in repr(model).splitlines()}
    assert set(model.parameters()) < set(rows)
    assert rows["frame_embedding.W"] == "3 x 4 12 captioning, prediction"
    assert rows["word_output.b"] == "7 7 captioning, entailment"


def test_lstms_can_have_their_own_init_range():
    model = tiny_model(hidden_size=30, embedding_size=30, init_range=0.05, lstm_init_range=0.1)
    for name, parameter in model.parameters().items():
        is_lstm = "coder" in name
        assert (np.abs(parameter.value).max() > 0.05) == is_lstm, name
        assert np.abs(parameter.value).max() <= 0.1


def test_a_wrong_feature_width_is_named():
    batch = tiny_batch("captioning", np.random.default_rng(0))
    with pytest.raises(InputError, match=r"4 wide.* 9 wide"):
        tiny_model(feature_size=9).tasks["captioning"].forward(batch)


@pytest.mark.parametrize("task", ["captioning", "prediction"])
def test_a_weight_that_is_tied_within_one_step_gets_both_shares(task):
    square = replace(TINY, feature_size=2, embedding_size=2)
    graph = Model(square, [task], dtype=float, cell=RNNCell).tasks[task]
    decoder = graph.decoder if task == "captioning" else graph
    decoder.link.attention.W_d = decoder.lstm.cell.W_h
    if task == "prediction":
        graph.output.W = graph.embedding.W = graph.lstm.input.W = graph.lstm.cell.W_h
        graph.output.b = graph.link.attention.w
    batch = tiny_batch(task, np.random.default_rng(0))
    narrow = (
        Sequences(part.values[..., :2], part.lengths) if part.values.ndim == 3 else part
        for part in batch
    )
    assert check_layer(graph, Pairs(*narrow), method="complex").ok


def test_shares_add_however_they_are_merged_and_whichever_steps_have_them():
    weight, one = Parameter(np.zeros((1, 1))), np.ones((1, 1))
    mine, theirs = Shares((weight, Outer(one, one)), (weight, one)), {weight: 4 * one}
    add_shares([{}, mine + theirs, theirs + mine, mine | theirs, theirs | mine])
    assert weight.grad.item() == 24
