"""A BiLSTM runs rightward and then leftward. In a recording the two run side by side."""

import copy
from typing import Any

from minimtvc.kernels.recorder import Recorder
from minimtvc.layers import BiLSTM, Layer, Recurrent
from minimtvc.speed.standin import Function


class _Direction(Layer):
    def __init__(self, layer: Recurrent, recorder: Recorder, is_first: bool) -> None:
        self.layer, self.recorder, self.is_first = layer, recorder, is_first
        self.hidden_size = layer.hidden_size

    def forward(self, *arguments: Any) -> Any:
        return self._beside_the_other(self.layer.forward, *arguments)

    def backward(self, *arguments: Any) -> Any:
        return self._beside_the_other(self.layer.backward, *arguments)

    def _beside_the_other(self, method: Function, *arguments: Any) -> Any:
        if self.is_first:
            with self.recorder.aside():
                return method(*arguments)
        result = method(*arguments)
        self.recorder.join()
        return result


def in_two_lanes(graph: Any, recorder: Recorder) -> Any:
    """A graph to record in this one's place. It has the same weights."""
    if type(bilstm := graph.encoder.recurrent) is not BiLSTM:
        return graph
    right, left = bilstm.rightward, bilstm.leftward
    if set(right.parameters().values()) & set(left.parameters().values()):
        return graph  # both lanes would add into one gradient at once
    graph = copy.copy(graph)
    graph.encoder = copy.copy(graph.encoder)
    graph.encoder.recurrent = both = copy.copy(graph.encoder.recurrent)
    both.rightward = _Direction(right, recorder, is_first=True)
    both.leftward = _Direction(left, recorder, is_first=False)
    return graph
