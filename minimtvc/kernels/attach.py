"""What runs in place of which textbook function on a GPU.

Each entry that does a function's work names the digest of the source that it was written for.
After an edit the function runs as written, and tests/test_kernels.py prints the new digest.
"""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from minimtvc.backend import Array, array_module
from minimtvc.kernels import grid, lstm, replay, twins
from minimtvc.kernels.twin import Elementwise, RowSum, Twin, may_fuse, twinned
from minimtvc.layers import Parameter
from minimtvc.speed.standin import StandIn

SUM_OF_SQUARES = RowSum("sum_of_squares", "T x", "x * x")
# SplitMix64 (Steele et al., 2014): entry i is a hash of the seed, the draw and i, with no state.
UNIFORM = Elementwise(
    "uniform",
    "uint64 seed, uint64 draw",
    "float32 u",
    """
    auto mixed = [](unsigned long long z, unsigned long long count) {
        z += count * 0x9E3779B97F4A7C15ULL;
        z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL;
        z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL;
        return z ^ (z >> 31);
    };
    u = (mixed(mixed(seed, draw), i + 1) >> 40) / 16777216.0f;
    """,
)


class HashedStream:
    """Dropout's random numbers. CuPy's generator sets up thousands of states when it is made."""

    def __init__(self, like: Array, seed: Any) -> None:
        """seed: a number or, for a recording to read afresh each time, an array on the device."""
        self.xp, self.draws = array_module(like), 0
        self.seed = np.uint64(seed) if array_module(seed) is np else seed

    def random(self, shape: tuple[int, ...]) -> Array:
        self.draws += 1
        return UNIFORM(self.seed, np.uint64(self.draws), self.xp.empty(shape, np.float32))


def global_norm(parameters: Iterable[Parameter]) -> Array:
    """CuPy's product of two vectors would make a temporary as large as the gradient."""
    return sum(SUM_OF_SQUARES(parameter.grad).sum() for parameter in parameters) ** 0.5


def _are_on_gpu(parameters: Any) -> bool:
    can_look = hasattr(parameters, "__len__")  # looking would use up a generator
    return can_look and all(may_fuse(parameter.value) for parameter in parameters)


_SHIFTED = ["layers.softmax:_shifted"]
# By function: its twin, the digest, and the helpers whose work the twin also does.
TWINS: dict[str, tuple[Twin, str, list[str]]] = {
    "layers.lstm:lstm_gates": (lstm.GATES, "e905d0a3f8", ["layers.lstm:sigmoid"]),
    "layers.lstm:lstm_gates_backward": (lstm.GATES_BACKWARD, "1d4ee0d5d1", []),
    "layers.attention:attention_hidden": (twins.HIDDEN, "f366051d86", []),
    "layers.attention:attention_scores": (twins.SCORES, "076875e1fb", []),
    "layers.attention:attention_hidden_backward": (twins.HIDDEN_BACKWARD, "0a4aa54468", []),
    "layers.softmax:softmax": (twins.SOFTMAX, "849af9e48b", _SHIFTED),
    "layers.softmax:softmax_backward": (twins.SOFTMAX_BACKWARD, "268ac66db3", []),
    "layers.softmax:log_softmax": (twins.LOG_SOFTMAX, "8002f55dfd", _SHIFTED),
    "layers.softmax:cross_entropy_backward": (twins.CROSS_ENTROPY_BACKWARD, "a844bf6712", []),
    "training.adam:adam_update": (twins.ADAM_UPDATE, "f5206b9365", []),
}
STAND_INS = (
    *(
        StandIn(name, twinned(twin), may_fuse, digest, helpers)
        for name, (twin, digest, helpers) in TWINS.items()
    ),
    StandIn("training.adam:global_norm", lambda _: global_norm, _are_on_gpu, "52a4bba91a"),
    StandIn("layers.dropout:random_stream", lambda _: HashedStream, may_fuse, "fb28292fac"),
    StandIn("backend:join_rows", lambda _: grid.join_rows, grid.is_even_run, "165443e261"),
    StandIn(
        "training.trainer:backpropagate",
        replay.replaying,
        replay.is_built_in,
        "46a91bfe75",
        ["training.trainer:global_norm"],
    ),
    StandIn(
        "layers.linear:check_ids",
        lambda _: lambda *_: None,
        lambda _: replay.IDS_ARE_CHECKED.get(),
        "1e8676cdfe",
    ),
)


@functools.cache
def attach() -> None:
    for stand_in in STAND_INS:
        stand_in.attach()
