"""Where the decoder looks while it says each word, under the frames that it looks at."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from minimtvc.backend import Array
from minimtvc.data import Dataset, Descriptions, Vocabulary
from minimtvc.data.shapes import World, film_strip
from minimtvc.models.seq2seq import Seq2Seq


def attention_weights(
    graph: Seq2Seq, vocabulary: Vocabulary, world: World, clip: str, caption: str
) -> Array:
    """(words, frames), without the row of the end token."""
    said = Dataset("one caption", {"test": {clip: [caption]}}, world.captioning.features)
    pair = Descriptions(said, "test", vocabulary).batch([0])
    return graph.attention_weights(pair)[: len(caption.split()), 0]


def attention_picture(
    graph: Seq2Seq, vocabulary: Vocabulary, world: World, captions: dict[str, str]
) -> Figure:
    """A panel a clip. If the caption is true, a box marks the frames of each phrase's event."""
    longest = max(len(caption.split()) for caption in captions.values())
    figure = Figure(figsize=(4.2 * len(captions) + 0.8, 1.7 + 0.2 * longest), layout="constrained")
    axes = figure.subplots(
        2, len(captions), sharex="col", squeeze=False, height_ratios=[2, longest]
    )
    for (clip, caption), (film, grid) in zip(captions.items(), axes.T, strict=True):
        frames = world.captioning.require_features().frames(clip)
        film.imshow(
            film_strip(frames), extent=(-0.5, len(frames) - 0.5, 1, 0), interpolation="none"
        )
        film.set_title(f"clip {clip}", fontsize=10)
        film.set_axis_off()

        weights = attention_weights(graph, vocabulary, world, clip, caption)
        image = grid.imshow(weights, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        grid.set_yticks(range(len(weights)), caption.split())
        grid.set_xticks(range(len(frames)))
        grid.set_xlabel("frame")
        if world.is_true(clip, caption):
            for box in _boxes(world.alignment(clip, caption)):
                grid.add_patch(box)
    figure.colorbar(image, ax=axes[1], label="attention weight")
    figure.suptitle("Learned attention (blue) and the frames of the event being told (orange)")
    return figure


def _boxes(alignment: Array) -> list[Rectangle]:
    boxes = []
    for frames in np.unique(alignment[alignment.any(axis=1)], axis=0):
        rows, columns = np.flatnonzero((alignment == frames).all(axis=1)), np.flatnonzero(frames)
        corner = (columns[0] - 0.5, rows[0] - 0.5)
        boxes.append(Rectangle(corner, len(columns), len(rows), fill=False, color="#e8710a", lw=2))
    return boxes
