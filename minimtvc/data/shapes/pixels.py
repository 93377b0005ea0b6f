"""Filming a story. A frame's features are simply its pixels."""

import numpy as np

from minimtvc.backend import Array, Indices
from minimtvc.data.shapes.events import Event, Story, Thing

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
