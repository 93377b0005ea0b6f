"""A run folder, opened to read its log or to use its model."""

import json
import logging
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from minimtvc.data import Vocabulary
from minimtvc.data.tables import FilePath, read_text
from minimtvc.data.vocabulary import TOKENIZERS
from minimtvc.decoding.hypothesis import Search
from minimtvc.errors import InputError
from minimtvc.models import Model
from minimtvc.models.multitask import TASKS
from minimtvc.runs.checkpoint import model_arrays, read_header, read_into
from minimtvc.runs.config import PRETRAINED
from minimtvc.runs.parts import MODEL_KINDS, PartKeywords, given_parts, makers, require_parts
from minimtvc.runs.speed import Choice
from minimtvc.runs.validation import InputUse

CONFIG, LOG, BEST, LAST = "config.toml", "log.jsonl", "best.npz", "last.npz"
INPUT_USE = "input-use.json"
SHIPPED = Path(__file__).parents[1] / "assets" / PRETRAINED


class Run:
    """`Run("runs/m2m")` is the run's best checkpoint; `Run("runs/m2m/last.npz")` its latest.

    `Run("pretrained")` comes with the package. A folder of that name, if there is one, goes first.

    A run that trained with your cell, loop, attention or encoder needs the same class here. One
    that trained with ours takes yours in its place, if yours has the same weights.
    """

    def __init__(self, path: FilePath, **parts: Unpack[PartKeywords]) -> None:
        path = Path(path)
        if path == Path(PRETRAINED) and not path.exists():
            path = SHIPPED
        self.checkpoint = path / BEST if path.is_dir() else path
        self.folder = self.checkpoint.parent
        if not self.checkpoint.exists():
            raise InputError(
                f"There is no {self.checkpoint}. Give the folder that `minimtvc train --out` "
                "wrote, once it has validated."
            )
        self.header = read_header(self.checkpoint)
        self._given = given_parts(parts)
        self.parts = self.header.parts
        self.config = self.header.config
        self.vocabulary = Vocabulary(self.header.vocabulary, TOKENIZERS[self.config.data.tokens])
        self.provenance = self.header.provenance
        self.step = self.header.step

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
        recorded = {kind: part for kind, part in self.parts.items() if kind in MODEL_KINDS}
        require_parts(recorded, self._given, self)
        # A range of 0 skips drawing random weights that would only be overwritten.
        blank = replace(self.header.architecture, init_range=0, lstm_init_range=0)
        statistics = self.header.blank_statistics()
        choice = Choice(self.config, self._given, device)
        build = partial(Model, blank, tasks or trained, frame_statistics=statistics)
        model = build(**choice.model_parts)
        if stand_ins := [k for k in MODEL_KINDS if k in self._given and k not in recorded]:
            self._require_fit(model, build(**makers(self._given, recorded)), stand_ins)
        read_into(model_arrays(model), self.checkpoint)
        return choice.place(model)

    def search(self, device: str = "auto") -> Search:
        """The beam search to decode with."""
        return Choice(self.config, self._given, device).search

    def _require_fit(self, model: Model, trained: Model, kinds: list[str]) -> None:
        names = " and ".join(f"the {kind} {self._given[kind].name}" for kind in kinds)
        found, stored = (
            {(name, weight.value.shape) for name, weight in each.parameters().items()}
            for each in (model, trained)
        )
        if found != stored:
            raise InputError(
                f"{self} was trained with the built-in {' and '.join(kinds)}, and its weights do "
                f"not fit {names}: they differ in {min(found ^ stored)[0]}. Train a run with it."
            )
        logging.getLogger(__name__).warning("%s runs with %s in place of ours.", self, names)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __str__(self) -> str:
        if self.folder == SHIPPED:
            return PRETRAINED
        return str(self.folder if self.checkpoint.name == BEST else self.checkpoint)

    def __repr__(self) -> str:
        return f"Run({str(self)!r})"
