"""minimtvc's side of the benchmark: its trainer and beam search, with a run's choice of parts."""

import numpy as np
from workloads import BEAM_WIDTH, Workload

from minimtvc.layers.packing import Pairs
from minimtvc.runs.config import Config
from minimtvc.runs.speed import Choice
from minimtvc.training import Task, Trainer


class Ours:
    def __init__(self, workload: Workload, device: str) -> None:
        self.workload = workload
        choice = Choice(Config(speed=workload.speed), {}, device)
        self.xp, self.beam_search = choice.xp, choice.search
        model = workload.model(loss=choice.loss, **choice.model_parts)
        self.graph = choice.place(model).tasks[workload.task]
        if workload.work != "beam":
            task = Task(workload.task, choice.wrap(self.graph), examples=self)
            self.trainer = Trainer(
                [task], learning_rate=workload.learning_rate, optimizer=choice.optimizer
            )

    # The trainer's examples: one batch, whichever `train` was last given.
    def __len__(self) -> int:
        return 1

    def batch(self, _indices: object) -> Pairs:
        return self.current

    def train(self, batch: Pairs, dropout: float) -> float:
        self.current, self.trainer.dropout = batch, dropout
        return self.trainer.update().loss

    def search(self, batch: Pairs) -> float:
        """Returns the winners' mean log-probability per word."""
        steps = self.workload.beam_steps
        winners = self.beam_search(self.graph, batch.source, width=BEAM_WIDTH, max_words=steps)
        return float(np.mean([winner.score for winner in winners]))

    def wait(self) -> None:
        if self.xp is not np:
            self.xp.cuda.Device().synchronize()

    def device_bytes(self) -> int:
        return self.xp.get_default_memory_pool().total_bytes()
