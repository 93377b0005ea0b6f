"""A table's columns and its split: what is taken is said, and what is in doubt is refused."""

import gzip
import json
import re
import shlex

import numpy as np
import pytest

import minimtvc
from minimtvc import InputError
from minimtvc.data import Dataset, Features

TEXTS = ["a dog runs", "a cook stirs soup", "two men row", "a cat naps", "a bus stops", "it rains"]
CLIPS = [f"c{k}" for k in range(6)]
SPLITS = ["train", "train", "train", "val", "test", "test"]


def table(header, *columns):
    return (
        header
        + "\n"
        + "".join(",".join(map(str, row)) + "\n" for row in zip(*columns, strict=True))
    )


def options_in(message):
    quoted = re.findall(r"--column ('[^']*'|\S+?)[.,]?(?: |$)", message)
    return [shlex.split(text)[0] for text in quoted]


@pytest.fixture
def prepare(tmp_path):
    def run(files, *columns, **options):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text, encoding="utf-8")
        out = tmp_path / f"out{len(list(tmp_path.glob('out*')))}"
        minimtvc.prepare(
            "custom", [tmp_path / name for name in files], out, columns=columns, **options
        )
        return Dataset.open(out).tables

    return run


def split_of(tables):
    return {clip: split for split, rows in tables.items() for clip in rows}


@pytest.mark.parametrize(
    ("heading", "marks"),
    [
        ("mode", ["train", "eval", "holdout"]),
        ("usage", ["Training", "PublicTest", "PrivateTest"]),
        ("g", ["0", "1", "2"]),
        ("label", ["train", "tune", "final"]),
        ("Teil", ["lernen", "", "prüfen"]),
    ],
)
def test_an_odd_split_is_refused_and_the_advice_keeps_it(prepare, heading, marks):
    meant = dict(zip(marks, ["train", "val", "test"], strict=True))
    cells = [marks[["train", "val", "test"].index(split)] for split in SPLITS]
    files = {"t.csv": table(f"video,caption,{heading}", CLIPS, TEXTS, cells)}
    with pytest.raises(InputError, match="could be a split") as refusal:
        prepare(files)
    *named, ignoring = options_in(str(refusal.value))
    named = [option.replace("SPLIT", meant[option.partition(":")[2]]) for option in named]
    assert split_of(prepare(files, *named)) == dict(zip(CLIPS, SPLITS, strict=True))
    assert len(split_of(prepare(files, ignoring))) == 6


RECORDS = [{"video": clip, "caption": text} for clip, text in zip(CLIPS, TEXTS, strict=True)]
LISTS = {split: [c for c, s in zip(CLIPS, SPLITS, strict=True) if s == split] for split in SPLITS}


@pytest.mark.parametrize(
    "files",
    [
        {
            "t.csv": table(
                "video,caption",
                [f"{s}_videos/{c}.mp4" for c, s in zip(CLIPS, SPLITS, strict=True)],
                TEXTS,
            )
        },
        {
            "t.json": json.dumps(
                [r | {"meta": {"part": s}} for r, s in zip(RECORDS, SPLITS, strict=True)]
            )
        },
        {
            "t.csv": "video,caption\n"
            + "".join(
                f"{s.upper()},\n" + "".join(f"{c},a dog\n" for c in cs) for s, cs in LISTS.items()
            )
        },
        {"t.json": json.dumps({"annotations": RECORDS, "splits": LISTS})},
        {"t.csv": table("video,caption", CLIPS, TEXTS)}
        | {f"{s}_ids.txt": "\n".join(c) for s, c in LISTS.items()},
        {f"{s}/metadata.csv": table("video,caption", c, TEXTS[: len(c)]) for s, c in LISTS.items()},
    ],
)
def test_a_split_is_found_wherever_it_is_marked(prepare, files, caplog):
    assert split_of(prepare(files)) == dict(zip(CLIPS, SPLITS, strict=True))
    assert "The split is yours" in caplog.text and "Drew" not in caplog.text


def test_a_lone_file_is_its_split_unless_a_column_could_be_one(prepare):
    text = table("video,caption", CLIPS, TEXTS)
    assert list(prepare({"test.csv": text})) == ["test"]
    assert list(prepare({"train.csv": text}, draw_missing=True)) == ["train", "val", "test"]
    with pytest.raises(InputError, match="'is_valid' could be a split"):
        prepare({"train.csv": table("video,caption,is_valid", CLIPS, TEXTS, [True, False] * 3)})


def test_no_training_clip_is_held_out_when_clips_are_added(prepare, caplog):
    splits = [
        split_of(prepare({"t.csv": table("video,caption", range(n), ["a dog runs"] * n)}))
        for n in (3, 4, 9, 500, 501)
    ]
    for before, after in zip(splits, splits[1:], strict=False):  # noqa: RUF007
        assert all(after[clip] == "train" for clip in before if before[clip] == "train")
    assert splits[3].items() <= splits[4].items() and 30 < [*splits[3].values()].count("test") < 70
    assert "by their ids and the seed 0" in caplog.text


@pytest.mark.parametrize(
    ("text", "choice", "expected"),
    [
        (
            table("id,text", CLIPS, [f"{t}.;{t} again." for t in TEXTS]),
            0,
            ["a dog runs.", "a dog runs again."],
        ),
        (table("id,text", CLIPS, [f"{t}; {t}" for t in TEXTS]), 1, ["a dog runs; a dog runs"]),
        (
            table(
                "video,lang,text", CLIPS * 3, ["de"] * 12 + ["en"] * 6, ["ein Hund"] * 12 + TEXTS
            ),
            0,
            ["ein Hund"] * 2,
        ),
        (table("video,enCap,chCap", CLIPS, TEXTS, ["一只狗"] * 6), 0, ["a dog runs"]),
        (
            table("id,text", CLIPS, [f"1. {t} 2. {t} again" for t in TEXTS]),
            0,
            ["a dog runs", "a dog runs again"],
        ),
        (
            table("id,text", CLIPS, [f"{t} // {t} again" for t in TEXTS]),
            0,
            ["a dog runs", "a dog runs again"],
        ),
        (table("Datei,Text hier", CLIPS, TEXTS), 0, ["a dog runs"]),
        (table("id,film,text", range(6), CLIPS, TEXTS), 1, ["a dog runs"]),
    ],
)
def test_each_refusal_names_an_option_that_settles_it(prepare, text, choice, expected):
    with pytest.raises(InputError) as refusal:
        prepare({"t.csv": text})
    tables = prepare({"t.csv": text}, options_in(str(refusal.value))[choice])
    assert tables[split_of(tables)["c0"]]["c0"] == expected and len(split_of(tables)) == 6


def test_numbers_that_may_be_a_start_and_an_end_are_refused(prepare):
    files = {"t.csv": table("file,from,to,text", "aabbcc", [0, 9] * 3, [9, 12] * 3, TEXTS)}
    with pytest.raises(InputError, match="parts of a video") as refusal:
        prepare(files)
    assert "a_9_12" in split_of(prepare(files, *options_in(str(refusal.value))[:3]))


@pytest.mark.parametrize(
    "cell",
    ["a do@@ g runs", "a do ##g runs", "\u2581a \u2581do g \u2581runs", "[{'said': 'a dog runs'}]"],
)
def test_a_prediction_is_scored_as_its_words(tmp_path, cell):
    (said := tmp_path / "said.csv").write_text(f"video,prediction\nc0,{cell}", encoding="utf-8")
    assert minimtvc.score(said, {"c0": "a dog runs"}, metrics=["ROUGE-L"]) == {"ROUGE-L": 100}


def test_an_option_that_names_no_column_is_refused(prepare):
    with pytest.raises(InputError, match="--column ignore=nots: no such column"):
        prepare({"t.csv": table("video,caption,notes", CLIPS, TEXTS, TEXTS)}, "ignore=nots")


@pytest.mark.parametrize("heading", ["blip", "model_output", "predicted_label"])
def test_references_are_never_scored_as_predictions(cli, tmp_path, heading, no_java):
    said, references = tmp_path / "said.csv", tmp_path / "references.csv"
    said.write_text(table(f"video,caption,{heading}", CLIPS, TEXTS, ["fish", "sky", "moon"] * 2))
    references.write_text(table("video,caption", CLIPS, TEXTS))
    status, _, refusal = cli("score", said, references)
    assert status == 1 and options_in(refusal)[0] == f"prediction={heading}"
    _, out, told = cli("score", said, references, "--json", "--column", f"prediction={heading}")
    assert json.loads(out)["ROUGE-L"] == 0 and f"6 predictions from the column '{heading}'" in told
    columns = [f"prediction={heading}", "prediction=caption"]
    found = minimtvc.compare(
        said, said, references, samples=9, metrics=["ROUGE-L"], columns=columns
    )
    assert (found["ROUGE-L"].a, found["ROUGE-L"].b) == (0, 100)


def test_empty_predictions_are_counted_and_rows_can_be_chosen(tmp_path, caplog):
    (said := tmp_path / "said.csv").write_text(
        table(
            "video,epoch,prediction", CLIPS * 2, [1] * 6 + [2] * 6, ["a"] * 6 + TEXTS[:3] + [""] * 3
        )
    )
    references = dict(zip(CLIPS, TEXTS, strict=True))
    scores = minimtvc.score(said, references, metrics=["ROUGE-L"], columns={"only": "epoch:2"})
    assert scores == {"ROUGE-L": 50} and "3 of 6 predictions are empty" in caplog.text


def test_two_scores_of_nothing_do_not_differ():
    references = dict(zip(CLIPS, ["one two three four five"] * 6, strict=True))
    a, b = (
        dict.fromkeys(CLIPS, "one two six four five"),
        dict.fromkeys(CLIPS, "one six six six six"),
    )
    assert minimtvc.compare(a, b, references, samples=99, metrics=["BLEU-4"])["BLEU-4"].p == 1


def test_snli_may_be_gzipped(tmp_path):
    row = {"gold_label": "entailment", "sentence1": "A dog runs.", "sentence2": "It moves."}
    (file := tmp_path / "snli_train.jsonl.gz").write_bytes(gzip.compress(json.dumps(row).encode()))
    assert minimtvc.prepare("snli", file, tmp_path / "out").counts["train"] == 1


def test_a_recorded_backbone_is_not_overwritten(tmp_path):
    Features(dict.fromkeys(CLIPS, np.ones((2, 3))), backbone="vgg16").save(tmp_path / "f.h5")
    (tmp_path / "t.csv").write_text(table("video,caption", CLIPS, TEXTS))
    with pytest.raises(InputError, match=r"backbone is vit.* but vgg16"):
        minimtvc.prepare(
            "custom", [tmp_path / "t.csv", tmp_path / "f.h5"], tmp_path / "o", backbone="clip"
        )


def test_evaluate_knows_a_trained_clip_by_its_content_and_not_by_its_id(run, world):
    train, arrays = world.captioning.table("train"), world.captioning.features.arrays
    (first, second, *_), options = train, {"metrics": ["ROUGE-L"]}

    def dataset(clip, texts, frames):
        return Dataset("other", {"test": {clip: texts}}, Features({clip: frames}))

    renamed, extracted_again = (
        dataset("x", ["a"], arrays[first]),
        dataset(first, train[first], 2 * arrays[first]),
    )
    for leaking in (renamed, extracted_again):
        with pytest.raises(InputError, match=r"trained on 1 of the 1 test clips.*--allow-trained"):
            minimtvc.evaluate(run, leaking, **options)
        assert minimtvc.evaluate(run, leaking, allow_trained=True, **options)
    assert minimtvc.evaluate(run, dataset(second, ["a"], arrays["test0000"]), **options)
    assert minimtvc.evaluate(run, world.captioning, split="train", **options)


def test_prediction_leaves_out_captionings_held_out_clips(train_tiny, world, tmp_path, caplog):
    arrays = {f"other-{clip}": frames for clip, frames in world.captioning.features.arrays.items()}
    run = train_tiny(tmp_path, steps=1, prediction=Dataset("bare", features=Features(arrays)))
    assert "8 clips of bare are validation or test clips" in caplog.text
    assert minimtvc.evaluate(run, world.captioning, metrics=["ROUGE-L"])


@pytest.mark.parametrize("resume", [False, True])
def test_a_users_own_config_is_never_written_over(train_tiny, tmp_path, resume):
    (tmp_path / "config.toml").write_text("seed = 3  # mine")
    with pytest.raises(InputError, match="belongs to no run") as refusal:
        train_tiny(tmp_path, resume=resume)
    assert "--resume" not in str(refusal.value) and "mine" in (tmp_path / "config.toml").read_text()
