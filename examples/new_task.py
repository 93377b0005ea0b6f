"""A fourth task that shares the encoder: is this clip playing forward or backward?"""

import numpy as np

import minimtvc
from minimtvc.backend import array_module
from minimtvc.data import Sequences
from minimtvc.data.shapes import shapes_world
from minimtvc.layers import CrossEntropy, Layer, Linear


class ArrowOfTime(Layer):
    """The graph: from a batch to a loss, and back."""

    def __init__(self, model, primary="captioning"):
        self.encoder = model.tasks[primary].encoder  # the very same parameters
        width = model.architecture.hidden_size * (2 if model.architecture.attention else 1)
        self.head = model.part("arrow_output", lambda init: Linear(width, 2, init))
        self.loss = CrossEntropy()

    def forward(self, batch, dropout):
        clips, is_reversed = batch
        encoding, encoder_cache = self.encoder.forward(clips, dropout)
        logits, head_cache = self.head.forward(encoding.final[0])
        loss, loss_cache = self.loss.forward(logits, is_reversed)
        return loss, (encoding, encoder_cache, head_cache, loss_cache)

    def backward(self, d_loss, cache):
        encoding, encoder_cache, head_cache, loss_cache = cache
        d_h = self.head.backward(self.loss.backward(d_loss, loss_cache), head_cache)
        zeros_like = array_module(d_h).zeros_like
        d_final = (d_h, *map(zeros_like, encoding.final[1:]))  # only the final h was read
        self.encoder.backward((zeros_like(encoding.outputs), d_final), encoder_cache)


class BothWays:
    """The examples: number 2k is clip k, and number 2k + 1 is clip k reversed."""

    def __init__(self, clips):
        self.clips = clips

    def __len__(self):
        return 2 * len(self.clips)

    def batch(self, indices):
        numbers, is_reversed = np.divmod(indices, 2)
        clips = [self.clips[number] for number in numbers]
        pairs = zip(clips, is_reversed, strict=True)
        return Sequences.of(clip[::-1] if flip else clip for clip, flip in pairs), is_reversed


def arrow_of_time(model, datasets):
    """Returns the graph, its training examples and its validation examples."""
    graph = ArrowOfTime(model, datasets.primary)
    return graph, BothWays(datasets.inputs), BothWays(datasets.validation.inputs)


if __name__ == "__main__":
    world = shapes_world()
    run = minimtvc.train(
        "shapes",
        "runs/four-tasks",
        captioning=world.captioning,
        prediction=world.prediction,
        entailment=world.entailment,
        extra_tasks={"arrow": arrow_of_time},
        overrides={"mixing.arrow": 2},
        resume=True,
    )
    losses = [line["validation"]["arrow loss"] for line in run.log() if "validation" in line]
    print("Its validation loss:", np.round(losses, 2))
    print(minimtvc.caption(run, world.captioning.features, clips=["test0000"]))
