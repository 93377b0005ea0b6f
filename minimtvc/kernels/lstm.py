"""The LSTM cell for a GPU. CuPy keeps the name `i` for itself, so the gates are spelled out."""

from minimtvc.backend import Array, array_module
from minimtvc.kernels.fusing import Elementwise
from minimtvc.layers import LSTMCell, Outer, Shares, StepGradients
from minimtvc.layers.lstm import GateCache, LSTMStepCache
from minimtvc.layers.through_time import State

FORWARD = Elementwise(
    "lstm_gates",
    "T z_i, T z_f, T z_g, T z_o, T c_previous",
    "T h, T c, T input, T forget, T candidate, T output, T tanh_c",
    """
    input = (1 + tanh(z_i / 2)) / 2;
    forget = (1 + tanh(z_f / 2)) / 2;
    candidate = tanh(z_g);
    output = (1 + tanh(z_o / 2)) / 2;
    c = forget * c_previous + input * candidate;
    tanh_c = tanh(c);
    h = output * tanh_c;
    """,
)
BACKWARD = Elementwise(
    "lstm_gates_backward",
    "T d_h, T d_c_next, T input, T forget, T candidate, T output, T c_previous, T tanh_c",
    "T d_z_i, T d_z_f, T d_z_g, T d_z_o, T d_c_previous",
    """
    T d_c = d_c_next + d_h * output * (1 - tanh_c * tanh_c);
    d_z_i = d_c * candidate * input * (1 - input);
    d_z_f = d_c * c_previous * forget * (1 - forget);
    d_z_g = d_c * input * (1 - candidate * candidate);
    d_z_o = d_h * tanh_c * output * (1 - output);
    d_c_previous = d_c * forget;
    """,
)


class FusedLSTMCell(LSTMCell):
    def step(self, z_x: Array, previous: State) -> tuple[State, LSTMStepCache]:
        h_previous, c_previous = previous
        z = z_x + h_previous @ self.W_h.value.T
        h, c, i, f, g, o, tanh_c = FORWARD(*_blocks(z), c_previous)
        return (h, c), LSTMStepCache(h_previous, GateCache(i, f, g, o, c_previous, tanh_c))

    def step_backward(self, d_state: State, cache: LSTMStepCache) -> StepGradients:
        xp, (B, H), dtype = array_module(self.W_h.value), d_state[0].shape, d_state[0].dtype
        d_z, d_c_previous = xp.empty((B, 4 * H), dtype), xp.empty((B, H), dtype)
        BACKWARD(*d_state, *cache.gates, *_blocks(d_z), d_c_previous)
        shares = Shares((self.W_h, Outer(d_z, cache.h_previous)))
        return StepGradients(d_z, (d_z @ self.W_h.value, d_c_previous), shares)


def _blocks(z: Array) -> Array:
    """(B, 4H) as four views (B, H)."""
    return z.reshape(len(z), 4, -1).swapaxes(0, 1)
