"""A new cell: the minimal gated unit, in which one gate both forgets and lets in.

f = sigmoid(z_f + W_f h_{t-1})
n = tanh(z_n + W_n (f * h_{t-1}))
h_t = (1 - f) * h_{t-1} + f * n
"""

import numpy as np

import minimtvc
from minimtvc.backend import array_module
from minimtvc.gradcheck import check_layer
from minimtvc.layers import Cell, Init, Outer, Packing, Recurrent, StepGradients
from minimtvc.layers.lstm import sigmoid


class MinimalGatedUnit(Cell):
    blocks = 2  # z_x arrives as [z_f, z_n]

    def __init__(self, hidden_size, init):
        self.W_f = init(hidden_size, hidden_size)
        self.W_n = init(hidden_size, hidden_size)

    def step(self, z_x, previous):
        (h_previous,) = previous
        H = h_previous.shape[1]
        f = sigmoid(z_x[:, :H] + h_previous @ self.W_f.value.T)
        n = array_module(z_x).tanh(z_x[:, H:] + (f * h_previous) @ self.W_n.value.T)
        return ((1 - f) * h_previous + f * n,), (h_previous, f, n)

    def step_backward(self, d_state, cache):
        (d_h,), (h_previous, f, n) = d_state, cache
        d_z_n = d_h * f * (1 - n**2)
        d_gated = d_z_n @ self.W_n.value
        d_z_f = (d_h * (n - h_previous) + d_gated * h_previous) * f * (1 - f)
        return StepGradients(
            d_input=array_module(d_h).concatenate([d_z_f, d_z_n], axis=1),
            d_previous=(d_h * (1 - f) + d_gated * f + d_z_f @ self.W_f.value,),
            shares={self.W_f: Outer(d_z_f, h_previous), self.W_n: Outer(d_z_n, f * h_previous)},
        )


def check_the_cell():
    layer = Recurrent(3, 4, Init(scale=0.8), MinimalGatedUnit)
    return check_layer(layer, np.random.default_rng(0).normal(size=(6, 3)), Packing([2, 4]))


if __name__ == "__main__":
    print(check_the_cell())
    print(minimtvc.demo(cell=MinimalGatedUnit))
