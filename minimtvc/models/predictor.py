"""The task graph of video prediction (3.3): read a clip's start, predict its other frames.

There is no teacher forcing. Each step reads the frame that the step before predicted
(Eq. 7), so the prediction is part of the state, and gradients flow back through it.
"""

from dataclasses import replace
from typing import Any, NamedTuple

from minimtvc.backend import Array, array_module
from minimtvc.layers import (
    Cell,
    Dropout,
    Layer,
    Linear,
    Recurrent,
    SquaredError,
    StepGradients,
)
from minimtvc.layers.dropout import NO_DROPOUT, DropoutCache
from minimtvc.layers.linear import LinearCache
from minimtvc.layers.packing import Pairs
from minimtvc.layers.shares import add_shares
from minimtvc.layers.squared_error import SquaredErrorCache
from minimtvc.layers.through_time import (
    State,
    Unrolled,
    backprop_through_time,
    only_through,
    unroll,
)
from minimtvc.models.encoder import Encoder, EncoderCache
from minimtvc.models.frames import FrameEmbedding
from minimtvc.models.links import Link


class FeedbackCache(NamedTuple):
    embedding: LinearCache
    input_dropout: DropoutCache
    input: LinearCache
    cell: Any
    output_dropout: DropoutCache
    output: LinearCache


class FeedbackCell(Cell):
    """f_t = S(h_{t-1}, f_{t-1}, c_t) (Eq. 7). Its state is the inner cell's, then the frame."""

    def __init__(
        self, embedding: FrameEmbedding, input: Linear, cell: Cell, output: Linear, dropout: Dropout
    ) -> None:
        self.embedding = embedding
        self.input = input
        self.cell = cell
        self.output = output
        self.dropout = dropout
        self.state_names = (*cell.state_names, "frame")

    def step(self, _no_input: Array, previous: State) -> tuple[State, FeedbackCache]:
        embedded, embedding_cache = self.embedding.forward_standardized(previous[-1])
        x, input_dropout = self.dropout.forward(embedded)
        z_x, input_cache = self.input.forward(x)
        state, cell_cache = self.cell.step(z_x, previous[:-1])
        h, output_dropout = self.dropout.forward(state[0])
        frame, output_cache = self.output.forward(h)
        return (*state, frame), FeedbackCache(
            embedding_cache, input_dropout, input_cache, cell_cache, output_dropout, output_cache
        )

    def step_backward(self, d_state: State, cache: FeedbackCache) -> StepGradients:
        # d_frame already holds both of the frame's uses: in the loss, and as the next input.
        d_h, *d_rest, d_frame = d_state
        d_dropped, output_shares = self.output.step_backward(d_frame, cache.output)
        d_h = d_h + Dropout.backward(d_dropped, cache.output_dropout)
        cell = self.cell.step_backward((d_h, *d_rest), cache.cell)
        d_x, input_shares = self.input.step_backward(cell.d_input, cache.input)
        d_embedded = Dropout.backward(d_x, cache.input_dropout)
        d_frame_previous, embedding_shares = self.embedding.step_backward(
            d_embedded, cache.embedding
        )
        return replace(
            cell,
            d_previous=(*cell.d_previous, d_frame_previous),
            shares=cell.shares + output_shares + input_shares + embedding_shares,
        )


class PredictorCache(NamedTuple):
    encoder: EncoderCache
    link: Any
    unrolled: Unrolled  # states[-1] holds the predicted frames
    loss: SquaredErrorCache


class Predictor(Layer):
    def __init__(
        self,
        encoder: Encoder,
        embedding: FrameEmbedding,
        lstm: Recurrent,
        output: Linear,
        link: Link,
    ) -> None:
        self.encoder = encoder
        self.embedding = embedding  # the same object as the encoder's
        self.lstm = lstm
        self.output = output
        self.link = link
        self.loss = SquaredError()

    def forward(self, batch: Pairs, dropout: Dropout = NO_DROPOUT) -> tuple[Array, PredictorCache]:
        """batch: frames 1..k as the source, k+1..n as the target. Returns the loss of Eq. 6."""
        seen, future = batch
        clips = len(seen.lengths)
        encoding, encoder_cache = self.encoder.forward(seen, dropout)
        packing = future.packing()
        (cell, initial), link_cache = self.link.forward(self.lstm.cell, encoding, packing)

        last_seen = seen.values[seen.lengths - 1, array_module(seen.values).arange(clips)]
        frame_k = self.embedding.standardize(last_seen)
        target = self.embedding.standardize(packing.pack(future.values))
        feedback = FeedbackCell(self.embedding, self.lstm.input, cell, self.output, dropout)
        no_input = target[:, :0]  # (N, 0): nothing enters the loop from outside
        unrolled = unroll(feedback, no_input, packing, (*initial, frame_k))

        loss, loss_cache = self.loss.forward(unrolled.states[-1], target, clips, packing.is_real)
        return loss, PredictorCache(encoder_cache, link_cache, unrolled, loss_cache)

    def backward(self, d_loss: Array, cache: PredictorCache) -> None:
        states = cache.unrolled.states
        d_frames = self.loss.backward(d_loss, cache.loss)
        d_states = only_through(len(states) - 1, d_frames, states)
        gradients = backprop_through_time(d_states, cache.unrolled)
        add_shares(step.shares for step in gradients.steps)
        d_initial = gradients.d_initial[:-1]  # the last part is frame k, which is data
        d_encoding = self.link.backward(d_initial, gradients.steps, cache.link)
        self.encoder.backward(d_encoding, cache.encoder)
