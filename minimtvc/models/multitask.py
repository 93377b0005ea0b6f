"""Who shares what (3.5).

Every part has a name and is built once. Two tasks that ask for the same name hold the same
object, both add into its gradients, and nothing else is needed to make them share it.
"""

import copy
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from minimtvc.backend import Array
from minimtvc.errors import InputError
from minimtvc.layers import (
    AdditiveAttention,
    BiLSTM,
    CrossEntropy,
    Dropout,
    Embedding,
    Init,
    Layer,
    Linear,
    LSTMCell,
    Parameter,
    Recurrent,
)
from minimtvc.layers.attention import AttentionType
from minimtvc.layers.parameter import named_parameters
from minimtvc.layers.softmax import LossType
from minimtvc.layers.through_time import CellType, LoopType
from minimtvc.models.encoder import (
    Encoder,
    EncoderType,
    Reader,
    Summarizer,
)
from minimtvc.models.frames import Directions, FrameEmbedding, FrameStatistics, JointSpace
from minimtvc.models.links import AttentionLink, Bridge, FinalStateLink, Link
from minimtvc.models.predictor import Predictor
from minimtvc.models.seq2seq import Seq2Seq
from minimtvc.models.word_decoder import WordDecoder
from minimtvc.seeds import derive_seed

TASKS = ("captioning", "prediction", "entailment")

Part = TypeVar("Part", bound=Layer)


class Graph(Protocol):
    """A task's computation, from a batch to a loss and back."""

    def forward(self, batch: Any, dropout: Dropout, /) -> tuple[Array, Any]: ...
    def backward(self, d_loss: Array, cache: Any, /) -> None: ...
    def parameters(self) -> dict[str, Parameter]: ...
    def zero_grad(self) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """Sizes and choices. The defaults are the paper's."""

    vocabulary_size: int
    feature_size: int = 1536
    embedding_size: int = 512
    hidden_size: int = 1024
    attention: bool = True
    share_attention: tuple[str, ...] = ()  # the tasks that use captioning's attention
    init_range: float = 0.08
    lstm_init_range: float | None = None  # None: as init_range


class Model(Layer):
    """One graph for each task, over shared parts: `model.tasks["captioning"].forward(batch)`."""

    def __init__(
        self,
        architecture: Architecture,
        tasks: Iterable[str] = TASKS,
        *,
        seed: int = 0,
        dtype: DTypeLike = np.float32,
        cell: CellType = LSTMCell,
        attention: AttentionType = AdditiveAttention,
        loop: LoopType = Recurrent,
        encoder: EncoderType | None = None,
        loss: LossType = CrossEntropy,
        frame_statistics: FrameStatistics | JointSpace | None = None,
    ) -> None:
        self.architecture = architecture
        self.seed = seed
        self.dtype = dtype
        self.cell_type = cell
        self.attention_type = attention
        self.loop_type = loop  # of the encoders
        self.encoder_type = encoder  # None: a recurrent layer
        self.loss_type = loss
        self.frame_statistics = frame_statistics
        self.parts: dict[str, Any] = {}
        self.tasks: dict[str, Any] = {task: self._graph(task) for task in tasks}

    def part(self, name: str, build: Callable[[Init], Part], *, is_lstm: bool = False) -> Part:
        """Return the part of this name, building it if no task has asked for it yet."""
        if name not in self.parts:
            scale = self.architecture.init_range
            if is_lstm and self.architecture.lstm_init_range is not None:
                scale = self.architecture.lstm_init_range
            # Seeded by name, so a part starts the same whichever other tasks are present.
            self.parts[name] = build(Init(derive_seed(self.seed, name), scale, self.dtype))
        part: Part = self.parts[name]
        return part

    def video_encoder(self) -> Encoder:
        """The frame embedding and the video LSTM, for any task that reads clips."""
        return Encoder(self._frame_embedding(), self._reader("video_encoder"))

    def _graph(self, task: str) -> Graph:
        if task == "captioning":
            return Seq2Seq(self.video_encoder(), self._word_decoder(task))
        if task == "entailment":
            encoder = Encoder(self._word_embedding(), self._reader("premise_encoder"))
            return Seq2Seq(encoder, self._word_decoder(task))
        if task == "sentences":  # the captioner itself, reading sentences that stand in for frames
            embedding = copy.copy(self._frame_embedding())  # the same weights
            embedding.statistics = Directions()
            encoder = Encoder(embedding, self._reader("video_encoder"))
            return Seq2Seq(encoder, self._word_decoder("captioning"))
        if task == "prediction":
            H, F = self.architecture.hidden_size, self.architecture.feature_size
            encoder, lstm = self.video_encoder(), self._one_way_lstm("frame_decoder")
            output = self.part("frame_output", lambda init: Linear(H, F, init))
            link = self._link(task, "frame_decoder")
            return Predictor(encoder, self._frame_embedding(), lstm, output, link)
        raise InputError(f"Unknown task {task!r}. The tasks are {', '.join(TASKS)}.")

    def _frame_embedding(self) -> FrameEmbedding:
        F, E = self.architecture.feature_size, self.architecture.embedding_size
        return self.part(
            "frame_embedding", lambda init: FrameEmbedding(F, E, init, self.frame_statistics)
        )

    def _word_embedding(self) -> Embedding:
        V, E = self.architecture.vocabulary_size, self.architecture.embedding_size
        return self.part("word_embedding", lambda init: Embedding(V, E, init))

    def _reader(self, name: str) -> Reader:
        E, H = self.architecture.embedding_size, self.architecture.hidden_size
        cell, loop, encoder = self.cell_type, self.loop_type, self.encoder_type
        if encoder is not None:
            M = 2 * H if self.architecture.attention else H
            state_size = len(cell(H, Init(scale=0)).state_names)
            return self.part(name, lambda init: Summarizer(encoder(E, M, init), state_size))
        if not self.architecture.attention:
            return self.part(name, lambda init: loop(E, H, init, cell), is_lstm=True)
        return self.part(name, lambda init: BiLSTM(E, H, init, cell, loop), is_lstm=True)

    def _one_way_lstm(self, name: str) -> Recurrent:
        E, H = self.architecture.embedding_size, self.architecture.hidden_size
        return self.part(name, lambda init: Recurrent(E, H, init, self.cell_type), is_lstm=True)

    def _word_decoder(self, task: str) -> WordDecoder:
        H, V = self.architecture.hidden_size, self.architecture.vocabulary_size
        embedding, lstm = self._word_embedding(), self._one_way_lstm("word_decoder")
        output = self.part("word_output", lambda init: Linear(H, V, init))
        return WordDecoder(
            embedding, lstm, output, self._link(task, "word_decoder"), self.loss_type
        )

    def _link(self, task: str, decoder: str) -> Link:
        if not self.architecture.attention:
            return FinalStateLink()
        H, cell = self.architecture.hidden_size, self._one_way_lstm(decoder).cell
        owner = "captioning" if task in self.architecture.share_attention else task
        context = self.part(
            f"{decoder}_context",
            lambda init: Linear(2 * H, cell.blocks * H, init, bias=False),
            is_lstm=True,
        )
        return AttentionLink(
            self.part(f"{task}_bridge", lambda init: Bridge(cell.state_names, H, init)),
            self.part(f"{owner}_attention", lambda init: self.attention_type(2 * H, H, init)),
            context,
        )

    def parameters(self) -> dict[str, Parameter]:
        """Every parameter, under the name that it has in a checkpoint."""
        return named_parameters(self.parts, self.tasks)

    def __repr__(self) -> str:
        held = {task: set(graph.parameters().values()) for task, graph in self.tasks.items()}
        rows = [("parameter", "shape", "size", "used by")]
        for name, parameter in self.parameters().items():
            shape = " x ".join(map(str, parameter.value.shape))
            users = ", ".join(task for task in held if parameter in held[task])
            rows.append((name, shape, f"{parameter.value.size:,}", users))
        total = sum(parameter.value.size for parameter in self.parameters().values())
        rows.append(("total", "", f"{total:,}", ""))
        widths = [max(len(row[column]) for row in rows) for column in range(3)]
        return "\n".join(
            f"{name:<{widths[0]}}  {shape:>{widths[1]}}  {size:>{widths[2]}}  {users}".rstrip()
            for name, shape, size, users in rows
        )
