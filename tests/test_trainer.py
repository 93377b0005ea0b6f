import numpy as np
import pytest
from helpers import tiny_model, tiny_tasks

from minimtvc import InputError
from minimtvc.training import Task, Trainer


def test_tasks_take_turns_in_blocks_with_the_primary_last():
    trainer = Trainer(tiny_tasks(tiny_model(), captioning=2, prediction=3, entailment=1))
    assert "".join(update.task[0] for update in trainer.run(5)) == "pppecc" * 2 + "pppec"


def test_an_epoch_holds_every_example_once_and_the_next_is_shuffled_anew():
    class Numbers(list):
        def batch(self, indices):
            return list(indices)

    task = Task("count", None, Numbers(range(10)))
    first, second = ([i for u in range(3) for i in task.batch(e + u, 4, seed=0)] for e in (0, 3))
    assert sorted(first) == sorted(second) == list(range(10)) and first != second


def test_divergence_stops_before_the_weights_are_touched():
    model = tiny_model()
    model.parts["frame_output"].b.value[0] = np.inf
    before = model.parts["frame_embedding"].W.value.copy()
    with pytest.raises(InputError, match=r"update 1 of prediction: the weight output\.b"):
        Trainer(tiny_tasks(model, prediction=1)).update()
    assert (model.parts["frame_embedding"].W.value == before).all()
