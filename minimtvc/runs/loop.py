"""The loop around the trainer: logging, validation, checkpoints and early stopping."""

import json
import logging
import math
import os
import sys
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from tqdm import tqdm

from minimtvc.errors import InputError, command_line
from minimtvc.evaluation import Scorer
from minimtvc.files import write_text
from minimtvc.interrupts import deferred_interrupts
from minimtvc.runs.assembly import Assembly
from minimtvc.runs.checkpoint import (
    EarlyStopping,
    Resumption,
    model_arrays,
    read_into,
    save_checkpoint,
    trainer_arrays,
)
from minimtvc.runs.config import TrainingConfig
from minimtvc.runs.parts import part_options
from minimtvc.runs.run import BEST, CONFIG, INPUT_USE, LAST, LOG
from minimtvc.runs.validation import input_use, merit, validate
from minimtvc.training.trainer import Task
from minimtvc.training.validation import mean_loss

# A run that ends between two validations is validated once more. A longer run would not have
# been, so the best checkpoint that this displaces is kept for a resumed run to start from.
DISPLACED = "best-before-end.npz"


def schedule(settings: TrainingConfig, primary: Task) -> tuple[int, int]:
    """The last step, and the steps between validations."""
    epoch = primary.batches_per_epoch(settings.batch_size)
    return settings.steps or settings.epochs * epoch, settings.validate_every or math.ceil(
        epoch / 2
    )


# A training in a thread gets no signals, so whoever starts one there sets this.
IS_CANCELLED: ContextVar[Callable[[], bool]] = ContextVar("is_cancelled", default=lambda: False)


class Loop:
    def __init__(self, assembly: Assembly, folder: Path, scorer: Scorer, is_shown: bool) -> None:
        self.assembly = assembly
        self.model, self.trainer = assembly.model, assembly.trainer
        self.settings = assembly.header.config.training
        self.folder = folder
        self.scorer = scorer
        self.is_shown = is_shown
        self.chosen, self.logged_choice = assembly.choice.names(), dict[str, str]()
        self.last_step, self.validate_every = schedule(self.settings, self.trainer.primary)
        self.standing = EarlyStopping()
        self.validated_step = 0

    def restore(self, saved: Resumption) -> None:
        """Put the model, Adam and the folder back as they were when `last.npz` was written."""
        if (done := saved.updates[self.trainer.primary.name]) > self.last_step:
            raise InputError(
                f"{self.folder} has already done {done} steps, more than {self.last_step}. "
                "--steps counts from the start of the run."
            )
        read_into(self._resumable_arrays(), self.folder / LAST)
        for task, adam in self.trainer.optimizers.items():
            adam.updates = saved.updates[task]
        self.standing, self.validated_step = saved.standing, saved.validated_step
        self.logged_choice = saved.chosen
        if (self.folder / DISPLACED).exists():
            (self.folder / DISPLACED).replace(self.folder / BEST)
        if self._log_bytes() > saved.log_bytes:
            os.truncate(self.folder / LOG, saved.log_bytes)

    def run(self) -> None:
        (self.folder / INPUT_USE).unlink(missing_ok=True)
        self._say_what_was_chosen()
        with self.assembly.choice.training():
            self._train()
        if len(self.assembly.held_out.references) > 1:
            self._check_input_use()

    def _say_what_was_chosen(self) -> None:
        for task, dataset in self.assembly.datasets.items():
            unit = "clips" if dataset.has_clips else "premises"
            self._say(
                f"{task.capitalize()}: {len(dataset.training_clips()):,} training {unit} of "
                f"{dataset.name}."
            )
        chosen = dict(self.chosen)
        device, speed = chosen.pop("device").upper(), chosen.pop("speed")
        turns = ", ".join(f"{task.name} {task.block}" for task in self.trainer.tasks)
        self._say(f"Training on the {device} with speed = {speed}. Batches in each cycle: {turns}.")
        self._say(f"Parts: {', '.join(f'{kind} {name}' for kind, name in chosen.items())}.")
        if self.assembly.checked:
            self._say(f"The gradient check passed for {' and '.join(self.assembly.checked)}.")

    def _check_input_use(self) -> None:
        read_into(model_arrays(self.model), self.folder / BEST)
        beam = self.assembly.header.config.decoding.beam_width
        graph, search = self.model.tasks[self.trainer.primary.name], self.assembly.choice.search
        found = input_use(graph, self.assembly.held_out, beam, search)
        write_text(self.folder / INPUT_USE, json.dumps(found._asdict()))
        if found.uses_input:
            self._say(str(found))
        else:
            logging.getLogger(__name__).warning("%s Train longer, or check the data.", found)

    def _train(self) -> None:
        bar = tqdm(
            total=self.last_step,
            initial=self.trainer.steps,
            desc=self.trainer.primary.name,
            unit="step",
            mininterval=0.5 if sys.stderr.isatty() else 5,
            disable=not self.is_shown,
        )
        with bar, deferred_interrupts() as interrupted:
            while True:
                if self._validation_is_due():
                    self._validate_on_schedule()
                if self.standing.without_gain >= self.settings.patience:
                    self._say(f"Stopping: no gain in {self.standing.without_gain} validations.")
                    return
                if self.trainer.steps == self.last_step:
                    break
                if interrupted.is_set() or IS_CANCELLED.get()():
                    self._save_last()
                    raise KeyboardInterrupt(self._how_to_resume())
                update = self.trainer.update()
                news = {} if self.chosen == self.logged_choice else {"chosen": self.chosen}
                self._log(update._asdict() | news)
                self.logged_choice = self.chosen
                bar.set_postfix_str(f"{update.task} loss {update.loss:.3f}", refresh=False)
                bar.update(self.trainer.steps - bar.n)
            if self.validated_step < self.last_step:
                self._save_last()
                self._validate(keep_displaced=True)

    def _validation_is_due(self) -> bool:
        steps, every = self.trainer.steps, self.validate_every
        block_has_ended = steps % self.trainer.primary.block == 0
        return block_has_ended and steps // every > self.validated_step // every

    def _validate_on_schedule(self) -> None:
        if not (self.folder / LAST).exists():
            self._save_last()  # a best.npz with no last.npz beside it could not be resumed
        try:
            self._validate()
        except Exception:
            self._save_last()  # a failure of Java or of memory should not cost the training
            raise
        self._save_last()

    def _validate(self, keep_displaced: bool = False) -> None:
        config, step = self.assembly.header.config, self.trainer.steps
        graph = self.model.tasks[config.primary]
        with self.trainer.average.applied():
            beam, search = config.decoding.beam_width, self.assembly.choice.search
            scores = validate(graph, self.assembly.held_out, self.scorer, beam, search)
            for task, examples in self.assembly.extra_held_out.items():
                scores[f"{task} loss"] = mean_loss(self.model.tasks[task], examples)
            arrays = model_arrays(self.model)
        found, best = merit(scores, self.settings.select_by), self.standing.best_merit
        if is_best := best is None or found > best:
            if keep_displaced and (self.folder / BEST).exists():
                (self.folder / BEST).replace(self.folder / DISPLACED)
            header = self.assembly.header.model_copy(update={"step": step})
            save_checkpoint(self.folder / BEST, header, arrays)
            self.standing = EarlyStopping(best_merit=found, best_step=step)
        else:
            self.standing.without_gain += 1
        self.validated_step = step
        selected_by = self.settings.select_by
        self._log({"validation": scores, "step": step, "best": is_best, "selected_by": selected_by})
        shown = ", ".join(f"{name} {value:.2f}" for name, value in scores.items())
        self._say(f"Validation at step {step}: {shown}{' (best so far)' if is_best else ''}")

    def _save_last(self) -> None:
        with (self.folder / LOG).open("ab") as log:
            os.fsync(log.fileno())  # after a power cut, the log must reach as far as the checkpoint
        resumption = Resumption(
            updates={task: adam.updates for task, adam in self.trainer.optimizers.items()},
            standing=self.standing,
            validated_step=self.validated_step,
            log_bytes=self._log_bytes(),
            data_digests=self.assembly.data_digests,
            chosen=self.logged_choice,
        )
        changes = {"step": self.trainer.steps, "resumption": resumption}
        header = self.assembly.header.model_copy(update=changes)
        save_checkpoint(self.folder / LAST, header, self._resumable_arrays())

    def _resumable_arrays(self) -> dict[str, Any]:
        return model_arrays(self.model) | trainer_arrays(self.model, self.trainer)

    def _log(self, record: dict[str, Any]) -> None:
        with (self.folder / LOG).open("ab") as log:
            log.write(json.dumps(record).encode() + b"\n")

    def _log_bytes(self) -> int:
        return (self.folder / LOG).stat().st_size if (self.folder / LOG).exists() else 0

    def _say(self, message: str) -> None:
        if self.is_shown:
            tqdm.write(message, file=sys.stderr)

    def _how_to_resume(self) -> str:
        command = ["minimtvc", "train", self.folder / CONFIG, "--out", self.folder, "--resume"]
        command += part_options(self.assembly.header.parts)
        return f"Saved at step {self.trainer.steps}. To go on: {command_line(*command)}"
