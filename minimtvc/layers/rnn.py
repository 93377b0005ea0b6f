"""The vanilla RNN, h_t = tanh(W_x x_t + W_h h_{t-1} + b). Start reading here.

`RNN` is backpropagation through time with nothing in the way: one loop forward, one loop
back, and `grad +=` at every step. `RNNCell` is the same step cut out for the general loop
in through_time.py, which the rest of the model uses.
"""

from typing import NamedTuple

from minimtvc.backend import Array, array_module, as_array
from minimtvc.layers.parameter import Init, Layer
from minimtvc.layers.shares import Outer
from minimtvc.layers.through_time import Cell, State, StepGradients


class RNNCache(NamedTuple):
    x: Array  # (T, B, D)
    h_0: Array  # (B, H)
    h: Array  # (T, B, H)


class RNN(Layer):
    def __init__(self, input_size: int, hidden_size: int, init: Init) -> None:
        self.W_h = init(hidden_size, hidden_size)
        self.W_x = init(hidden_size, input_size)
        self.b = init(hidden_size)

    def forward(self, x: Array, h_0: Array) -> tuple[Array, RNNCache]:
        """x: (T, B, D). h_0: (B, H). Returns every step's h: (T, B, H)."""
        xp, x, h_0 = array_module(x), as_array(x), as_array(h_0)
        h_t, states = h_0, []
        for x_t in x:
            h_t = xp.tanh(x_t @ self.W_x.value.T + h_t @ self.W_h.value.T + self.b.value)
            states.append(h_t)
        h = xp.stack(states)
        return h, RNNCache(x, h_0, h)

    def backward(self, d_h: Array, cache: RNNCache) -> tuple[Array, Array]:
        """d_h: (T, B, H). Returns d_x: (T, B, D) and d_h_0: (B, H)."""
        x, h_0, h = cache
        xp = array_module(x)
        d_x = xp.zeros_like(x)
        carry = xp.zeros_like(h_0)  # what step t + 1 sends back to h_t
        for t in reversed(range(len(x))):
            h_previous = h[t - 1] if t > 0 else h_0
            # h_t is an output and also feeds the next step, so two gradients add.
            d_z = (d_h[t] + carry) * (1 - h[t] ** 2)  # tanh' = 1 - tanh^2
            # Every step uses the same weights, so every step adds its share.
            self.W_x.grad += d_z.T @ x[t]
            self.W_h.grad += d_z.T @ h_previous
            self.b.grad += d_z.sum(axis=0)
            d_x[t] = d_z @ self.W_x.value
            carry = d_z @ self.W_h.value
        return d_x, carry


class RNNStepCache(NamedTuple):
    h_previous: Array
    h: Array


class RNNCell(Cell):
    def __init__(self, hidden_size: int, init: Init) -> None:
        self.W_h = init(hidden_size, hidden_size)

    def step(self, z_x: Array, previous: State) -> tuple[State, RNNStepCache]:
        """z_x = W_x x_t + b: (B, H). previous: (h_{t-1},). Returns (h_t,)."""
        (h_previous,) = previous
        h = array_module(z_x).tanh(z_x + h_previous @ self.W_h.value.T)
        return (h,), RNNStepCache(h_previous, h)

    def step_backward(self, d_state: State, cache: RNNStepCache) -> StepGradients:
        (d_h,) = d_state
        d_z = d_h * (1 - cache.h**2)
        return StepGradients(
            d_input=d_z,
            d_previous=(d_z @ self.W_h.value,),
            shares={self.W_h: Outer(d_z, cache.h_previous)},
        )
