"""Layers, each with its backward pass beside its forward pass.

`forward(...)` returns `(output, cache)`. `backward(d_output, cache)` returns the gradients of
the inputs and adds into each `Parameter.grad`. `d_x` always means dLoss/dx, in the shape of x.

Shapes use one alphabet:

    T  time steps            S  steps of the source that is attended to
    B  sequences in a batch  N  packed rows, one a live (step, sequence) pair
    D  input width           H  hidden width
    E  embedding width       F  frame feature width
    M  encoder output width  A  attention width
    V  vocabulary size       G  gate blocks of a cell: 4 for an LSTM
"""

from minimtvc.layers.attention import AdditiveAttention
from minimtvc.layers.bilstm import BiLSTM
from minimtvc.layers.cell import Cell, StepGradients
from minimtvc.layers.dropout import Dropout
from minimtvc.layers.embedding import Embedding
from minimtvc.layers.linear import Linear
from minimtvc.layers.lstm import LSTM, LSTMCell
from minimtvc.layers.packing import Packing
from minimtvc.layers.parameter import Init, Layer, Parameter
from minimtvc.layers.recurrent import Recurrent
from minimtvc.layers.rnn import RNN, RNNCell
from minimtvc.layers.shares import Outer
from minimtvc.layers.softmax import CrossEntropy, SmoothedCrossEntropy, Softmax
from minimtvc.layers.squared_error import SquaredError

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
    "Linear",
    "Outer",
    "Packing",
    "Parameter",
    "RNNCell",
    "Recurrent",
    "SmoothedCrossEntropy",
    "Softmax",
    "SquaredError",
    "StepGradients",
]
