"""Training a run, using it, and scoring what it says."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import minimtvc
from minimtvc.cli.options import (
    AsJson,
    Beam,
    Columns,
    Device,
    Folder,
    PartOptions,
    Predictions,
    References,
    Runs,
    SamplingSeed,
    Settings,
    Temperature,
    Tokenizer,
    Weights,
    exit_if_any,
    overrides_of,
    parts_of,
    print_scores,
    runs_of,
)
from minimtvc.errors import InputError


def train(
    config: Annotated[str, Argument(metavar="PRESET|FILE.toml", help="Such as small-attention.")],
    out: Annotated[Path, Option(metavar="RUN", help="The run folder to write.")],
    captioning: Folder = None,
    prediction: Folder = None,
    entailment: Folder = None,
    sentences: Folder = None,
    start_from: Annotated[
        str | None, Option(metavar="RUN", help="Begin with this run's weights, such as pretrained.")
    ] = None,
    steps: Annotated[int | None, Option(help="Updates of the primary task, in all.")] = None,
    seed: Annotated[int | None, Option(help="Seeds weights, order and dropout.")] = None,
    settings: Settings = None,
    resume: Annotated[bool, Option("--resume", help="Go on from RUN/last.npz.")] = False,
    parts: PartOptions = None,
    device: Device = "auto",
) -> None:
    """Train a model.

    Example: minimtvc train small-attention --captioning data/msvd --out runs/first
    """
    try:
        run = minimtvc.train(
            config,
            out,
            captioning=captioning,
            prediction=prediction,
            entailment=entailment,
            sentences=sentences,
            start_from=start_from,
            steps=steps,
            seed=seed,
            overrides=overrides_of(settings),
            resume=resume,
            device=device,
            **parts_of(parts),
        )
    except KeyboardInterrupt as interrupt:
        print(
            str(interrupt) or "Stopped. Add --resume to go on from the last save.", file=sys.stderr
        )
        raise
    criteria = ", ".join(run.config.training.select_by)
    print(f"{run.checkpoint} is from step {run.step}, the best on validation by {criteria}.")


def caption(
    runs: Runs,
    features: Annotated[
        Path | None, Option(help="An HDF5 or .npy file, a dataset folder, or a folder of .npy.")
    ] = None,
    video: Annotated[Path | None, Option(help="A video file, or a folder of them.")] = None,
    attention: Annotated[
        Path | None, Option(metavar="FILE.png", help="With --video: draw where each word looked.")
    ] = None,
    weights: Weights = None,
    split: Annotated[
        str | None, Option(help="Only the clips of this split of a dataset folder.")
    ] = None,
    beam: Beam = None,
    temperature: Temperature = None,
    seed: SamplingSeed = 0,
    parts: PartOptions = None,
    device: Device = "auto",
) -> None:
    """Caption clips. Prints: id TAB caption.

    Example: minimtvc caption pretrained --video holiday.mp4 --attention holiday.png
    """
    from minimtvc.data import Dataset

    decoding: dict[str, Any] = {"beam": beam, "temperature": temperature, "seed": seed}
    members, failed = runs_of(runs, parts), {}
    if video is not None and not (features or split):
        found = minimtvc.caption_videos(
            members, video, attention=attention, weights=weights, device=device, **decoding
        )
        captions, failed = dict(found), found.failed
    elif features is not None and not (video or attention or weights):
        folder = features if features.is_dir() else features.parent
        clips = None if split is None else Dataset.open(folder).table(split)
        captions = minimtvc.caption(members, features, clips=clips, device=device, **decoding)
    else:
        raise InputError(
            "Give either --features, perhaps with --split, or --video, perhaps with --attention."
        )
    for clip, sentence in captions.items():
        print(f"{clip}\t{sentence}")
    exit_if_any(failed)


def entail(
    runs: Runs,
    premise: Annotated[str | None, Option(metavar="TEXT", help="One premise.")] = None,
    premises: Annotated[
        Path | None, Option(metavar="FILE", help="A premise a line, or a table of them.")
    ] = None,
    columns: Columns = None,
    beam: Beam = None,
    temperature: Temperature = None,
    seed: SamplingSeed = 0,
    parts: PartOptions = None,
    device: Device = "auto",
) -> None:
    """Say what follows from a premise. Prints: premise TAB hypothesis.

    Example: minimtvc entail runs/m2m --premise "A man in a red shirt rides a bike."
    """
    from minimtvc.data.captions import read_list
    from minimtvc.data.columns import Named

    if (premise is None) == (premises is None):
        raise InputError("Give either --premise TEXT or --premises FILE.")
    named = Named(columns or ())
    texts = read_list(premises, (), named) if premises else [" ".join(str(premise).split())]
    named.require_all_used()
    found = minimtvc.entail(
        runs_of(runs, parts), texts, beam=beam, temperature=temperature, seed=seed, device=device
    )
    for text in texts:
        print(f"{text}\t{found[text]}")


def evaluate(
    runs: Runs,
    data: Annotated[Path, Option(metavar="DIR", help="A captioning or entailment folder.")],
    split: Annotated[str, Option(help="train, val or test.")] = "test",
    task: Annotated[str | None, Option(help="captioning or entailment, if in doubt.")] = None,
    beam: Beam = None,
    tokenizer: Tokenizer = "plain",
    as_json: AsJson = False,
    allow_trained: Annotated[
        bool, Option("--allow-trained", help="Also score clips that the run was trained on.")
    ] = False,
    parts: PartOptions = None,
    device: Device = "auto",
) -> None:
    """Decode a split of a dataset, and score it.

    Example: minimtvc evaluate runs/first --data data/msvd
    """
    scores = minimtvc.evaluate(
        runs_of(runs, parts),
        data,
        split=split,
        task=task,
        beam=beam,
        tokenizer=tokenizer,
        allow_trained=allow_trained,
        device=device,
    )
    print_scores(scores, as_json)


def score(
    predictions: Predictions,
    references: References,
    tokenizer: Tokenizer = "plain",
    as_json: AsJson = False,
    columns: Columns = None,
) -> None:
    """Score any system's sentences: BLEU-4, METEOR, ROUGE-L and CIDEr-D, times 100.

    Example: minimtvc score captions.tsv data/msvd/test.tsv
    """
    print_scores(
        minimtvc.score(predictions, references, tokenizer=tokenizer, columns=columns or ()), as_json
    )
