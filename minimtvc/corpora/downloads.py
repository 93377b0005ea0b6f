"""Fetching the corpora that have a public address."""

from pathlib import Path

from minimtvc.errors import InputError

_TEXAS = "https://www.cs.utexas.edu/users/ml/clamp/videoDescription"
_MSVD_CAPTIONS = (
    "https://raw.githubusercontent.com/nasib-ullah/video-captioning-models-in-Pytorch/"
    "f820b55f311a4c15539534dccf10c31a21d763f7/MSVD/captions"
)
_SHA256 = {
    "sents_train_lc_nopunc.txt": "eae94f08e0794d9b175569ef7bc973ae2899d09ffe3afa2bf63bd61a0116b395",
    "sents_val_lc_nopunc.txt": "d23341ce336946aafeef76534a029db88294ee7c09ff4da09188ef8d5ab09089",
    "sents_test_lc_nopunc.txt": "fb760644526197e5bc7cc9888169b63558655794f381c8599ee04e1c6e63cee2",
    "youtube_mapping.txt": "32dce93ef98a629feb74057fa7317c7e000ba4f98b6c0839088210eb69900ac8",
}
# By corpus: each address, and its checksum where one is known.
DOWNLOADS: dict[str, dict[str, str | None]] = {
    "starter": {f"{_MSVD_CAPTIONS}/{name}": f"sha256:{sha}" for name, sha in _SHA256.items()},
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
        raise InputError(f"--download works for {', '.join(DOWNLOADS)}. Give {corpus}'s files.")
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
