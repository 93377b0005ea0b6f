"""A loss, an optimiser and a schedule of one's own, in the library's trainer."""

import numpy as np

import minimtvc
from minimtvc.backend import array_module
from minimtvc.data.shapes import shapes_world
from minimtvc.gradcheck import check_layer
from minimtvc.layers import CrossEntropy
from minimtvc.training import Optimizer


class ConfidencePenalty(CrossEntropy):
    """The plain loss, less a tenth of the entropy H = -sum_k p_k log p_k of each prediction."""

    def forward(self, logits, targets, is_real=None):
        plain, cache = super().forward(logits, targets, is_real)
        log_p = cache.log_probabilities
        p = array_module(log_p).exp(log_p)
        entropy = -(p * log_p).sum(axis=1)
        return plain - 0.1 * (cache.row_weights * entropy).sum(), (cache, p, entropy)

    def backward(self, d_loss, cache):
        plain, p, entropy = cache
        d_entropy = -0.1 * d_loss * plain.row_weights
        slope = -p * (plain.log_probabilities + entropy[:, None])  # of H, by each logit
        return super().backward(d_loss, plain) + d_entropy[:, None] * slope


class RMSProp(Optimizer):
    buffers = ("square",)  # one array like each weight, which the checkpoints keep

    def update(self, value, grad, square):
        square += 0.05 * (grad * grad - square)
        value -= self.learning_rate * grad / (array_module(value).sqrt(square) + 1e-8)


def warm_up(step):
    """The factor on the learning rate after this many steps."""
    return min(1, (step + 1) / 50)


def check_the_loss():
    logits = np.random.default_rng(0).normal(size=(3, 5))
    return check_layer(ConfidencePenalty(), logits, np.array([4, 0, 2]))


if __name__ == "__main__":
    print(check_the_loss())
    world = shapes_world()
    run = minimtvc.train(
        "shapes",
        "runs/own-training",
        captioning=world.captioning,
        loss=ConfidencePenalty,
        optimizer=RMSProp,
        schedule=warm_up,
        overrides={"mixing.prediction": 0, "mixing.entailment": 0},
        resume=True,
    )
    print(minimtvc.caption(run, world.captioning.features, clips=["test0000"]))
