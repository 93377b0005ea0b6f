"""`prepare`: from downloaded files to a dataset folder."""

from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from minimtvc.corpora import starter
from minimtvc.corpora.corpus import Corpus, logger
from minimtvc.corpora.custom import read_custom
from minimtvc.corpora.downloads import DOWNLOADS, fetch
from minimtvc.corpora.files import SourceFile, source_files
from minimtvc.corpora.media import Media
from minimtvc.corpora.msvd import read_msvd
from minimtvc.corpora.published import read_msrvtt, read_mvad, read_ucf101
from minimtvc.corpora.snli import read_snli
from minimtvc.data import Dataset
from minimtvc.data.captions import read_list
from minimtvc.data.columns import ColumnOptions, Named
from minimtvc.data.dataset import CLIP_LIST
from minimtvc.data.tables import FilePath
from minimtvc.errors import InputError, a_few, command_line
from minimtvc.files import building, require_unused

CORPORA = ("starter", "msvd", "msrvtt", "mvad", "ucf101", "snli", "custom")


@dataclass(frozen=True, repr=False)
class Prepared:
    folder: Path
    counts: dict[str, int]  # by split
    official: dict[str, int]
    unit: str
    videos: list[Path]  # where the videos are, if features are still to be extracted
    needs_features: bool

    def __repr__(self) -> str:
        lines = [f"{'':<6}{self.unit:>9}" + (f"{'official':>10}" if self.official else "")]
        for split, count in self.counts.items():
            official = f"{self.official[split]:>10,}" if self.official else ""
            lines.append(f"{split:<6}{count:>9,}{official}")
        lines.append(f"Wrote {self.folder}.")
        if self.needs_features:
            places = [str(path.resolve()) for path in self.videos] or ["FOLDER_OF_VIDEOS"]
            options = ["--only", self.folder / CLIP_LIST, "--out", self.folder / "features.h5"]
            lines.append(f"Next: minimtvc extract {command_line(*places, *options)}")
        return "\n".join(lines)


def prepare(
    corpus: str,
    sources: FilePath | Iterable[FilePath],
    out: FilePath,
    *,
    download: bool = False,
    limit: int | None = None,
    seed: int = 0,
    multi_reference: bool = False,
    course_split: bool = False,
    backbone: str | None = None,
    fps: float | None = None,
    feature_ids: FilePath | None = None,
    columns: ColumnOptions = (),
    draw_missing: bool = False,
) -> Prepared:
    """sources: files, folders, zips and tars with captions, and perhaps videos or features."""
    out, listed = Path(out), [sources] if isinstance(sources, str | PathLike) else list(sources)
    _check_request(corpus, out, limit, multi_reference, course_split)
    named = Named(columns)
    if (named.pairs or draw_missing) and corpus != "custom":
        raise InputError("--column and --draw-missing are for prepare custom.")
    if download:
        listed += fetch(corpus, out.parent / "downloads")
    if not listed:
        remedy = ", or add --download" * (corpus in DOWNLOADS)
        raise InputError(f"Give {corpus}'s files, folders or archives{remedy}.")

    out.parent.mkdir(parents=True, exist_ok=True)
    with source_files(listed, scratch=out.parent) as found:
        files = [
            f
            for f in found
            if not (feature_ids and f.path and f.path.resolve() == Path(feature_ids).resolve())
        ]
        media = Media(
            [] if corpus == "snli" else files, read_list(feature_ids) if feature_ids else None
        )
        if corpus == "starter":
            media = Media([])
            media.add(starter.starter_features())
        text = {
            "starter": lambda: _starter_text(files, media.ids),
            "msvd": lambda: read_msvd(files, media.ids, seed, course_split),
            "msrvtt": lambda: read_msrvtt(files),
            "mvad": lambda: read_mvad(files),
            "ucf101": lambda: read_ucf101(files),
            "snli": lambda: read_snli(files, seed, multi_reference),
            "custom": lambda: read_custom(files, media.ids, seed, named, draw_missing),
        }[corpus]()
        named.require_all_used()
        if not any(text.splits.values()):
            raise InputError(f"The files of {corpus} hold no rows.")
        if media.ids:
            _keep_those_with_media(text, media)
        if limit:
            text.limit(limit, seed)
        matched = media.match(_keys(text), text.aliases)
        features = media.features(matched, backbone, fps) if media.readers else None
        if features:
            features.read_with("start", trim_padding=False).check(features.clips, limit=10**9)
        tables = {s: table for s, table in text.splits.items() if any(table.values())}
        needs_features = corpus != "snli" and features is None

        with building(out) as staged:
            Dataset(corpus, tables, features).save(staged)
            if needs_features:
                (staged / CLIP_LIST).write_text("\n".join([*_keys(text), ""]), encoding="utf-8")
                media.unpack_videos(matched, staged / "videos")

    if empty := [split for split, table in text.splits.items() if not table]:
        can_draw = corpus == "custom" and "train" not in empty
        remedy = " --draw-missing would hold some training clips out for that." * can_draw
        logger.warning("There is nothing for %s.%s", " or ".join(empty), remedy)
    used = [media.videos[key] for key in matched.values()] if needs_features else []
    places = dict.fromkeys(video.source if video.path else out / "videos" for video in used)
    return Prepared(out, text.counts(), text.official, text.unit, list(places), needs_features)


def _check_request(
    corpus: str, out: Path, limit: int | None, multi_reference: bool, course_split: bool
) -> None:
    if corpus not in CORPORA:
        raise InputError(f"Unknown corpus {corpus!r}. Choose {', '.join(CORPORA)}.")
    if (multi_reference and corpus != "snli") or (course_split and corpus != "msvd"):
        raise InputError("--multi-reference is for snli, and --course-split for msvd.")
    if limit is not None and limit < 3:
        raise InputError("--limit must be at least 3: one for each split.")
    require_unused(out)


def _starter_text(files: list[SourceFile], clips: list[str]) -> Corpus:
    text = read_msvd(files, clips, seed=0, course_split=False)
    text.keep(clips)
    if (found := len(_keys(text))) < len(clips):
        names = ", ".join(address.rpartition("/")[2] for address in DOWNLOADS["starter"])
        raise InputError(
            f"These files have the captions of {found} of the {len(clips)} starter clips. Give all "
            f"of {names}, or add --download."
        )
    logger.warning(starter.CREDIT)
    return text


def _keys(text: Corpus) -> list[str]:
    return list(dict.fromkeys(key for table in text.splits.values() for key in table))


def _keep_those_with_media(text: Corpus, media: Media) -> None:
    kind, clips = "features" if media.readers else "video", _keys(text)
    matched = media.match(clips, text.aliases)
    if not matched:
        raise InputError(
            f"No clip has its {kind}: the clips are named like {clips[0]!r}, and the files "
            f"like {next(iter(media.readers or media.videos))!r}."
            + " One matrix for all clips needs --feature-ids FILE."
            * (len(media.readers) == 1)
        )
    if lacking := [clip for clip in clips if clip not in matched]:
        logger.warning("Left out, having no %s: %s.", kind, a_few(lacking))
    text.keep(matched)
