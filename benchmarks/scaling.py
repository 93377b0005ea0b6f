"""How a paper-size captioning step grows with frames, batch and vocabulary, on random batches.

python benchmarks/scaling.py [--device gpu]
"""

import argparse
from statistics import median

import numpy as np
from measuring import CHECKED, measure
from workloads import Workload

from minimtvc.layers.packing import Pairs, Sequences
from minimtvc.models import Architecture

WORDS = 8
# (frames, batch, vocabulary): a starting point, and then each of the three raised alone.
SHAPES = [(25, 16, 5_000), (50, 16, 5_000), (25, 32, 5_000), (25, 16, 20_000)]


def random_workload(frames: int, batch: int, vocabulary: int) -> Workload:
    generator, architecture = np.random.default_rng(0), Architecture(vocabulary_size=vocabulary)
    clips = generator.random((batch, frames, architecture.feature_size), np.float32)
    captions = generator.integers(vocabulary, size=(batch, WORDS))
    pairs = Pairs(Sequences.of(clips), Sequences.of(captions))
    return Workload("captioning", architecture, [pairs] * (CHECKED + 3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "gpu"), default="cpu")
    device = parser.parse_args().device
    print(f"| Frames | Batch | Vocabulary | ms | Peak MB |\n{'|---' * 5}|")
    for shape in SHAPES:
        _, seconds, peak_bytes = measure("minimtvc", random_workload(*shape), device)
        cells = (*shape, 1e3 * median(seconds), peak_bytes / 1e6)
        print("|", " | ".join(f"{cell:,.0f}" for cell in cells), "|", flush=True)


if __name__ == "__main__":
    main()
