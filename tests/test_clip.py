"""CLIP on our own layers, and fetching its weights."""

import sys
from types import ModuleType

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file

import minimtvc
from minimtvc import InputError
from minimtvc.data import Dataset, Features
from minimtvc.data.sentence_clips import unit
from minimtvc.layers import Init, TransformerBlock
from minimtvc.video import backbones, clip, clip_weights


def test_the_transformer_block_is_pytorchs():
    torch = pytest.importorskip("torch")
    block, x = TransformerBlock(6, 2, Init(0, 0.5)), Init(1, 1)(2 * 4, 6).value
    theirs = torch.nn.TransformerEncoderLayer(
        6, 2, 24, 0, lambda z: z * torch.sigmoid(1.702 * z), batch_first=True, norm_first=True
    ).double()
    names = [
        "norm1.",
        "self_attn.in_proj_",
        "self_attn.out_proj.",
        "norm2.",
        "linear1.",
        "linear2.",
    ]
    weights = [theirs.get_parameter(name + end) for name in names for end in ("weight", "bias")]
    pairs = list(zip(block.parameters().values(), weights, strict=True))
    for ours, weight in pairs:
        weight.data = torch.tensor(ours.value)
    may_see, inputs = np.tri(4, dtype=bool), torch.tensor(x.reshape(2, 4, 6), requires_grad=True)
    expected, (y, cache) = theirs(inputs, torch.tensor(~may_see)), block.forward(x, may_see)
    expected.backward(torch.tensor(x.reshape(2, 4, 6)))
    np.testing.assert_allclose(y, expected.detach().reshape(8, 6), atol=1e-12)
    np.testing.assert_allclose(block.backward(x, cache), inputs.grad.reshape(8, 6), atol=1e-11)
    for ours, weight in pairs:
        np.testing.assert_allclose(ours.grad, weight.grad, atol=1e-11)


def small_tower(D=64):
    """Random arrays under the published names."""
    shapes = {
        "class_embedding": (D,),
        "conv1.weight": (D, 3, 32, 32),
        "positional_embedding": (50, D),
    }
    shapes |= {f"ln_{end}.{name}": (D,) for end in ("pre", "post") for name in ("weight", "bias")}
    block = TransformerBlock(D, 1, Init()).parameters().values()
    names = [name for pair in clip._PUBLISHED.values() for name in pair]
    for number in range(clip.BLOCKS):
        for name, weight in zip(names, block, strict=True):
            shapes[f"transformer.resblocks.{number}.{name}"] = weight.value.shape
    init = Init(0, 0.2, np.float32)
    return {name: init(*shape).value for name, shape in shapes.items()}


def test_the_image_tower_gives_the_same_on_cupy(cupy):
    pixels = np.random.default_rng(0).integers(0, 256, (3, 30, 50, 3), np.uint8)
    on_cpu, on_gpu = (
        clip.ImageTower(small_tower()).to(xp)(map(Image.fromarray, pixels)) for xp in (np, cupy)
    )
    assert on_cpu.shape == (3, 64) and on_cpu.dtype == np.float32
    np.testing.assert_allclose(on_gpu, on_cpu, atol=1e-4)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """An empty cache, and no network."""

    def offline(*_):
        raise ConnectionError

    file = tmp_path / "cached.safetensors"
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    monkeypatch.setattr(
        "huggingface_hub.try_to_load_from_cache", lambda *_: str(file) if file.exists() else None
    )
    return file


def test_a_missing_cut_or_altered_download_is_named(hub, tmp_path):
    (video := tmp_path / "a.mp4").touch()
    with pytest.raises(InputError, match=r"Could not download.*Connect to the network.*--weights"):
        minimtvc.extract(video, tmp_path / "out/features.h5", backbone="clip")
    assert not list((tmp_path / "out").glob("[!.]*"))
    save_file({f"visual.{name}": array for name, array in small_tower().items()}, hub)
    with pytest.raises(InputError, match=r"checksum is wrong. Delete .*cached.safetensors"):
        backbones.open_backbone("clip")
    assert backbones.open_backbone("clip", hub).weights != clip_weights.IMAGE_DIGEST
    hub.write_bytes(hub.read_bytes()[:-100])
    with pytest.raises(InputError, match="is not a whole"):
        backbones.open_backbone("clip")
    save_file({"conv1.weight": np.ones(3)}, hub)
    with pytest.raises(InputError, match="does not hold CLIP"):
        backbones.open_backbone("clip", hub)


def test_a_torchvision_that_does_not_load_is_named(cli, tmp_path, monkeypatch):
    (tmp_path / "torchvision.py").write_text("raise RuntimeError('operator nms does not exist')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "torch", ModuleType("torch"))
    monkeypatch.delitem(sys.modules, "torchvision", raising=False)
    (tmp_path / "a.mp4").touch()
    status, _, said = cli("extract", tmp_path / "a.mp4", "--out", tmp_path / "f.h5")
    assert status == 1 and "torchvision does not load (operator nms" in said
    assert "torchvision does not load" in cli("doctor")[1]


@pytest.mark.slow
def test_real_clips_get_the_stored_features_and_sentences_find_their_clips(
    real_data, tmp_path, monkeypatch
):
    monkeypatch.setattr(clip_weights, "cache_folder", lambda: tmp_path / "cache")
    minimtvc.extract(real_data / "clips", tmp_path / "f.h5", backbone="clip")
    ours, stored = Features.open(tmp_path / "f.h5"), Dataset.open(real_data / "msvd-clip")
    assert ours.provenance == Features.open(real_data / "msrvtt-clip").provenance
    for name in ours.clips:
        cosines = (unit(ours.frames(name)) * unit(stored.features.frames(name))).sum(axis=1)
        print(name, cosines.min())
        assert cosines.min() >= 0.9999
    captions = [stored.table("train")[name][0] for name in ours.clips]
    vectors = clip_weights.sentence_vectors(captions)
    pictures = (
        np.array([ours.frames(name).mean(axis=0) for name in ours.clips])
        @ clip_weights.projection()
    )
    assert (unit(vectors) @ unit(pictures).T).argmax(axis=1).tolist() == [0, 1, 2, 3, 4]
    monkeypatch.delattr(clip_weights, "_through_the_text_tower")
    assert np.array_equal(clip_weights.sentence_vectors(captions[::-1]), vectors[::-1])
