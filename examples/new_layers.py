"""Two layers of one's own: dot-product attention, and an encoder with no recurrence."""

import numpy as np

import minimtvc
from minimtvc.backend import array_module
from minimtvc.layers import AdditiveAttention, Layer, Linear, Outer, Shares
from minimtvc.layers.attention import AttentionGradients
from minimtvc.layers.softmax import softmax, softmax_backward


class DotAttention(AdditiveAttention):
    """e_i = key_i . W_d h / sqrt(H). The rest is as in additive attention."""

    def __init__(self, memory_size, hidden_size, init):
        self.key = Linear(memory_size, hidden_size, init)  # `remember` makes the keys with this
        self.W_d = init(hidden_size, hidden_size)
        self.scale = hidden_size**-0.5

    def step(self, query, memory):
        projected = query @ self.W_d.value.T
        scores = self.scale * (memory.keys @ projected[:, :, None])[:, :, 0]
        weights = softmax(array_module(query).where(memory.is_real, scores, -np.inf))
        return (weights[:, None] @ memory.values)[:, 0], (query, memory, projected, weights)

    def step_backward(self, d_context, cache):
        query, memory, projected, weights = cache
        d_weights = (memory.values @ d_context[:, :, None])[:, :, 0]
        d_scores = self.scale * softmax_backward(d_weights, weights)
        d_projected = (d_scores[:, None] @ memory.keys)[:, 0]
        return AttentionGradients(
            d_query=d_projected @ self.W_d.value,
            d_keys=d_scores[:, :, None] * projected[:, None],
            value_factors=(weights, d_context),
            shares=Shares((self.W_d, Outer(d_projected, query))),
        )


class MeanPooling(Layer):
    """Each frame is encoded by itself, and a clip's summary is their mean. Order is lost."""

    def __init__(self, input_size, output_size, init):
        self.linear = Linear(input_size, output_size, init)

    def forward(self, x, packing):
        xp, (z, linear_cache) = array_module(x), self.linear.forward(x)
        outputs, counts = xp.tanh(z), xp.asarray(packing.lengths[:, None], x.dtype)
        summary = packing.unpack(outputs).sum(axis=0) / counts  # unpacking pads with zeros
        return (outputs, summary), (linear_cache, outputs, counts, packing)

    def backward(self, d_output, cache):
        (d_outputs, d_summary), (linear_cache, outputs, counts, packing) = d_output, cache
        # An output is attended to, and is also one term of its clip's mean.
        d_outputs = d_outputs + (d_summary / counts)[packing.sequence]
        return self.linear.backward(d_outputs * (1 - outputs**2), linear_cache)


if __name__ == "__main__":
    print(minimtvc.demo(attention=DotAttention, encoder=MeanPooling))
