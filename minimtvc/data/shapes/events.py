"""What can happen in the shapes world, and the words for it."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

COLOURS = ("red", "green", "blue", "yellow")
SHAPES = ("square", "cross", "triangle")
DIRECTIONS = ("left", "right", "up", "down")
MOVING_VERBS = ("moves", "slides")

# The ways to tell two or three events. A number stands for the event at that place in time.
# The last of each starts from the end, so attention cannot simply drift from left to right.
TELLINGS = {
    2: ("0 then 1", "first 0 and then 1", "before 1 0"),
    3: ("0 then 1 then 2", "first 0 next 1 and finally 2", "before 2 0 then 1"),
}


class Thing(NamedTuple):
    colour: str
    shape: str


class Event(NamedTuple):
    """`mover` crosses the picture in a direction, or goes to meet another thing."""

    mover: Thing
    goal: str | Thing

    def phrase(self, verb: str = "moves") -> str:
        subject = f"a {self.mover.colour} {self.mover.shape}"
        if isinstance(self.goal, Thing):
            return f"{subject} meets a {self.goal.colour} {self.goal.shape}"
        return f"{subject} {verb} {self.goal}"


Story: TypeAlias = tuple[Event, ...]


def random_story(generator: np.random.Generator) -> Story:
    """Two or three events, in which no thing appears twice."""
    things = [Thing(*pair) for pair in itertools.product(COLOURS, SHAPES)]
    cast = (things[index] for index in generator.permutation(len(things)))
    return tuple(
        Event(next(cast), next(cast) if generator.random() < 0.2 else DIRECTIONS[direction])
        for direction in generator.integers(4, size=3 if generator.random() < 0.25 else 2)
    )


def tell(story: Story, telling: str, verb: str) -> list[tuple[str, int | None]]:
    """A caption's words, each with the event that it describes, or None for a joining word."""
    words: list[tuple[str, int | None]] = []
    for piece in telling.split():
        if piece.isdigit():
            words += [(word, int(piece)) for word in story[int(piece)].phrase(verb).split()]
        else:
            words.append((piece, None))
    return words


def true_captions(story: Story) -> dict[str, Sequence[int | None]]:
    """Every caption of a story, with the event of each of its words."""
    captions: dict[str, Sequence[int | None]] = {}
    for telling, verb in itertools.product(TELLINGS[len(story)], MOVING_VERBS):
        words, events = zip(*tell(story, telling, verb), strict=True)
        captions[" ".join(words)] = events
    return captions


def follows(story: Story, hypothesis: str) -> bool:
    """Is it one of the story's events, perhaps with colours or shapes left out?"""

    def wordings(thing: Thing) -> list[str]:
        nouns = (thing.shape, "shape")
        return [f"a {colour}{noun}" for colour in (f"{thing.colour} ", "") for noun in nouns]

    def phrases(event: Event) -> list[str]:
        if isinstance(event.goal, Thing):
            ends = [f"meets {other}" for other in wordings(event.goal)]
        else:
            ends = [f"{verb} {event.goal}" for verb in MOVING_VERBS]
        return [f"{subject} {end}" for subject in wordings(event.mover) for end in ends]

    return any(hypothesis in phrases(event) for event in story)


def entailments(story: Story) -> list[str]:
    """Sentences that follow from any caption: one event, with a colour or a shape left out."""
    vaguer = [event._replace(mover=event.mover._replace(shape="shape")) for event in story]
    colourless = [event.phrase().replace(f" {event.mover.colour}", "", 1) for event in story]
    return list(dict.fromkeys([*(event.phrase() for event in vaguer), *colourless]))
