import numpy as np
import pytest
from helpers import VARIANTS, tiny_model, tiny_tasks

from minimtvc.gradcheck.catalogue import tiny_batch
from minimtvc.gradcheck.numerical import relative_error
from minimtvc.layers import Dropout, Packing
from minimtvc.models.multitask import TASKS
from minimtvc.training import Trainer

torch = pytest.importorskip("torch")
Oracle = pytest.importorskip("torch_oracle").Oracle


def masks_of(task, batch, cache):
    source, target = Packing(batch.source.lengths), Packing(batch.target.lengths)
    steps = cache.unrolled.caches if task == "prediction" else [cache.decoder]
    return {
        "source": source.unpack(cache.encoder.dropout.mask),
        "input": target.unpack(np.concatenate([step.input_dropout.mask for step in steps])),
        "output": target.unpack(np.concatenate([step.output_dropout.mask for step in steps])),
    }


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("task", TASKS)
def test_loss_and_every_gradient(task, variant):
    model = tiny_model(hidden_size=5, **VARIANTS[variant])
    oracle, batch = Oracle(model), tiny_batch(task, np.random.default_rng(0))
    loss, cache = model.tasks[task].forward(batch, Dropout(0.3, seed=1))
    model.tasks[task].backward(1.0, cache)
    expected = oracle.loss(task, batch, masks_of(task, batch, cache))
    expected.backward()

    assert loss == pytest.approx(expected.item(), rel=1e-9)
    for name, parameter in model.parameters().items():
        gradient = oracle.weights[name].grad
        if gradient is None:
            assert not parameter.grad.any(), name
        else:
            assert gradient.any() and relative_error(parameter.grad, gradient.numpy()) < 1e-9, name


@pytest.mark.parametrize("variant", VARIANTS)
def test_ten_alternating_adam_steps(variant, monkeypatch):
    model = tiny_model(hidden_size=5, **VARIANTS[variant])
    model.parts["frame_output"].b.value += 3  # far off, so that prediction gets clipped
    oracle, seen = Oracle(model), []
    start = {name: parameter.value.copy() for name, parameter in model.parameters().items()}
    for graph in model.tasks.values():

        def spy(batch, dropout, forward=graph.forward):
            loss, cache = forward(batch, dropout)
            seen.append((batch, cache))
            return loss, cache

        monkeypatch.setattr(graph, "forward", spy)
    tasks = tiny_tasks(model, captioning=2, prediction=2, entailment=1)
    trainer = Trainer(tasks, learning_rate=0.01, batch_size=3, dropout=0.3)
    # torch's Adam passes over the weights that a task's loss gave no gradient.
    optimizers = {task: torch.optim.Adam(oracle.weights.values(), lr=0.01) for task in TASKS}

    updates = [trainer.update() for _ in range(10)]
    for update, (batch, cache) in zip(updates, seen, strict=True):
        optimizers[update.task].zero_grad()
        loss = oracle.loss(update.task, batch, masks_of(update.task, batch, cache))
        loss.backward()
        gradients = [weight.grad for weight in oracle.weights.values() if weight.grad is not None]
        norm = torch.cat([gradient.flatten() for gradient in gradients]).norm().item()
        for gradient in gradients:
            gradient *= min(1, 10 / norm)
        optimizers[update.task].step()
        assert (update.loss, update.grad_norm) == pytest.approx((loss.item(), norm), rel=1e-9)

    assert {update.grad_norm > 10 for update in updates} == {True, False}
    for name, parameter in model.parameters().items():
        moved = oracle.weights[name].detach().numpy() - start[name]
        assert relative_error(parameter.value - start[name], moved) < 1e-9, name
