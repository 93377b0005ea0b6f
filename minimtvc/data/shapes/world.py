"""The shapes world as three datasets, with the truth about every clip. Features are pixels."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from minimtvc.backend import Array, Indices
from minimtvc.data.dataset import Dataset
from minimtvc.data.features import Features
from minimtvc.data.shapes.events import (
    Event,
    Story,
    Thing,
    entailments,
    follows,
    random_story,
    true_captions,
)
from minimtvc.data.tables import FilePath, Table
from minimtvc.errors import InputError


@dataclass(frozen=True, repr=False)
class World:
    captioning: Dataset
    prediction: Dataset
    entailment: Dataset
    stories: dict[str, Story]  # by clip
    frame_events: dict[str, Indices]  # by clip: the event that each frame shows, -1 for none
    premise_stories: dict[str, Story]

    def is_true(self, clip: str, caption: str) -> bool:
        """Does the caption tell every event of the clip rightly, and in the right order?"""
        return caption.replace("slides", "moves") in true_captions(self.stories[clip])

    def follows(self, premise: str, hypothesis: str) -> bool:
        return follows(self.premise_stories[premise], hypothesis)

    def alignment(self, clip: str, caption: str) -> Array:
        """(words, frames): True where the frame shows the event that the word describes."""
        if not self.is_true(clip, caption):
            raise InputError(f"{caption!r} is not a true caption of {clip}.")
        word_events = true_captions(self.stories[clip])[caption.replace("slides", "moves")]
        return np.array([self.frame_events[clip] == event for event in word_events])

    def save(self, folder: FilePath) -> dict[str, Path]:
        """Write a dataset folder for each task. Returns them, by task."""
        folders = {task: Path(folder, task) for task in ("captioning", "prediction", "entailment")}
        for task, path in folders.items():
            getattr(self, task).save(path)
        return folders


def shapes_world(
    *,
    train_clips: int = 3000,
    held_out: int = 100,
    unlabelled_clips: int = 1000,
    train_premises: int = 2000,
    seed: int = 0,
) -> World:
    """Generate a world. `held_out` sizes each validation and test split. No story is used twice."""
    generator = np.random.default_rng(seed)
    used: set[Story] = set()
    stories: dict[str, Story] = {}
    frame_events: dict[str, Indices] = {}
    premise_stories: dict[str, Story] = {}

    def new_story() -> Story:
        while (story := random_story(generator)) in used:
            pass
        used.add(story)
        return story

    def new_clips(prefix: str, count: int) -> dict[str, Array]:
        clips = {}
        for clip in (f"{prefix}{number:04}" for number in range(count)):
            stories[clip] = new_story()
            clips[clip], frame_events[clip] = film(stories[clip], generator)
        return clips

    def new_premises(count: int) -> Table:
        told = [new_story() for _ in range(count)]
        premises = {str(generator.choice(list(true_captions(story)))): story for story in told}
        premise_stories.update(premises)
        return {premise: entailments(story) for premise, story in premises.items()}

    # The held-out parts come first, so that they do not depend on the training sizes.
    clips = {split: new_clips(split, held_out) for split in ("test", "val")}
    premises = {split: new_premises(held_out) for split in ("test", "val")}
    clips["train"] = new_clips("train", train_clips)
    premises["train"] = new_premises(train_premises)
    unlabelled = new_clips("unlabelled", unlabelled_clips)

    captions = {
        split: {clip: list(true_captions(stories[clip])) for clip in clips[split]}
        for split in clips
    }
    captioned = clips["train"] | clips["val"] | clips["test"]
    return World(
        Dataset("the shapes world's captioned clips", captions, _features(captioned)),
        Dataset("the shapes world's unlabelled clips", {}, _features(unlabelled)),
        Dataset("the shapes world's entailments", premises),
        stories,
        frame_events,
        premise_stories,
    )


def _features(clips: dict[str, Array]) -> Features:
    return Features(clips, "the shapes world", backbone="pixels")


SIDE = 16
SPRITE_SIDE = 5
FAR = SIDE - SPRITE_SIDE  # the last place where a sprite still fits
LANES = (0, 5, 11)
NO_EVENT = -1

_RGB = {"red": (1, 0, 0), "green": (0, 1, 0), "blue": (0, 0, 1), "yellow": (1, 1, 0)}
_DRAWINGS = {
    "square": "##### ##### ##### ##### #####",
    "cross": "..#.. ..#.. ##### ..#.. ..#..",
    "triangle": "#.... ##... ###.. ####. #####",
}
_SPRITES = {
    shape: np.array([[pixel == "#" for pixel in row] for row in drawing.split()])
    for shape, drawing in _DRAWINGS.items()
}


def film(story: Story, generator: np.random.Generator) -> tuple[Array, Indices]:
    """Returns the frames: (S, 768), and the event that each shows: (S,), or NO_EVENT."""
    frames, shown = [], []
    for index, event in enumerate(story):
        # Pauses and speeds vary, so an event's frames cannot be found by counting.
        pause = int(generator.integers(2))
        action = _film_event(event, int(generator.integers(3, 5)), generator)
        frames += [np.zeros((pause, SIDE, SIDE, 3), np.float32), action]
        shown += [NO_EVENT] * pause + [index] * len(action)
    return np.concatenate(frames).reshape(len(shown), -1), np.array(shown)


def film_strip(frames: Array) -> Array:
    """Frames, real or predicted: (S, 768), side by side in one RGB picture."""
    pictures = np.clip(frames, 0, 1).reshape(-1, SIDE, SIDE, 3)
    return np.hstack(list(np.pad(pictures, ((0, 0), (1, 1), (1, 1), (0, 0)), constant_values=1)))


def _film_event(event: Event, duration: int, generator: np.random.Generator) -> Array:
    pictures = np.zeros((duration, SIDE, SIDE, 3), np.float32)
    lane = LANES[generator.integers(len(LANES))]
    is_meeting = isinstance(event.goal, Thing)
    path = np.linspace(0, FAR - SPRITE_SIDE if is_meeting else FAR, duration).round().astype(int)
    if event.goal in ("left", "up"):
        path = path[::-1]
    for picture, along in zip(pictures, path, strict=True):
        top, left = (along, lane) if event.goal in ("up", "down") else (lane, along)
        _draw(picture, event.mover, top, left)
        if isinstance(event.goal, Thing):
            _draw(picture, event.goal, lane, FAR)
    return pictures


def _draw(picture: Array, thing: Thing, top: int, left: int) -> None:
    patch = picture[top : top + SPRITE_SIDE, left : left + SPRITE_SIDE]
    patch[_SPRITES[thing.shape]] = _RGB[thing.colour]
