"""Layers, each with its backward pass beside its forward pass.

`forward(...)` returns `(output, cache)`. `backward(d_output, cache)` returns the gradients of
the inputs and adds into each `Parameter.grad`. `d_x` always means dLoss/dx, in the shape of x.
Examples are rows and weights are (out, in), so the equations' W x is written `x @ W.T`.

Shapes use one alphabet:

    T  time steps            S  steps of the source that is attended to
    B  sequences in a batch  N  packed rows: one for each step of each sequence
    D  input width           H  hidden width
    E  embedding width       F  frame feature width
    M  encoder output width  A  attention width
    V  vocabulary size       G  gate blocks of a cell: 4 for an LSTM
"""

from minimtvc.layers.attention import AdditiveAttention
from minimtvc.layers.dropout import Dropout
from minimtvc.layers.layer_norm import LayerNorm
from minimtvc.layers.linear import Embedding, Linear
from minimtvc.layers.lstm import LSTM, BiLSTM, LSTMCell
from minimtvc.layers.packing import Packing
from minimtvc.layers.parameter import Init, Layer, Parameter
from minimtvc.layers.rnn import RNN, RNNCell
from minimtvc.layers.self_attention import SelfAttention
from minimtvc.layers.shares import Outer, Shares
from minimtvc.layers.softmax import CrossEntropy, SmoothedCrossEntropy, Softmax
from minimtvc.layers.squared_error import SquaredError
from minimtvc.layers.through_time import Cell, Recurrent, StepGradients
from minimtvc.layers.transformer import TransformerBlock

__all__ = [
    "LSTM",
    "RNN",
    "AdditiveAttention",
    "BiLSTM",
    "Cell",
    "CrossEntropy",
    "Dropout",
    "Embedding",
    "Init",
    "LSTMCell",
    "Layer",
    "LayerNorm",
    "Linear",
    "Outer",
    "Packing",
    "Parameter",
    "RNNCell",
    "Recurrent",
    "SelfAttention",
    "Shares",
    "SmoothedCrossEntropy",
    "Softmax",
    "SquaredError",
    "StepGradients",
    "TransformerBlock",
]
