"""Fetching the two corpora that have a public address."""

from pathlib import Path

from minimtvc.errors import InputError

_TEXAS = "https://www.cs.utexas.edu/users/ml/clamp/videoDescription"
# By corpus: each address, and its checksum where one is known.
DOWNLOADS: dict[str, dict[str, str | None]] = {
    "msvd": {
        f"{_TEXAS}/AllVideoDescriptions.txt": None,
        f"{_TEXAS}/YouTubeClips.tar": "md5:9bdb20fcf14d59524a6febca9f6a8d89",
    },
    "snli": {
        "https://nlp.stanford.edu/projects/snli/snli_1.0.zip": (
            "sha256:afb3d70a5af5d8de0d9d81e2637e0fb8c22d1235c2749d83125ca43dab0dbd3e"
        )
    },
}


def fetch(corpus: str, folder: Path) -> list[Path]:
    """Download what is not in `folder` yet. Returns the files."""
    import pooch

    if corpus not in DOWNLOADS:
        raise InputError(f"--download works for {' and '.join(DOWNLOADS)}. Give {corpus}'s files.")
    pooch.get_logger().setLevel("WARNING")
    files = []
    for address, checksum in DOWNLOADS[corpus].items():
        file = folder / address.rpartition("/")[2]
        try:
            pooch.retrieve(address, checksum, file.name, folder, progressbar=True)
        except (OSError, ValueError) as error:
            why = "its checksum is wrong" if "hash" in str(error) else type(error).__name__
            raise InputError(
                f"Could not download {address} ({why}). Get it another way, save it as {file}, "
                "and run this again."
            ) from None
        files.append(file)
    return files
