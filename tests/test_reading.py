"""Files as users have them: each gives the clean file's result, or a message with the cause."""

import gzip
import io
import json
import shutil
import tarfile
import time

import h5py
import numpy as np
import pytest

import minimtvc
from minimtvc import InputError, prepare, score
from minimtvc.data import Dataset, Features, tables
from minimtvc.data.captions import read_list, read_table
from minimtvc.data.clip_ids import look_up

CLEAN = {
    "a1": ["a goat climbs a low wall", 'the sign says "stop", and it stops'],
    "-b2": ["a baker slices warm bread", "it's a loaf on a board"],
    "c3": ["a red kite drifts upward", "a kite is in the sky"],
}
PAIRS = [(clip, text) for clip, texts in CLEAN.items() for text in texts]
FIRSTS = {clip: texts[0] for clip, texts in CLEAN.items()}


def quoted(text):
    return '"' + str(text).replace('"', '""') + '"'


def rows(header, lines, delimiter=",", quote=quoted):
    return header + "".join(delimiter.join(map(quote, line)) + "\n" for line in lines)


def records(key="video_id"):
    return [{key: clip, "caption": text} for clip, text in PAIRS]


NUMBERED = [(k, *pair) for k, pair in enumerate(PAIRS)]
LAYOUTS = {
    "plain.tsv": rows("", PAIRS, "\t", str),
    "unquoted.tsv": rows("video\tcaption\n", PAIRS, "\t", str),
    "quoted.tsv": rows("video\tcaption\n", PAIRS, "\t"),
    "caption-first.tsv": rows("", [pair[::-1] for pair in PAIRS], "\t", str),
    "no-header.csv": rows("", PAIRS),
    "excel.csv": "\ufeffsep=;\r\n" + rows("Video;Caption\n", PAIRS, ";").replace("\n", "\r\n"),
    "pandas.csv": rows(",video_id,caption\n", NUMBERED),
    "r.tsv": rows('"video"\t"caption"\n', [(k + 1, *pair) for k, *pair in NUMBERED], "\t"),
    "index-first.tsv": rows("", NUMBERED, "\t", str),
    "index-second.tsv": rows("", [(clip, k % 2, text) for k, clip, text in NUMBERED], "\t", str),
    "system-first.tsv": rows("", [("beam5", *pair) for pair in PAIRS], "\t", str),
    "suffixes.tsv": rows("", [(f"videos/{clip}.avi", text) for clip, text in PAIRS], "\t", str),
    "wide.csv": rows(
        "video,caption,caption 2,caption.2\n", [(c, *t, "NA") for c, t in CLEAN.items()]
    ),
    "list-cell.csv": rows("video,captions\n", CLEAN.items()),
    "list-cell.tsv": rows("", CLEAN.items(), "\t", str),
    "numpy-cell.csv": rows("video,captions\n", [(c, np.array(t)) for c, t in CLEAN.items()]),
    "joined.csv": rows("video,caption\n", PAIRS[:2]) + rows("\ufeffvideo,caption\n", PAIRS[2:]),
    "languages.csv": rows(
        "id,language,text\n",
        [(c, "English", t) for c, t in PAIRS] + [("a1", "German", "eine Ziege")],
    ),
    "spaces.txt": rows("", PAIRS, " ", str),
    "numbered.csv": rows(",FileName,0,1\n", [(k, c, *t) for k, (c, t) in enumerate(CLEAN.items())]),
    "flickr.csv": rows(
        "image_name| comment_number| comment\n", [(c, k % 2, t) for k, c, t in NUMBERED], "| ", str
    ),
    "hash.txt": rows("", [(f"{c}#{k % 2}", t) for k, c, t in NUMBERED], "\t", str),
    "by-number.json": json.dumps(
        {c: {f"{len(t)}{k}": t for k, t in enumerate(ts)} for c, ts in CLEAN.items()}
    ),
    "panda.json": json.dumps(
        [
            {
                "path": f"part_0/{c}.mp4",
                "cap": t,
                "resolution": {"height": 360 * len(c)},
                "fps": 25.0,
            }
            for c, t in CLEAN.items()
        ]
    ),
    "words.jsonl": "".join(json.dumps({"video": c, "caption": t.split()}) + "\n" for c, t in PAIRS),
    "by-id.json": json.dumps(CLEAN),
    "label.json": json.dumps([{"id": f"{c}.avi", "caption": t} for c, t in CLEAN.items()]),
    "records.json": json.dumps(records()),
    "columns.json": json.dumps(
        dict(zip(["video", "caption"], zip(*PAIRS, strict=True), strict=True))
    ),
    "videodatainfo.json": json.dumps(
        {"videos": [{"id": 0, "video_id": "a1"}], "sentences": records()}
    ),
    "odd-lists.json": json.dumps(
        {"videos": [1, "a"], "images": None, "annotations": records("image_id")}
    ),
    "coco.json": json.dumps(
        {
            "images": [{"id": k, "file_name": f"{clip}.mp4"} for k, clip in enumerate(CLEAN)],
            "annotations": [{"id": k, "image_id": k // 2, "caption": t} for k, _, t in NUMBERED],
        }
    ),
    "lines.jsonl.gz": "".join(json.dumps(record) + "\n" for record in records()),
}


@pytest.fixture
def saved(tmp_path):
    def save(name, text):
        content = text.encode()
        (tmp_path / name).write_bytes(gzip.compress(content) if name[-3:] == ".gz" else content)
        return tmp_path / name

    return save


@pytest.fixture
def prepared(tmp_path):
    return lambda *files, **options: Dataset.open(
        prepare("custom", files, tmp_path / "out", **options).folder
    )


def everything(dataset):
    return {clip: texts for table in dataset.tables.values() for clip, texts in table.items()}


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_same_captions_to_prepare_score_and_train(name, saved, prepared):
    file = saved(name, LAYOUTS[name])
    assert everything(prepared(file)) == read_table(file, known=CLEAN) == CLEAN
    assert score(FIRSTS, file, metrics=["BLEU-4"])["BLEU-4"] == pytest.approx(100)


def test_a_dataset_folder_may_name_its_clips_by_their_files(saved, tmp_path):
    saved("train.tsv", LAYOUTS["suffixes.tsv"])
    Features(dict.fromkeys(CLEAN, np.ones((2, 3)))).save(tmp_path / "features.h5")
    assert Dataset.open(tmp_path).table("train") == CLEAN


def test_a_stored_table_keeps_its_quotes(saved):
    assert read_table(saved("t.tsv", 'a\t"Stop"\nb\t"Go\nc\t12"\n')) == {
        "a": ['"Stop"'],
        "b": ['"Go'],
        "c": ['12"'],
    }


THREE = "b.mp4,a dog barks\nc.mp4,a cat eats\n"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "t.csv",
            f"video,caption\ncats/1.mp4,a cat\ndogs/1.mp4,a dog\n{THREE}",
            "line 3: .*both be the clip '1'",
        ),
        ("t.csv", f"video,caption\nb.avi,a cat\n{THREE}", "line 3: .*both be the clip 'b'"),
        ("t.csv", f"video,caption\n#NAME?,a goat\n{THREE}", "line 2: a spreadsheet"),
        ("t.csv", f"video,caption\n7.21E+18,a goat\n{THREE}", "line 2: a spreadsheet"),
        ("t.csv", "video,caption,notes\na,he runs, then jumps,\nb,a dog,\n", "line 2: expected 3"),
        ("t.csv", "video,caption,notes\na,he runs, then jumps\nb,a dog\n", "line 3: expected 3"),
        ("t.csv", f"Datei,Beschreibung\n{THREE}", "line 1: this may be a header"),
        ("t.csv", f"a.mp4,a goat\nvideo,caption\n{THREE}", "line 1: a row stands above"),
        ("t.csv", "video,caption,other\na,a dog,it is a dog\n", "--column caption=other"),
        ("t.csv", "video,clip,caption\na,1,x\na,2,y\nb,1,z\n", "tells all the clips apart"),
        ("t.csv", "video,captions\na,\"['a dog', 'a ho\"\n", "line 2: the list .* not whole"),
        ("t.csv", "video,captions\na,a dog | a hound\n", "many cells have '\\|'"),
        ("t.csv", "video,lang,caption\na,de,x\na,fr,y\n", "several languages"),
        (
            "t.csv",
            "video,caption,fold\na,x,1\nb,y,2\nc,z,1\n",
            "line 2: the column 'fold' could be a split",
        ),
        ("t.tsv", "a\t0\t5\ta goat\na\t9\t14\ta dog\n", "line 1: it is not clear"),
        ("t.json", '{"a": ["a dog"], "a": ["a cat"]}', "'a' twice"),
        ("t.json", '{"a": {"timestamps": [[0, 1]], "sentences": ["a dog"]}}', "must be one value"),
        ("t.json", '[{"id": 1, "caption": 7}]', "entry 1: a caption must be text"),
        ("t.json", "[" * 10**6, "limit of 50 levels"),
        ("t.jsonl", '{"id": 1, "text": "a"}\n{"id": 2, "te', "line 2 is not whole"),
    ],
    ids=lambda value: value[-30:],
)
def test_an_ambiguous_file_is_refused_with_its_cause(name, text, message, saved, prepared):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        prepared(saved(name, text))


def test_a_file_past_the_limit_is_refused_even_when_it_is_small_gzipped(saved, monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", 10**6)
    with pytest.raises(InputError, match="limit of 1 MB"):
        read_table(saved("t.json.gz", " " * 10**7))


@pytest.mark.parametrize(
    "text",
    ['a/1\t"Stop, it says\na/2\ta dog\na/3\ta ruler of 12"', 'a/1\t"Stop" it says\na/2\tx\na/3\ty'],
)
def test_a_quote_between_tabs_swallows_no_row(text, saved, prepared):
    assert sorted(everything(prepared(saved("t.tsv", f"video\tcaption\n{text}")))) == list("123")


def test_the_parts_of_one_video_are_different_clips(saved, prepared):
    text = "VideoID,Start,End,Description\nA,0,5,a goat\nA,40,45,a baker\nB,3,8,a kite\n"
    assert sorted(everything(prepared(saved("t.csv", text)))) == ["A_0_5", "A_40_45", "B_3_8"]


SPLIT = {"a": "train", "b": "val", "c": "test", "d": "test"}


@pytest.mark.parametrize(
    "files",
    [
        {"t.csv": rows("video,caption,set\n", [(c, "x", s) for c, s in SPLIT.items()])},
        {"t.csv": rows("video,Teil,caption\n", [(c, s.upper(), "x") for c, s in SPLIT.items()])},
        {"t.csv": rows("video,caption\n", [(f"{s}/{c}.mp4", "x") for c, s in SPLIT.items()])},
        {"train.tsv": "a\tx", "my_val.tsv": "b\tx", "test1.tsv": "c\tx\nd\tx"},
        {"t.json": '{"train": {"a": "x"}, "dev": {"b": "x"}, "test": {"c": "x", "d": "x"}}'},
        {
            "t.json": json.dumps(
                {
                    "videos": [{"video_id": c, "split": s} for c, s in SPLIT.items()],
                    "annotations": [{"video_id": c, "caption": "x"} for c in SPLIT],
                }
            )
        },
    ],
)
def test_a_users_own_split_is_kept(files, saved, prepared):
    dataset = prepared(*(saved(name, text) for name, text in files.items()))
    assert {clip: split for split, table in dataset.tables.items() for clip in table} == SPLIT


def test_two_clips_never_get_one_file():
    assert look_up(["aB", "Ab", "x.avi", "p/1", "q/1"], {"aB": 1, "X": 2, "1": 3}) == {
        "aB": 1,
        "x.avi": 2,
    }


def test_msvds_table_may_have_more_clips_than_there_are_videos(saved, tmp_path):
    lines = [(f"v{k:04}", 0, 9, "English", "a goat") for k in range(2089)]
    (videos := tmp_path / "videos").mkdir()
    for name, *_ in lines[:1970]:
        (videos / f"{name}_0_9.avi").touch()
    table = saved("corpus.csv", rows("VideoID,Start,End,Language,Description\n", lines))
    assert list(prepare("msvd", [table, videos], tmp_path / "out").counts.values()) == [
        1200,
        100,
        670,
    ]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.json", json.dumps(FIRSTS)),
        ("p.json", json.dumps({"results": {c: [{"sentence": t}] for c, t in FIRSTS.items()}})),
        (
            "p.tsv",
            rows(
                "", [(f"{c}.avi", f"<start> {t} <end> <pad>") for c, t in FIRSTS.items()], "\t", str
            ),
        ),
        ("p.csv", rows("id,reference,prediction\n", [(c, "a cow", t) for c, t in FIRSTS.items()])),
    ],
)
def test_predictions_score_as_their_words(name, text, saved):
    assert score(saved(name, text), CLEAN, metrics=["ROUGE-L"]) == {"ROUGE-L": 100}


def test_scripts_with_marks_and_without_spaces_are_scored_by_their_words():
    assert score({"a": "लड़की कील"}, {"a": "लड़का केला"}, metrics=["ROUGE-L"]) == {"ROUGE-L": 0}
    found = score({"a": "一只山羊爬上高墙"}, {"a": "一只山羊爬上矮墙"}, metrics=["ROUGE-L"])
    assert found == {"ROUGE-L": pytest.approx(87.5)}


PREMISES = ["A man runs, then jumps.", "A dog barks at a cat."]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.txt", "{}\n{}\n"),
        ("p.csv", "{}\n{}\n"),
        ("p.txt", "premise\n{}\n{}\n"),
        ("p.tsv", "1\t{}\n2\t{}\n"),
        ("p.tsv", "{}\tHe moves.\n{}\tIt is loud.\n"),
        ("p.csv", 'id,sentence\n7,"{}"\n9,{}\n'),
        ("p.tsv", "sentence1\tsentence2\n{}\tHe moves.\n{}\tIt is loud.\n"),
        ("p.json", '["{}", "{}"]'),
    ],
)
def test_premises_are_the_sentences(name, text, saved):
    assert read_list(saved(name, text.format(*PREMISES))) == PREMISES


def test_a_folder_that_lacks_its_features_is_not_taken_for_entailment(
    run, folders, saved, prepared, tmp_path
):
    prepared(saved("t.csv", "video,caption\nmy red car.mp4,a\nmy old cat.mp4,b\nmy big dog.mp4,c"))
    shutil.copytree(folders["captioning"], tmp_path / "bare", ignore=shutil.ignore_patterns("*.h5"))
    for folder in ("out", "bare"):
        with pytest.raises(InputError, match=r"has no features\.h5"):
            minimtvc.evaluate(run, tmp_path / folder)
    assert "ROUGE-L" in minimtvc.evaluate(run, folders["entailment"], metrics=["ROUGE-L"])


@pytest.mark.parametrize("shape", [(3, 4, 5), (3, 5)])
@pytest.mark.parametrize("form", ["npy", "npz", "h5", "folder"])
def test_features_as_they_are_published(form, shape, saved, prepared, tmp_path):
    ids, matrix = (
        ["c3.avi", "a1.avi", "-b2.avi"],
        np.random.default_rng(0).random(shape, np.float32),
    )
    path, options = tmp_path / f"all.{form}", {}
    if form == "npy":
        np.save(path, matrix)
        options["feature_ids"] = saved("ids.txt", "\n".join(ids))
    elif form == "npz":
        np.savez(path, feats=matrix, names=ids)
    elif form == "h5":
        with h5py.File(path, "w") as file:
            file["feats"], file["vids"] = matrix, ids
    else:
        path.mkdir()
        for clip, row in zip(ids, matrix, strict=True):
            np.save(path / f"{clip}.npy", row)
    features = prepared(saved("t.tsv", LAYOUTS["plain.tsv"]), path, **options).features
    np.testing.assert_array_equal(features.frames("a1"), np.atleast_2d(matrix[1]))


def test_a_matrix_needs_as_many_ids_as_it_has_rows(saved, prepared, tmp_path):
    np.save(tmp_path / "all.npy", np.ones((4, 5)))
    files = saved("t.tsv", LAYOUTS["plain.tsv"]), tmp_path / "all.npy"
    with pytest.raises(InputError, match="needs --feature-ids"):
        prepared(*files)
    with pytest.raises(InputError, match="there are 3 ids"):
        prepared(*files, feature_ids=saved("ids.txt", "\n".join(CLEAN)))


def test_a_shuffled_tar_gz_is_not_decompressed_again_for_each_clip(saved, prepared, tmp_path):
    generator = np.random.default_rng(0)
    with tarfile.open(tmp_path / "f.tar.gz", "w:gz", compresslevel=1) as archive:
        for k in generator.permutation(400):
            np.save(content := io.BytesIO(), generator.random((20, 256), np.float32))
            member = tarfile.TarInfo(f"feat/c{k}.npy")
            member.size = content.tell()
            archive.addfile(member, io.BytesIO(content.getvalue()))
    started = time.process_time()
    gzip.decompress((tmp_path / "f.tar.gz").read_bytes())
    once = time.process_time() - started
    prepared(saved("t.tsv", "".join(f"c{k}\ta cat\n" for k in range(400))), tmp_path / "f.tar.gz")
    assert time.process_time() - started < 80 * once  # seeking back takes about 250 times
