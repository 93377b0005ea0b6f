"""The shapes world: generated videos of coloured shapes, with captions and entailments.

A clip shows two or three events, one after another. The mean of its frames tells neither their
order nor left from right, and every phrase of a caption belongs to known frames.
"""

from minimtvc.data.shapes.events import Event, Thing
from minimtvc.data.shapes.world import World, film_strip, shapes_world

__all__ = ["Event", "Thing", "World", "film_strip", "shapes_world"]
