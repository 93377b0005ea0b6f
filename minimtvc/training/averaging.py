"""Weight averaging. Each update jolts the weights, and in their average the jolts cancel."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from minimtvc.layers import Parameter


class WeightAverage:
    """A running average that remembers about 1 / (1 - decay) steps. Training never reads it."""

    def __init__(self, parameters: Iterable[Parameter], decay: float) -> None:
        self.decay = decay
        self.averages = {parameter: parameter.value.copy() for parameter in parameters}

    def update(self, step: int) -> None:
        """Take in the weights after update number `step`, counted from 1."""
        # The divisor is Adam's correction: it gives the untrained weights no part in the average.
        rate = (1 - self.decay) / (1 - self.decay**step)
        for parameter, average in self.averages.items():
            average += rate * (parameter.value - average)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Within `with average.applied():` the model has the averaged weights."""
        trained = {parameter: parameter.value for parameter in self.averages}
        try:
            for parameter, average in self.averages.items():
                parameter.value = average
            yield
        finally:
            for parameter, value in trained.items():
                parameter.value = value
