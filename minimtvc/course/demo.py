"""The demo: train all three tasks on the shapes world, and show what the model has learned."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import numpy as np

from minimtvc.course.attention_picture import attention_picture
from minimtvc.data.shapes import World, shapes_world
from minimtvc.data.tables import FilePath
from minimtvc.errors import InputError
from minimtvc.evaluation import score
from minimtvc.runs.config import load_config
from minimtvc.runs.inference import caption, entail
from minimtvc.runs.parts import PartKeywords, given_parts
from minimtvc.runs.run import Run
from minimtvc.runs.speed import Choice
from minimtvc.runs.train import train

# METEOR would add ten seconds of Java starting up.
QUICK_METRICS = ("BLEU-4", "ROUGE-L", "CIDEr-D")
# With the preset's share of entailment, the model mixes up which shape did what.
PREMISES, ENTAILMENT_BLOCK = 8000, 18


@dataclass(frozen=True, repr=False)
class Demo:
    """What the trained model makes of the test split, whose stories it has never seen."""

    run: Run
    world: World
    captions: dict[str, str]
    entailments: dict[str, str]
    scores: dict[str, float]
    picture: Path

    def __repr__(self) -> str:
        true = [clip for clip, text in self.captions.items() if self.world.is_true(clip, text)]
        lines = ["Captions of unseen clips"]
        for clip, text in itertools.islice(self.captions.items(), 5):
            lines.append(f"  {clip}  {'true ' if clip in true else 'false'}  {text}")
            if clip not in true:
                lines.append(f"{'truth:':>17}  {self.world.captioning.table('test')[clip][0]}")
        lines += ["", "Entailments of unseen premises"]
        sound = [pair for pair in self.entailments.items() if self.world.follows(*pair)]
        for premise, hypothesis in itertools.islice(self.entailments.items(), 3):
            verdict = "true " if (premise, hypothesis) in sound else "false"
            lines += [f"  {premise}", f"    {verdict}  => {hypothesis}"]
        lines += ["", f"Scores on {len(self.captions)} unseen clips"]
        lines += [f"  {name:<8} {value:6.1f}" for name, value in self.scores.items()]
        lines.append(f"  {len(true)} captions are true in every word and in the order of events.")
        lines.append(f"  {len(sound)} of {len(self.entailments)} entailments are true.")
        return "\n".join([*lines, "", f"Attention: {self.picture}", f"Run: {self.run}"])


def demo(
    out: FilePath | None = None,
    *,
    steps: int | None = None,
    device: str = "auto",
    progress: bool = True,
    **parts: Unpack[PartKeywords],
) -> Demo:
    """Train into `out`, or else into a new folder under runs/. The datasets go in its data/."""
    folder = _unused_folder() if out is None else Path(out)
    if any((folder / name).exists() for name in ("data", "config.toml", "attention.png")):
        raise InputError(f"{folder} already holds a run or its data. Choose another --out.")
    # Refused now, before anything is written:
    length = {} if steps is None else {"training.steps": steps}
    config = load_config("shapes", {"mixing.entailment": ENTAILMENT_BLOCK} | length)
    device = "cpu" if Choice(config, given_parts(parts), device).xp is np else "gpu"

    world = shapes_world(train_premises=PREMISES)
    data = world.save(folder / "data")
    config = load_config(config, {f"data.{task}": path for task, path in data.items()})
    run = train(config, folder, device=device, progress=progress, **parts)

    references = world.captioning.table("test")
    captions = caption(run, data["captioning"], clips=references, device=device)
    entailments = entail(run, world.entailment.table("test"), device=device)
    graph = run.model("captioning", device=device).tasks["captioning"]
    figure = attention_picture(
        graph, run.vocabulary, world, dict(itertools.islice(captions.items(), 3))
    )
    figure.savefig(folder / "attention.png", dpi=110)
    scores = score(captions, references, metrics=QUICK_METRICS)
    return Demo(run, world, captions, entailments, scores, folder / "attention.png")


def _unused_folder() -> Path:
    names = itertools.chain(["demo"], (f"demo-{number}" for number in itertools.count(2)))
    return next(folder for name in names if not (folder := Path("runs", name)).exists())
