"""minimtvc's side of the benchmark: its own trainer and beam search, as they are."""

import numpy as np
from workloads import BEAM_WIDTH, Workload

from minimtvc import decoding
from minimtvc.backend import choose_device
from minimtvc.layers.packing import Pairs
from minimtvc.training import Task, Trainer


class Ours:
    def __init__(self, workload: Workload, device: str) -> None:
        self.workload = workload
        self.xp = choose_device(device)
        self.graph = workload.model().to(self.xp).tasks[workload.task]
        if workload.work != "beam":
            task = Task(workload.task, self.graph, examples=self)
            self.trainer = Trainer([task], learning_rate=workload.learning_rate)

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
        winners = decoding.beam_search(self.graph, batch.source, width=BEAM_WIDTH, max_words=steps)
        return float(np.mean([winner.score for winner in winners]))

    def wait(self) -> None:
        if self.xp is not np:
            self.xp.cuda.Device().synchronize()

    def device_bytes(self) -> int:
        return self.xp.get_default_memory_pool().total_bytes()
