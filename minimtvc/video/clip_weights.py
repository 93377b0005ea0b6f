"""Fetching CLIP's published weights, and keeping the sentences that its text tower has read."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from minimtvc.backend import Array
from minimtvc.data.tables import FilePath
from minimtvc.errors import InputError
from minimtvc.files import replacing
from minimtvc.seeds import digest
from minimtvc.video.clip import ImageTower, TextTower

REPOSITORY = "timm/vit_base_patch32_clip_224.openai"
WEIGHTS, TOKENIZER = "open_clip_model.safetensors", "tokenizer.json"
# Checksums of the published arrays, as `weights_digest` makes them.
IMAGE_DIGEST, TEXT_DIGEST = "21e64aeb4eed", "e6b93fa14434"
MOST_TOKENS, SENTENCES_AT_ONCE = 77, 64

notice = logging.getLogger(__name__).warning


def weights_digest(arrays: Iterable[Array]) -> str:
    """Of the values alone, so that a copy in another file format counts as the same weights."""
    each = (hashlib.sha256(np.ascontiguousarray(array).data).digest() for array in arrays)
    return hashlib.sha256(b"".join(sorted(each))).hexdigest()[:12]


def fetch(name: str) -> Path:
    """The file, from the hub's cache. Only a whole download ever gets there."""
    import huggingface_hub as hub

    if isinstance(cached := hub.try_to_load_from_cache(REPOSITORY, name), str):
        return Path(cached)
    if name == WEIGHTS:
        notice("Downloading CLIP's weights, 605 MB. This happens only once.")
    try:
        return Path(hub.hf_hub_download(REPOSITORY, name))
    except Exception as error:  # the hub, and the libraries beneath it, raise many kinds
        remedy = ", or give that file with --weights" * (name == WEIGHTS)
        raise InputError(
            f"Could not download {name} from the model {REPOSITORY} on Hugging Face "
            f"({type(error).__name__}). Connect to the network and run this again{remedy}."
        ) from None


def _read(file: Path, rename: Callable[[str], str | None]) -> dict[str, Array]:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(file, "numpy") as stored:
            names = {name: new for name in stored.keys() if (new := rename(name))}  # noqa: SIM118
            return {
                new: stored.get_tensor(name).astype(np.float32, copy=False)
                for name, new in names.items()
            }
    except (SafetensorError, TypeError) as error:
        raise InputError(f"{file} is not a whole {WEIGHTS} ({error}). {_again(file)}") from None


def _again(file: Path) -> str:
    return f"Delete {file.resolve()}, and download it again."


def _checked(arrays: dict[str, Array], expected: str, file: Path) -> dict[str, Array]:
    if weights_digest(arrays.values()) != expected:
        raise InputError(f"CLIP's weights are damaged: their checksum is wrong. {_again(file)}")
    return arrays


def image_tower(given: FilePath | None = None) -> tuple[ImageTower, str]:
    """The tower, and the digest of its weights. given: a file to read in place of the download."""
    file = fetch(WEIGHTS) if given is None else Path(given)
    arrays = _read(file, lambda name: name[7:] if name.startswith("visual.") else None)
    arrays.pop("proj", None)
    if given is None:
        return ImageTower(_checked(arrays, IMAGE_DIGEST, file)), IMAGE_DIGEST
    try:
        return ImageTower(arrays), weights_digest(arrays.values())
    except (KeyError, ValueError):
        raise InputError(
            f"--weights {file} does not hold CLIP's ViT-B/32, as {WEIGHTS} does."
        ) from None


def projection() -> Array:
    """(768, 512): from a frame's features to the joint space."""
    return _read(fetch(WEIGHTS), {"visual.proj": "proj"}.get)["proj"]


def cache_folder() -> Path:
    import pooch

    return Path(pooch.os_cache("minimtvc"), "sentences")


def sentence_vectors(sentences: Sequence[str]) -> Array:
    """(sentences, 512). That takes minutes for a corpus, so each is kept in the user's cache."""
    folder, known = cache_folder(), dict[str, Array]()
    keys = {sentence: digest(sentence) for sentence in sentences}
    for file in folder.glob("*.npz"):
        with np.load(file) as stored:
            known.update(zip(stored["keys"].tolist(), stored["vectors"], strict=True))
    if new := [sentence for sentence, key in keys.items() if key not in known]:
        notice("CLIP reads %s sentences. They are kept in %s.", f"{len(new):,}", folder)
        vectors, new_keys = _through_the_text_tower(new), [keys[sentence] for sentence in new]
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(folder / f"{digest(new_keys)}.npz") as stream:
            np.savez(stream, keys=new_keys, vectors=vectors)
        known.update(zip(new_keys, vectors, strict=True))
    return np.array([known[keys[sentence]] for sentence in sentences], np.float32)


def _through_the_text_tower(sentences: list[str]) -> Array:
    from tokenizers import Tokenizer

    file = fetch(WEIGHTS)
    arrays = _read(file, lambda name: None if name.startswith(("visual.", "logit")) else name)
    tower = TextTower(_checked(arrays, TEXT_DIGEST, file))
    tokenizer = Tokenizer.from_file(str(fetch(TOKENIZER)))
    tokenizer.enable_truncation(MOST_TOKENS)
    ids = [tokenizer.encode(sentence).ids for sentence in sentences]
    order = np.argsort([len(tokens) for tokens in ids], kind="stable")  # for little padding
    vectors = np.zeros((len(ids), tower.projection.value.shape[1]), np.float16)
    with tqdm(total=len(ids), unit="sentence", disable=None) as bar:
        for batch in np.split(order, range(SENTENCES_AT_ONCE, len(ids), SENTENCES_AT_ONCE)):
            vectors[batch] = tower([ids[number] for number in batch])
            bar.update(len(batch))
    return vectors
