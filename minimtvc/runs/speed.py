"""The one place that chooses between a plain part and a faster one, by the setting `speed`.

A faster part is first tried beside the plain one, so that an edit to the textbook always counts.
A part that the user gave is never replaced.
"""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from minimtvc.backend import Array, choose_device
from minimtvc.decoding import beam_search
from minimtvc.decoding.hypothesis import Search
from minimtvc.errors import InputError
from minimtvc.kernels import trial
from minimtvc.kernels.adam import BlockedAdam, FusedAdam
from minimtvc.kernels.cpu import keep_freed_memory, use_slabs
from minimtvc.kernels.dropout import HashedDropout, HashedMasks
from minimtvc.kernels.lstm import FusedLSTMCell
from minimtvc.kernels.recorder import Recorder
from minimtvc.kernels.replay import Replayed
from minimtvc.kernels.search import shared_search, threaded_search
from minimtvc.kernels.softmax import FusedAttention, FusedCrossEntropy, FusedSmoothedCrossEntropy
from minimtvc.layers import AdditiveAttention, CrossEntropy, Dropout, LSTMCell, SmoothedCrossEntropy
from minimtvc.models import Model
from minimtvc.models.multitask import Graph
from minimtvc.runs.config import Config
from minimtvc.runs.parts import MODEL_KINDS, Part, Parts, makers
from minimtvc.training import Adam
from minimtvc.training.adam import OptimizerType

notice = logging.getLogger(__name__).warning


@dataclass
class Choice:
    """The parts for one config on one device. Each is chosen when it is first asked for."""

    config: Config
    given: Parts
    device: str

    @cached_property
    def xp(self) -> Any:
        xp, theirs = choose_device(self.device), makers(self.given, trial.KINDS)
        if xp is np or not theirs or trial.failure(trial.trained(np, **theirs)):
            return xp  # a part that fails on the tiny model anywhere says nothing of the device
        if problem := trial.failure(trial.trained(xp, **theirs)):
            problem = f"Your parts do not run on CuPy ({problem}). They need array_module for np."
            if self.device == "gpu":
                raise InputError(f"--device gpu: {problem}")
            notice("%s Using NumPy on the CPU.", problem)
            return np
        return xp

    @cached_property
    def model_parts(self) -> dict[str, Any]:
        """For `Model`, all but the loss."""
        cell = self._part("cell", LSTMCell, None, FusedLSTMCell)
        attention = self._part("attention", AdditiveAttention, None, FusedAttention)
        return {"cell": cell, "attention": attention} | makers(self.given, ("loop", "encoder"))

    @cached_property
    def loss(self) -> Any:
        if smoothing := self.config.training.label_smoothing:
            both = (SmoothedCrossEntropy, FusedSmoothedCrossEntropy)
            plain, fused = (partial(loss, smoothing) for loss in both)
            return self._part("loss", plain, None, fused)
        return self._part("loss", CrossEntropy, None, FusedCrossEntropy)

    @cached_property
    def optimizer(self) -> OptimizerType:
        chosen: OptimizerType = self._part("optimizer", Adam, BlockedAdam, FusedAdam)
        return chosen

    @cached_property
    def search(self) -> Search:
        chosen: Search = self.given["search"].make if "search" in self.given else beam_search
        if self._is_plain or self._has(*MODEL_KINDS, "search"):
            return chosen
        fast, tried = threaded_search if self.xp is np else shared_search, trial.searched
        return fast if _agree(fast, tried(self.xp, fast), chosen, tried(np, chosen)) else chosen

    @cached_property
    def recorder(self) -> Recorder | None:
        """None unless the updates are to be replayed."""
        if self.config.speed != "replay":
            return None
        if self.xp is np or self._has(*MODEL_KINDS, "loss"):
            notice("Updates are not replayed: that needs a GPU, and the built-in layers and loss.")
            return None
        parts = self.model_parts | {"loss": self.loss}
        agrees = _agree(
            Replayed,
            trial.replayed(self.xp, **parts),
            "Each update",
            trial.trained(self.xp, **parts),
        )
        return Recorder(self.xp) if agrees else None

    def place(self, model: Model) -> Model:
        """Move the weights to the device."""
        model.to(self.xp)
        if self._uses_slabs:
            use_slabs(model)
            keep_freed_memory()
        return model

    def wrap(self, graph: Graph) -> Graph:
        """A built-in task's graph, for training."""
        if self.recorder:
            return Replayed(graph, self.recorder)
        return HashedMasks(graph) if self._hashes_masks else graph

    def training(self) -> AbstractContextManager[None]:
        """Train within this. At its end, the memory of any recordings is freed."""
        return self.recorder.giving_way() if self.recorder else nullcontext()

    def names(self) -> dict[str, str]:
        """All that was chosen, for a run's first lines and its log."""
        chosen = self.model_parts | {"loss": self.loss, "optimizer": self.optimizer}
        chosen |= {"search": self.search} | makers(self.given, self.given)
        if not self.config.model.attention:
            del chosen["attention"]
        names = {"device": "cpu" if self.xp is np else "gpu", "speed": self.config.speed}
        names |= {kind: Part(make, None).name for kind, make in chosen.items()}
        names |= {"weights": "SlabWeight"} if self._uses_slabs else {}
        names |= {"graph": "HashedMasks"} if self._hashes_masks else {}
        return names | ({"graph": "Replayed"} if self.recorder else {})

    @property
    def _is_plain(self) -> bool:
        return self.config.speed == "plain"

    @property
    def _uses_slabs(self) -> bool:
        return self.xp is np and not self._is_plain and not self._has(*MODEL_KINDS)

    @cached_property
    def _hashes_masks(self) -> bool:
        if self.xp is np or self._is_plain:
            return False
        hashed = trial.kept_share(self.xp, HashedDropout(0.3, np.uint64(0), self.xp))
        return _agree(HashedDropout, hashed, Dropout, trial.kept_share(np, Dropout(0.3)))

    def _has(self, *kinds: str) -> bool:
        return any(kind in self.given for kind in kinds)

    def _part(self, kind: str, plain: Any, for_cpu: Any, for_gpu: Any) -> Any:
        if kind in self.given:
            return self.given[kind].make
        fast = for_cpu if self.xp is np else for_gpu
        if fast is None or self._is_plain:
            return plain
        tried = partial(BlockedAdam, block=4) if fast is BlockedAdam else fast  # tiny, as they are
        results = trial.trained(self.xp, **{kind: tried}), trial.trained(np, **{kind: plain})
        return fast if _agree(fast, results[0], plain, results[1]) else plain


def _agree(fast: Any, found: Iterator[Array], plain: Any, expected: Iterator[Array]) -> bool:
    if problem := trial.difference(found, expected):
        plain_name = plain if isinstance(plain, str) else Part(plain, None).name
        notice("%s runs as written, and not as %s: %s.", plain_name, Part(fast, None).name, problem)
    return problem is None
