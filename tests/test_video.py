import shlex
import shutil
import signal
from contextlib import suppress
from fractions import Fraction
from types import SimpleNamespace

import av
import numpy as np
import pytest

import minimtvc
from minimtvc.data import Dataset, Features
from minimtvc.video import backbones, extraction
from minimtvc.video.frames import pictures_at, sample_frames, sample_times
from minimtvc.video.pictures import as_seen


def film(
    path,
    milliseconds,
    size=(32, 16),
    rotation=0,
    audio_first=False,
    codec="libx264",
    pixels="yuv420p",
):
    """Frame k comes at milliseconds[k]. Its left half has brightness 10 k; its right is white."""
    with av.open(str(path), "w") as container:
        container.metadata["title"] = "cafe"
        sound = container.add_stream("aac", rate=8000) if audio_first else None
        stream = container.add_stream(codec, rate=10)
        context = stream.codec_context
        context.width, context.height, context.pix_fmt = *size, pixels
        context.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        if sound:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 1024), np.float32), "fltp", "mono")
            silence.sample_rate = 8000
            container.mux(sound.encode(silence) + sound.encode())
        for k, time in enumerate(milliseconds):
            picture = np.full((size[1], size[0], 3), 255, np.uint8)
            picture[:, : size[0] // 2] = 10 * k % 250
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def shown(path):
    return [round(picture.getpixel((2, 2))[0] / 10) for picture in sample_frames(path, 3)]


def test_a_title_that_is_not_utf_8_does_no_harm(tmp_path):
    path = film(tmp_path / "old.mkv", range(0, 1000, 100))
    assert b"cafe" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"cafe", b"caf\xe9"))
    assert shown(path) == [0, 3, 6]


class MeanColour:
    """Stands in for the image network, and counts the videos that it is given."""

    calls = 0

    def __init__(self, name, weights, device):
        self.weights = str(weights)

    def features(self, pictures):
        MeanColour.calls += 1
        return np.array([np.mean(picture, axis=(0, 1)) / 255 for picture in pictures], np.float32)


@pytest.fixture
def videos(tmp_path, monkeypatch):
    monkeypatch.setattr(backbones, "open_backbone", MeanColour)
    monkeypatch.setattr(MeanColour, "calls", 0)
    (folder := tmp_path / "my videos").mkdir()
    for name, seconds in {"-a.mp4": 1, "007.mkv": 2, "c:d.mov": 20}.items():
        film(folder / name, range(0, 1000 * seconds, 100))
    (folder / "._007.mkv").write_text("macOS")
    return folder


@pytest.mark.parametrize(
    ("milliseconds", "options", "expected"),
    [
        (range(0, 1500, 100), {}, [0, 3, 6, 10, 13]),
        (range(5000, 6500, 100), {}, [0, 3, 6, 10, 13]),
        (range(0, 1500, 100), {"audio_first": True, "size": (16, 32)}, [0, 3, 6, 10, 13]),
        (range(0, 1500, 100), {"codec": "ffv1", "pixels": "gray"}, [0, 3, 6, 10, 13]),
        ([0, 50, 100, 1200, 1300, 1400], {}, [0, 2, 2, 2, 4]),
        ([0], {}, [0]),
    ],
)
def test_each_sample_is_the_frame_on_screen_at_its_time(tmp_path, milliseconds, options, expected):
    path = film(tmp_path / "v.mkv", milliseconds, **options)
    assert shown(path) == expected and len(sample_times(path, 3, 50, "even")) == len(expected)


@pytest.mark.parametrize("name", ["v.mp4", "v.mkv", "v.avi", "v.mts"])
@pytest.mark.parametrize("limit", [3, 20])
def test_a_long_video_is_sampled_as_its_features_would_be(tmp_path, name, limit):
    """With 3 frames, the gaps are long enough to be crossed by seeking."""
    path = film(
        tmp_path / name, range(0, 80_000, 100), codec="mpeg4" if "avi" in name else "libx264"
    )
    every = Features({"v": MeanColour(0, 0, 0).features(sample_frames(path, 3))})
    assert len(every.frames("v", 999)) == 240
    for sampling in ("even", "start"):
        found = MeanColour(0, 0, 0).features(
            pictures_at(path, sample_times(path, 3, limit, sampling))
        )
        assert np.array_equal(found, every.read_with(sampling).frames("v", limit))


def test_clip_is_extracted_at_one_frame_per_second(videos, tmp_path):
    minimtvc.extract(videos, tmp_path / "f.h5", backbone="clip")
    features = Features.open(tmp_path / "f.h5")
    assert features.provenance[1:3] == ("vit_base_patch32_clip_quickgelu_224.openai", 1)
    assert len(features.frames("c:d")) == 20


def test_a_phones_rotation_is_undone(tmp_path):
    (picture,) = sample_frames(film(tmp_path / "v.mp4", [0], rotation=-90), 3)
    # Turned clockwise, the dark left half is on top.
    assert (
        picture.size == (16, 32) and picture.getpixel((8, 4))[0] < 50 < picture.getpixel((8, 28))[0]
    )


def test_extract_names_a_broken_video_goes_on_and_resumes(cli, videos, tmp_path):
    (videos / "broken.avi").write_text("not a video")
    command = ["extract", videos, "--out", tmp_path / "f.h5"]
    status, _, err = cli(*command)
    assert status == 1 and "broken.avi cannot be read" in err
    shutil.copy(videos / "-a.mp4", videos / "broken.avi")
    MeanColour.calls = 0
    assert cli(*command)[0] == 0 and MeanColour.calls == 1
    assert "fps is 2.0" in cli(*command, "--fps", 2)[2]
    features = Features.open(tmp_path / "f.h5")
    assert {c: len(features.frames(c)) for c in features.clips} == {
        "-a": 3,
        "007": 6,
        "broken": 3,
        "c:d": 50,
    }
    assert features.provenance[:3] == (3, "inception_v4.tf_in1k", 3)


@pytest.mark.parametrize("last", [False, True])
def test_a_ctrl_c_that_the_decoder_swallows_still_stops(videos, tmp_path, monkeypatch, last):
    def swallowing(path, times):
        yield from pictures_at(path, times) if last else ()
        with suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        yield from () if last else pictures_at(path, times)

    monkeypatch.setattr(extraction, "pictures_at", swallowing)
    handler = signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        minimtvc.extract(videos, tmp_path / "f.h5")
    assert not list(tmp_path.glob("f.h5.parts/*.npy")) and not (tmp_path / "f.h5").exists()
    assert signal.getsignal(signal.SIGINT) is handler


def test_an_interrupted_extraction_keeps_what_it_had_done(videos, tmp_path, monkeypatch):
    def interrupted(path, times):
        if path.name == "c:d.mov":
            raise KeyboardInterrupt
        return pictures_at(path, times)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(extraction, "pictures_at", interrupted)
        minimtvc.extract(videos, tmp_path / "f.h5")
    assert minimtvc.extract(videos, tmp_path / "f.h5").clips == MeanColour.calls == 3
    assert not (tmp_path / "f.h5.parts").exists()


def test_from_videos_and_a_table_to_a_caption_and_its_picture(
    cli, videos, train_tiny, run, tmp_path
):
    (videos / "captions.csv").write_text(
        "file,caption\n" + "-a.mp4,a fade\n007,a fade\nc:d,a fade\n" * 2
    )
    printed = cli("prepare", "custom", videos, "--out", tmp_path / "data")[1]
    assert cli(*shlex.split(printed.partition("Next: minimtvc")[2]))[0] == 0
    alone = {"mixing.prediction": 0, "mixing.entailment": 0}
    mine = train_tiny(tmp_path / "run", alone, captioning=tmp_path / "data", steps=30).folder

    status, out, _ = cli("caption", mine, "--video", videos, "--attention", tmp_path / "look.png")
    assert status == 0 and out == cli("caption", mine, "--features", tmp_path / "data")[1]
    assert len(list(tmp_path.glob("look-*.png"))) == 3
    assert "does not record the backbone" in cli("caption", run.folder, "--video", videos)[2]
    for other in (["--backbone", "resnet18"], ["--fps", "2"]):
        cli("extract", videos, "--out", tmp_path / f"{other[1]}.h5", *other)
        assert "the same way" in cli("caption", mine, "--features", tmp_path / f"{other[1]}.h5")[2]


def test_real_clips_give_the_published_frame_counts(real_data):
    features = Dataset.open(real_data / "msvd-subset").features
    clips = list((real_data / "clips").glob("*.avi"))
    expected = [len(features.frames(clip.stem)) for clip in clips]
    assert clips and [len(shown(clip)) for clip in clips] == expected
    assert [len(sample_times(clip, 3, 50, "even")) for clip in clips] == expected


@pytest.mark.slow
def test_inception_on_real_clips_gives_the_stored_features(real_data, tmp_path):
    pytest.importorskip("timm")
    minimtvc.extract(real_data / "clips", tmp_path / "f.h5")
    ours, theirs = Features.open(tmp_path / "f.h5"), Features.open(real_data / "msvd-subset")
    assert ours.provenance[:3] == theirs.provenance[:3]
    for clip in ours.clips:
        a, b = ours.frames(clip), theirs.frames(clip)
        cosine = np.mean((a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1))
        print(clip, cosine)
        assert cosine >= 0.99


@pytest.mark.slow
@pytest.mark.parametrize(("name", "width"), [("googlenet", 1024), ("resnet18", 512)])
def test_a_backbone_loads_from_a_local_file(tmp_path, name, width):
    pytest.importorskip("timm")
    import torch
    from torchvision import models

    options = {"init_weights": False} if name == "googlenet" else {}
    torch.save(getattr(models, name)(**options).state_dict(), tmp_path / "w.pth")
    video = film(tmp_path / "v.mp4", [0])
    minimtvc.extract(video, tmp_path / "f.h5", backbone=name, weights=tmp_path / "w.pth")
    assert Features.open(tmp_path / "f.h5").provenance[:3] == (width, name, 3)


def with_matrix(path, a, b, c, d):
    """Write a display matrix into an MP4's track header."""
    content = bytearray(path.read_bytes())
    place = content.index(b"tkhd") + 44
    content[place : place + 20] = (65536 * np.array([a, b, 0, c, d])).astype(">i4").tobytes()
    path.write_bytes(content)
    return np.array(next(sample_frames(path, 3)))[:, :, 0] > 128


@pytest.mark.parametrize(
    ("matrix", "white"),
    [((-1, 0, 0, 1), np.s_[:, :16]), ((1, 0, 0, -1), np.s_[:, 16:]), ((0, 1, 1, 0), np.s_[16:])],
)
def test_a_mirrored_video_is_mirrored(tmp_path, matrix, white):
    is_white = with_matrix(film(tmp_path / "a.mp4", [0, 100]), *matrix)
    assert is_white[white].all() and is_white.mean() == 0.5


@pytest.mark.parametrize(
    ("curve", "signal", "seen"),
    [  # BT.2408's reference white, and BT.709's red at that brightness
        (18, (0.75, 0.75, 0.75), (253, 253, 253)),
        (16, (0.58, 0.58, 0.58), (253, 253, 253)),
        (16, (0.533, 0.327, 0.22), (253, 0, 0)),
    ],
)
def test_hdr_colours_become_ordinary_ones(curve, signal, seen):
    frame = av.VideoFrame.from_ndarray(
        np.tile(np.multiply(signal, 65535).astype("u2"), (8, 8, 1)), "rgb48le"
    )
    stream = SimpleNamespace(sample_aspect_ratio=1, codec_context=SimpleNamespace(color_trc=curve))
    assert as_seen(frame, stream).getpixel((4, 4)) == pytest.approx(seen, abs=15)


def test_a_damaged_packet_is_passed_over_and_many_are_refused(tmp_path, caplog):
    path = film(tmp_path / "a.mp4", range(0, 6000, 100))
    with av.open(str(path)) as container:
        places = [packet.pos for packet in container.demux() if packet.size]
    content = bytearray(path.read_bytes())

    def damaged(places):
        for place in places:
            content[place : place + 4] = b"\xff" * 4
        path.write_bytes(content)
        return shown(path)

    assert len(damaged(places[30:31])) == 18 and "damaged frames" in caplog.text
    with pytest.raises(minimtvc.InputError, match="too many"):
        damaged(places[10:])


@pytest.mark.parametrize("name", ["a.avi", "a.mkv"])
def test_a_file_that_is_cut_short_is_named(tmp_path, name):
    path = film(tmp_path / name, range(0, 30000, 100), codec="mjpeg", pixels="yuvj420p")
    assert len(sample_times(path, 3, 100, "even")) == 90
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 3])
    with pytest.raises(minimtvc.InputError, match=f"{name} is cut short"):
        sample_times(path, 3, 100, "even")


def test_cover_art_is_not_a_video(tmp_path):
    with av.open(str(tmp_path / "song.mp4"), "w") as container:
        sound, cover = container.add_stream("aac", rate=8000), container.add_stream("png")
        cover.width, cover.height, cover.pix_fmt, cover.disposition = 8, 8, "rgb24", 0x400
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 1024), np.float32), "fltp", "mono")
        silence.sample_rate = 8000
        container.mux(cover.encode(av.VideoFrame(8, 8, "rgb24")) + cover.encode())
        container.mux(sound.encode(silence) + sound.encode())
    with pytest.raises(minimtvc.InputError, match="no video stream"):
        shown(tmp_path / "song.mp4")


def test_features_record_their_weights_and_others_are_refused(videos, tmp_path):
    clips = sorted(videos.iterdir())
    minimtvc.extract(clips[0], tmp_path / "f.h5", weights="mine")
    with pytest.raises(minimtvc.InputError, match="weights are other in this command, but mine"):
        minimtvc.extract(videos, tmp_path / "f.h5", weights="other")
    minimtvc.extract(videos, tmp_path / "f.h5", weights="mine")
    features = Features.open(tmp_path / "f.h5")
    tables = {s: {c: ["a b a b"]} for s, c in zip(["train", "val"], features.clips, strict=False)}
    Dataset("d", tables, features).save(tmp_path / "data")
    run = minimtvc.train(
        "small-attention",
        tmp_path / "run",
        captioning=tmp_path / "data",
        steps=1,
        overrides={"training.select_by": ["loss"]},
    )
    assert len(minimtvc.caption_videos(run, clips[0], weights="mine")) == 1
    with pytest.raises(minimtvc.InputError, match="weights are other"):
        minimtvc.caption_videos(run, clips[0], weights="other")


@pytest.mark.slow
@pytest.mark.parametrize("other", ["resnet10t", "resnet34", "mobilenetv3_small_050"])
def test_another_models_weights_are_refused(tmp_path, other):
    timm, torch = pytest.importorskip("timm"), pytest.importorskip("torch")
    torch.save(timm.create_model(other).state_dict(), tmp_path / "w.pth")
    with pytest.raises(minimtvc.InputError, match="Is it this backbone's"):
        backbones.open_backbone("resnet18.a1_in1k", tmp_path / "w.pth")


def test_a_clip_that_is_done_must_be_the_same_video_read_in_the_same_way(videos, tmp_path, caplog):
    out = tmp_path / "f.h5"
    film(videos / "camera.m2ts", range(0, 1000, 100))
    (videos / "odd.xyz").touch()
    assert minimtvc.extract(videos, out).clips == 4 and "passed over 'odd.xyz'" in caplog.text
    before = out.read_bytes()
    with pytest.raises(minimtvc.InputError, match="taken with --max-frames 50"):
        minimtvc.extract(videos, out, max_frames=20)
    minimtvc.extract(videos / "-a.mp4", out, max_frames=20)  # all its frames fit either way
    film(videos / "-a.mp4", range(0, 1000, 100), size=(16, 32))
    with pytest.raises(minimtvc.InputError, match="made from another video"):
        minimtvc.extract(videos, out)
    assert out.read_bytes() == before
