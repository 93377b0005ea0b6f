"""The batches of `training.captions_per_clip`, for the graph in models/grouping.py."""

from dataclasses import dataclass

import numpy as np

from minimtvc.backend import Indices
from minimtvc.data import Descriptions, Pairs
from minimtvc.models.grouping import Repeated


@dataclass(frozen=True)
class GroupedDescriptions:
    """Batches of as many captions, but of fewer clips: up to `size` captions of each."""

    examples: Descriptions
    size: int

    def __len__(self) -> int:
        return len(self.examples)

    def batch(self, indices: Indices) -> Pairs:
        # Clips are picked through their rows, so each comes up as often as it has captions.
        generator, references = np.random.default_rng(indices), self.examples.references
        clips, texts, owners = [], list[str](), list[int]()
        for place, index in enumerate(indices):
            if room := min(self.size, len(indices) - len(texts)):
                clips.append(clip := self.examples.rows[index][0])
                drawn = generator.permutation(len(references[clip]))[:room]
                texts += [references[clip][number] for number in drawn]
                owners += [place] * len(drawn)
        source = Repeated.of(self.examples.sources.batch(clips), np.array(owners))
        return Pairs(source, self.examples.targets(texts))  # type: ignore[arg-type]
