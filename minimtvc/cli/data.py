"""From corpora and videos to dataset folders."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import minimtvc
from minimtvc.cli.options import Columns, Device, Weights, exit_if_any, resumable


def prepare(
    corpus: Annotated[str, Argument(help="starter, msvd, msrvtt, mvad, ucf101, snli or custom.")],
    out: Annotated[Path, Option(metavar="DIR", help="The dataset folder to write.")],
    sources: Annotated[
        list[Path] | None,
        Argument(help="Files, folders, zips or tars: captions, videos, features."),
    ] = None,
    features: Annotated[
        list[Path] | None, Option(help="Features to import: HDF5, .npz, .npy, or a folder of them.")
    ] = None,
    feature_ids: Annotated[
        Path | None, Option(metavar="FILE", help="If the features are one matrix: its rows' clips.")
    ] = None,
    download: Annotated[
        bool, Option("--download", help="Fetch starter, msvd or snli first.")
    ] = False,
    limit: Annotated[int | None, Option(help="Keep only this many clips or premises.")] = None,
    seed: Annotated[int, Option(help="For --limit, and any split that is drawn.")] = 0,
    multi_reference: Annotated[
        bool, Option("--multi-reference", help="Regroup snli by premise, as the paper does.")
    ] = False,
    course_split: Annotated[
        bool, Option("--course-split", help="Keep the split of msvd's *_label.json files.")
    ] = False,
    backbone: Annotated[str | None, Option(help="What made the imported features.")] = None,
    fps: Annotated[float | None, Option(min=0.001, help="Their frames a second.")] = None,
    columns: Columns = None,
    draw_missing: Annotated[
        bool, Option("--draw-missing", help="Hold out training clips for a split that you lack.")
    ] = False,
) -> None:
    """Turn a downloaded corpus, or your own videos and captions, into a dataset folder.

    Example: minimtvc prepare starter --download --out data/starter
    """
    with resumable():
        prepared = minimtvc.prepare(
            corpus,
            [*(sources or []), *(features or [])],
            out,
            download=download,
            limit=limit,
            seed=seed,
            multi_reference=multi_reference,
            course_split=course_split,
            backbone=backbone,
            fps=fps,
            feature_ids=feature_ids,
            columns=columns or (),
            draw_missing=draw_missing,
        )
    print(prepared)


def extract(
    videos: Annotated[list[Path], Argument(metavar="FILE_OR_DIR...", help="Videos.")],
    out: Annotated[Path, Option(metavar="FILE.h5", help="Added to, if it exists.")],
    backbone: Annotated[
        str, Option(help="clip, inception_v4, vgg16, googlenet (a stand-in), or a timm model.")
    ] = "inception_v4",
    weights: Weights = None,
    only: Annotated[Path | None, Option(metavar="FILE", help="A list of the clips wanted.")] = None,
    fps: Annotated[float | None, Option(help="Frames per second: 3, or 1 for clip.")] = None,
    max_frames: Annotated[int, Option(help="The most frames to take from a video.")] = 50,
    frame_sampling: Annotated[
        Literal["even", "start"], Option(help="Spread them over a longer video, or take its first.")
    ] = "even",
    columns: Columns = None,
    device: Device = "auto",
) -> None:
    """Turn videos into frame features. Run it again to go on where it stopped.

    Example: minimtvc extract my-videos --out data/mine/features.h5
    """
    with resumable():
        result = minimtvc.extract(
            videos,
            out,
            backbone=backbone,
            weights=weights,
            only=only,
            fps=fps,
            max_frames=max_frames,
            frame_sampling=frame_sampling,
            columns=columns or (),
            device=device,
        )
    print(f"{out} has {result.clips:,} clips.")
    exit_if_any(result.failed)
