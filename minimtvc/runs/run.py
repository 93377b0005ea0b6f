"""A run folder, opened to read its log or to use its model."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from minimtvc.backend import choose_device
from minimtvc.data import Vocabulary
from minimtvc.data.tables import FilePath, read_text
from minimtvc.data.vocabulary import TOKENIZERS
from minimtvc.errors import InputError
from minimtvc.layers.attention import AttentionType
from minimtvc.layers.parameter import HeldArray
from minimtvc.layers.through_time import CellType, LoopType
from minimtvc.models import FrameStatistics, Model
from minimtvc.models.multitask import TASKS
from minimtvc.runs.checkpoint import model_arrays, read_header, read_into
from minimtvc.runs.custom import MODEL_ROLES, given_parts, require_same_parts
from minimtvc.runs.validation import InputUse

CONFIG, LOG, BEST, LAST = "config.toml", "log.jsonl", "best.npz", "last.npz"
INPUT_USE = "input-use.json"


class Run:
    """`Run("runs/m2m")` is the run's best checkpoint; `Run("runs/m2m/last.npz")` its latest.

    A run that trained with a cell, attention or time loop of your own needs the same class here.
    """

    def __init__(
        self,
        path: FilePath,
        *,
        cell: CellType | None = None,
        attention: AttentionType | None = None,
        loop: LoopType | None = None,
    ) -> None:
        path = Path(path)
        self.checkpoint = path / BEST if path.is_dir() else path
        self.folder = self.checkpoint.parent
        if not self.checkpoint.exists():
            raise InputError(
                f"There is no {self.checkpoint}. Give the folder that `minimtvc train --out` "
                "wrote, once it has validated."
            )
        self._header = read_header(self.checkpoint)
        self._custom = given_parts(cell=cell, attention=attention, loop=loop)
        self.config = self._header.config
        self.vocabulary = Vocabulary(self._header.vocabulary, TOKENIZERS[self.config.data.tokens])
        self.provenance = self._header.provenance
        self.step = self._header.step

    def log(self) -> list[dict[str, Any]]:
        """Every line of the log: the updates, and the validations."""
        *whole_lines, _ = read_text(self.folder / LOG).split("\n")
        return [json.loads(line) for line in whole_lines]

    def input_use(self) -> InputUse | None:
        """Whether the best checkpoint uses its input, as measured when training ended."""
        path = self.folder / INPUT_USE
        return InputUse(**json.loads(path.read_bytes())) if path.exists() else None

    def model(self, *tasks: str, device: str = "auto") -> Model:
        """The trained model. Name tasks, and only their weights are read."""
        trained = [task for task in TASKS if task in self.config.blocks]
        for task in tasks:
            if task not in trained:
                raise InputError(f"{self} was not trained for {task}, only {', '.join(trained)}.")
        require_same_parts(self._header.custom, self._custom, MODEL_ROLES, self)
        # A range of 0 skips drawing random weights that would only be overwritten.
        blank = replace(self._header.architecture, init_range=0, lstm_init_range=0)
        statistics = None
        if self.provenance and self.config.data.standardize:
            statistics = FrameStatistics(
                *map(HeldArray, np.ones((2, self.provenance.width), np.float32))
            )
        model = Model(blank, tasks or trained, frame_statistics=statistics, **self._custom)
        read_into(model_arrays(model), self.checkpoint)
        return model.to(choose_device(device))

    def __fspath__(self) -> str:
        return str(self.folder)

    def __str__(self) -> str:
        return str(self.folder if self.checkpoint.name == BEST else self.checkpoint)

    def __repr__(self) -> str:
        return f"Run({str(self)!r})"
