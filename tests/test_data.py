import shutil
import unicodedata

import h5py
import numpy as np
import pytest

import minimtvc
from minimtvc import InputError
from minimtvc.data import Continuations, Dataset, Descriptions, Features, Vocabulary, tokenize
from minimtvc.data.captions import read_table
from minimtvc.data.shapes import shapes_world
from minimtvc.data.vocabulary import END, UNKNOWN

CLEAN = 'a\tA man says "hi".\na\tcafé\nb\tA dog\u2028runs\n'


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\t\n\t\n").rstrip(),
        CLEAN.replace("\t", " \t "),
        "video_id\tCaption\n" + CLEAN,
    ],
)
def test_tables_read_the_same_however_they_were_saved(saved, tmp_path):
    (tmp_path / "t.tsv").write_bytes(saved.encode())
    expected = {"a": ['A man says "hi".', "café"], "b": ["A dog\u2028runs"]}
    assert read_table(tmp_path / "t.tsv") == expected


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (CLEAN.encode("utf-16"), "UTF-8"),
        ("a\tx\nb\tcafé".encode("cp1252"), "line 2: not UTF-8"),
        (b"a,a man", "line 1: expected 2 columns"),
        (b"a\tx\nb\tx\ty", "line 2: expected 2 columns"),
        (b"a\t...", "no words"),
    ],
)
def test_a_bad_table_is_refused_with_its_line(saved, message, tmp_path):
    (tmp_path / "t.tsv").write_bytes(saved)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "t.tsv")


def test_tokens_and_vocabulary():
    assert tokenize("It's 2 RED_cafés!") == ["it", "s", "2", "red", "cafés"]
    assert tokenize(unicodedata.normalize("NFD", "cafés")) == ["cafés"]
    assert tokenize("लड़की गाती है। 猫が2匹 ❤️") == ["लड़की", "गाती", "है", "猫", "が2", "匹"]
    vocabulary = Vocabulary.of(["a b a", "c b a"])
    assert vocabulary.words[4:] == ("a", "b") and vocabulary.encode("b c") == [5, UNKNOWN]


def test_long_inputs_are_cut_and_still_end():
    dataset = Dataset("d", {"train": {"v": ["a " * 40]}}, Features({"v": np.ones((60, 2))}))
    source, target = Descriptions(dataset, "train", Vocabulary(["a"])).batch([0])
    assert (source.lengths[0], target.lengths[0], target.values[-1, 0]) == (50, 30, END)


def test_prediction_cuts_at_four_fifths_and_leaves_a_frame_on_each_side():
    clips = {str(n): np.ones((n, 2)) for n in (1, 2, 4, 5, 14, 60)}
    seen, future = Continuations(Dataset("d", {}, Features(clips))).batch(range(5))
    assert (list(seen.lengths), list(future.lengths)) == ([1, 3, 4, 11, 40], [1, 1, 1, 3, 10])


def test_prediction_on_a_captioning_folder_sees_only_training_clips(world):
    assert Continuations(world.captioning).clips == list(world.captioning.table("train"))


def test_the_vocabulary_holds_no_held_out_word(train_tiny, folders, tmp_path):
    data = shutil.copytree(folders["captioning"], tmp_path / "data")
    (data / "val.tsv").write_text("val0000\tzebra zebra zebra\n")
    assert "zebra" not in train_tiny(tmp_path / "run", captioning=data, steps=1).vocabulary.ids


@pytest.mark.parametrize(
    ("task", "clip", "frames", "message"),
    [
        ("captioning", "train0003", None, "no features for clip 'train0003'"),
        ("captioning", "val0001", None, "no features for clip 'val0001'"),
        ("captioning", "train0003", np.ones((4, 7)), "'train0003' has features of width 7"),
        ("captioning", "train0003", np.ones((0, 768)), r"'train0003' must be a \(frames, width\)"),
        ("captioning", "val0001", np.full((4, 768), np.nan), "'val0001' has NaN"),
        ("prediction", "unlabelled0002", np.full((4, 768), np.inf), "'unlabelled0002' has NaN"),
    ],
)
def test_bad_features_are_refused_before_anything_is_written(
    train_tiny, folders, tmp_path, task, clip, frames, message
):
    data = shutil.copytree(folders[task], tmp_path / "data")
    with h5py.File(data / "features.h5", "a") as file:
        del file[clip]
        if frames is not None:
            file[clip] = frames
    with pytest.raises(InputError, match=message):
        train_tiny(tmp_path / "run", **{task: data})
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("split", ["train", "val"])
def test_an_empty_split_is_named(train_tiny, folders, tmp_path, split):
    data = shutil.copytree(folders["captioning"], tmp_path / "data")
    (data / f"{split}.tsv").write_text("\n")
    with pytest.raises(InputError, match=f"{split}.tsv is empty"):
        train_tiny(tmp_path / "run", captioning=data)


def test_folders_of_the_wrong_kind_or_width_are_named(train_tiny, folders, run, tmp_path):
    narrow = Features({"v": np.ones((3, 7))}, "narrow.h5")
    for options, message in [
        ({"prediction": Dataset("narrow", {}, narrow)}, "width is 7 in narrow.h5, but 768"),
        ({"captioning": folders["entailment"]}, "has no features.h5"),
        ({"entailment": folders["captioning"]}, "holds clips"),
        ({"prediction": None}, "--prediction DIR"),
        ({"overrides": {"mixing.predicton": 1}}, "mixing.predicton"),
    ]:
        with pytest.raises(InputError, match=message):
            train_tiny(tmp_path, **options)
    with pytest.raises(InputError, match="width is 7"):
        minimtvc.caption(run, narrow)
    with pytest.raises(InputError, match="backbone is vgg16"):
        minimtvc.caption(run, Features({"v": np.ones((3, 768))}, backbone="vgg16"))


def test_shapes_captions_depend_on_order_and_test_stories_are_new():
    world = shapes_world(train_clips=300, held_out=30, unlabelled_clips=1, train_premises=1)
    assert len(set(world.stories.values())) == len(world.stories)
    for clip, captions in world.captioning.table("test").items():
        assert len(captions) >= 3 and all(world.is_true(clip, caption) for caption in captions)
        phrases = captions[0].split(" then ")
        assert not world.is_true(clip, " then ".join(reversed(phrases)))
        first_word, *_, last_word = world.alignment(clip, captions[0])
        assert np.flatnonzero(first_word).max() < np.flatnonzero(last_word).min()
