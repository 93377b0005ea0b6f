"""The files in what a user gives: single files, folders, zips and tars."""

import gzip
import io
import lzma
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from minimtvc.data.clip_ids import is_hidden, visible_files
from minimtvc.data.tables import FilePath, text_of
from minimtvc.errors import InputError

TARS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
DAMAGE = (
    zipfile.BadZipFile,
    tarfile.TarError,
    EOFError,
    zlib.error,
    gzip.BadGzipFile,
    lzma.LZMAError,
)


@dataclass(frozen=True)
class SourceFile:
    label: str  # for messages
    opener: Callable[[], Any]
    source: Path  # the argument that it came from
    path: Path | None = None  # None inside an archive

    @property
    def name(self) -> str:
        return PurePosixPath(self.label.replace("\\", "/")).name

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix.lower()

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            with self.opener() as stream:
                yield stream
        except DAMAGE as error:
            raise InputError(f"{self.label} is damaged ({error}). Download it again.") from None

    def lines(self) -> Iterator[str]:
        """Read as it goes, since SNLI's training file is half a gigabyte."""
        with self.open() as stream:
            try:
                unzipped = gzip.open(stream) if self.suffix == ".gz" else stream  # noqa: SIM115
                for line in io.TextIOWrapper(unzipped, encoding="utf-8-sig"):
                    if "\0" in line:
                        raise InputError(f"{self.label} has zero bytes. Save it as UTF-8 text.")
                    yield line
            except UnicodeDecodeError:
                raise InputError(f"{self.label} is not UTF-8 text. Save it as UTF-8.") from None

    def text(self) -> str:
        with self.open() as stream:
            return text_of(stream, self.label)


@contextmanager
def source_files(sources: Iterable[FilePath], scratch: Path) -> Iterator[list[SourceFile]]:
    """scratch: a folder with room for the compressed tars, unpacked."""
    with ExitStack() as archives:
        found = (
            file for source in map(Path, sources) for file in _inside(source, archives, scratch)
        )
        yield list({file.label: file for file in found}.values())


def _inside(source: Path, archives: ExitStack, scratch: Path) -> Iterator[SourceFile]:
    if not source.exists():
        raise InputError(f"{source} does not exist.")
    if source.suffix.lower() == ".rar":
        raise InputError(f"{source} is a RAR archive. Unpack it, and give the folder.")
    for path in visible_files(source) if source.is_dir() else [source]:
        if not path.name.lower().endswith((".zip", *TARS)):
            yield SourceFile(str(path), partial(path.open, "rb"), source, path)
            continue
        try:
            members = _members(path, archives, scratch)
        except DAMAGE:
            raise InputError(f"{path} is not a whole archive. Download it again.") from None
        for name, opener in members.items():
            if not is_hidden(name):
                yield SourceFile(f"{path}/{name}", opener, source)


def _members(path: Path, archives: ExitStack, scratch: Path) -> dict[str, Callable[[], Any]]:
    """Plain files only: a link in an archive is never followed."""
    if path.suffix.lower() == ".zip":
        zipped = archives.enter_context(zipfile.ZipFile(path))
        return {m.filename: partial(zipped.open, m) for m in zipped.infolist() if not m.is_dir()}
    tar = archives.enter_context(tarfile.open(path))  # noqa: SIM115 (the stack closes it)
    if not isinstance(tar.fileobj, io.BufferedReader):
        # Each step back in a compressed stream would decompress it again from the start.
        plain = archives.enter_context(tempfile.TemporaryFile(dir=scratch))  # noqa: SIM115
        tar.fileobj.seek(0)
        plain.writelines(iter(partial(tar.fileobj.read, 2**20), b""))
        plain.seek(0)
        tar = archives.enter_context(tarfile.open(fileobj=plain))  # noqa: SIM115
    return {m.name: partial(tar.extractfile, m) for m in tar.getmembers() if m.isfile()}
