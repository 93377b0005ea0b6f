"""The LSTM.

z = W_x x_t + W_h h_{t-1} + b, cut into four blocks z_i, z_f, z_g, z_o

i = sigmoid(z_i)    f = sigmoid(z_f)    g = tanh(z_g)    o = sigmoid(z_o)

c_t = f * c_{t-1} + i * g
h_t = o * tanh(c_t)
"""

from typing import NamedTuple

from minimtvc.backend import Array, array_module
from minimtvc.kernels import twinned
from minimtvc.kernels.lstm import GATES, GATES_BACKWARD
from minimtvc.layers.cell import Cell, State, StepGradients
from minimtvc.layers.parameter import Init
from minimtvc.layers.products import times
from minimtvc.layers.recurrent import Recurrent
from minimtvc.layers.shares import Outer


def sigmoid(z: Array) -> Array:
    """1 / (1 + exp(-z)), written through tanh, which never overflows."""
    return 0.5 + 0.5 * array_module(z).tanh(0.5 * z)


class GateCache(NamedTuple):
    input_gate: Array
    forget_gate: Array
    candidate: Array
    output_gate: Array
    c_previous: Array
    tanh_c: Array


@twinned(GATES)
def lstm_gates(z: Array, c_previous: Array) -> tuple[State, GateCache]:
    """z: (B, 4H). c_previous: (B, H). Returns (h_t, c_t)."""
    xp = array_module(z)
    z_i, z_f, z_g, z_o = z.reshape(len(z), 4, -1).swapaxes(0, 1)
    i, f, g, o = sigmoid(z_i), sigmoid(z_f), xp.tanh(z_g), sigmoid(z_o)
    c = f * c_previous + i * g
    tanh_c = xp.tanh(c)
    return (o * tanh_c, c), GateCache(i, f, g, o, c_previous, tanh_c)


@twinned(GATES_BACKWARD)
def lstm_gates_backward(d_h: Array, d_c: Array, cache: GateCache) -> tuple[Array, Array]:
    """d_h, d_c: (B, H). Returns d_z: (B, 4H) and d_c_previous: (B, H)."""
    i, f, g, o, c_previous, tanh_c = cache
    # c_t reaches the loss through c_{t+1} and through h_t.
    d_c = d_c + d_h * o * (1 - tanh_c**2)
    # Each block: the gradient at the gate, times the slope of the gate's own function.
    d_z_i = d_c * g * i * (1 - i)
    d_z_f = d_c * c_previous * f * (1 - f)
    d_z_g = d_c * i * (1 - g**2)
    d_z_o = d_h * tanh_c * o * (1 - o)
    d_z = array_module(d_h).concatenate([d_z_i, d_z_f, d_z_g, d_z_o], axis=1)
    # The way back along c meets no matrix and no tanh, only f. That is why it can last.
    return d_z, d_c * f


class LSTMStepCache(NamedTuple):
    h_previous: Array
    gates: GateCache


class LSTMCell(Cell):
    blocks = 4
    state_names = ("h", "c")

    def __init__(self, hidden_size: int, init: Init) -> None:
        self.W_h = init(4 * hidden_size, hidden_size)

    def step(self, z_x: Array, previous: State) -> tuple[State, LSTMStepCache]:
        """z_x = W_x x_t + b: (B, 4H). previous: (h_{t-1}, c_{t-1}). Returns (h_t, c_t)."""
        h_previous, c_previous = previous
        state, gates = lstm_gates(z_x + times(self.W_h.value, h_previous), c_previous)
        return state, LSTMStepCache(h_previous, gates)

    def step_backward(self, d_state: State, cache: LSTMStepCache) -> StepGradients:
        d_h, d_c = d_state
        d_z, d_c_previous = lstm_gates_backward(d_h, d_c, cache.gates)
        return StepGradients(
            d_input=d_z,
            d_previous=(d_z @ self.W_h.value, d_c_previous),
            shares={self.W_h: Outer(d_z, cache.h_previous)},
        )


class LSTM(Recurrent):
    """The recurrent layer with an LSTM cell in it."""

    def __init__(self, input_size: int, hidden_size: int, init: Init) -> None:
        super().__init__(input_size, hidden_size, init, LSTMCell)
