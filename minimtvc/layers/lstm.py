"""The LSTM, and the BiLSTM that runs one in each direction.

z = W_x x_t + W_h h_{t-1} + b, cut into four blocks z_i, z_f, z_g, z_o

i = sigmoid(z_i)    f = sigmoid(z_f)    g = tanh(z_g)    o = sigmoid(z_o)

c_t = f * c_{t-1} + i * g
h_t = o * tanh(c_t)

The cell state c is a memory. The forget gate f says how much of it to keep, the input gate i how
much of the candidate g to write into it, and the output gate o how much of it to show as h.
"""

from typing import NamedTuple

from minimtvc.backend import Array, array_module, as_array
from minimtvc.layers.packing import Packing
from minimtvc.layers.parameter import Init, Layer
from minimtvc.layers.shares import Outer, Shares
from minimtvc.layers.through_time import (
    Cell,
    CellType,
    LoopType,
    Recurrent,
    RecurrentCache,
    State,
    StepGradients,
)


def sigmoid(z: Array) -> Array:
    """1 / (1 + exp(-z)), written through tanh, which never overflows."""
    return 0.5 + 0.5 * array_module(z).tanh(0.5 * as_array(z))


class GateCache(NamedTuple):
    input_gate: Array
    forget_gate: Array
    candidate: Array
    output_gate: Array
    c_previous: Array
    tanh_c: Array


def lstm_gates(z: Array, c_previous: Array) -> tuple[State, GateCache]:
    """z: (B, 4H). c_previous: (B, H). Returns (h_t, c_t)."""
    xp, z = array_module(z), as_array(z)
    z_i, z_f, z_g, z_o = z.reshape(len(z), 4, -1).swapaxes(0, 1)  # four blocks, each (B, H)
    i, f, g, o = sigmoid(z_i), sigmoid(z_f), xp.tanh(z_g), sigmoid(z_o)
    c = f * c_previous + i * g
    tanh_c = xp.tanh(c)
    return (o * tanh_c, c), GateCache(i, f, g, o, c_previous, tanh_c)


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
        state, gates = lstm_gates(z_x + h_previous @ self.W_h.value.T, c_previous)
        return state, LSTMStepCache(h_previous, gates)

    def step_backward(self, d_state: State, cache: LSTMStepCache) -> StepGradients:
        d_h, d_c = d_state
        d_z, d_c_previous = lstm_gates_backward(d_h, d_c, cache.gates)
        return StepGradients(
            d_input=d_z,
            d_previous=(d_z @ self.W_h.value, d_c_previous),
            shares=Shares((self.W_h, Outer(d_z, cache.h_previous))),
        )


class LSTM(Recurrent):
    """The recurrent layer with an LSTM cell in it."""

    def __init__(self, input_size: int, hidden_size: int, init: Init) -> None:
        super().__init__(input_size, hidden_size, init, LSTMCell)


class BiLSTMCache(NamedTuple):
    rightward: RecurrentCache
    leftward: RecurrentCache
    packing: Packing


class BiLSTM(Layer):
    """One recurrent layer reads from first to last, and another from last to first."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        init: Init,
        cell: CellType = LSTMCell,
        loop: LoopType = Recurrent,
    ) -> None:
        self.rightward = loop(input_size, hidden_size, init, cell)
        self.leftward = loop(input_size, hidden_size, init, cell)

    def forward(self, x: Array, packing: Packing) -> tuple[tuple[Array, State], BiLSTMCache]:
        """x: (N, D), packed. Returns h: (N, 2H), and both final states: each part (B, 2H)."""
        (h_right, final_right), right_cache = self.rightward.forward(x, packing)
        # Each sequence is reversed within its own length. Flipping the padded array
        # instead would make the short ones start by reading padding.
        (h_left, final_left), left_cache = self.leftward.forward(x[packing.reverse], packing)
        xp = array_module(x)
        h = xp.concatenate([h_right, h_left[packing.reverse]], axis=1)
        final = tuple(
            xp.concatenate(pair, axis=1) for pair in zip(final_right, final_left, strict=True)
        )
        return (h, final), BiLSTMCache(right_cache, left_cache, packing)

    def backward(self, d_output: tuple[Array, State | None], cache: BiLSTMCache) -> Array:
        """d_output: (d_h, d_final), with None for an unused final state. Returns d_x: (N, D)."""
        d_h, d_final = d_output
        H, reverse = self.rightward.hidden_size, cache.packing.reverse
        # Undo the concatenation and the reversal, so that each direction gets its own half.
        d_final_right = d_final_left = None
        if d_final is not None:
            d_final_right = tuple(part[:, :H] for part in d_final)
            d_final_left = tuple(part[:, H:] for part in d_final)
        d_x_right, _ = self.rightward.backward((d_h[:, :H], d_final_right), cache.rightward)
        d_x_left, _ = self.leftward.backward((d_h[:, H:][reverse], d_final_left), cache.leftward)
        # Both directions read x, so their gradients add.
        return d_x_right + d_x_left[reverse]

    def backward_to_x(self, d_output: tuple[Array, State | None], cache: BiLSTMCache) -> Array:
        """As `Recurrent` has it, so that an encoder can hold either layer."""
        return self.backward(d_output, cache)
