import hashlib
import http.server
import io
import json
import tarfile
import threading
import zipfile
from functools import partial

import numpy as np
import pytest

from minimtvc import InputError, prepare
from minimtvc.corpora import downloads
from minimtvc.data import Dataset, Features

NAMES = [f"{'-_aZ'[k % 4]}clip{k}_1_5" for k in range(1970)]
DESCRIPTIONS = "# A note\n\n" + "".join(f"{name} a dog runs\n" for name in NAMES)
TABLE = 'video,caption\n007,"A dog, running"\n-b,a cat\n1e5,a bird\n007,it runs\n'
CAPTIONS = {"007": ["A dog, running", "it runs"], "-b": ["a cat"], "1e5": ["a bird"]}


@pytest.fixture
def write(tmp_path):
    def write(files):
        for name, content in files.items():
            (path := tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "in"

    return write


@pytest.fixture
def out(tmp_path):
    return tmp_path / "data" / "set"


def everything(folder):
    return {
        key: texts for table in Dataset.open(folder).tables.values() for key, texts in table.items()
    }


def packed(kind, files):
    buffer = io.BytesIO()
    with (
        zipfile.ZipFile(buffer, "w")
        if kind == "zip"
        else tarfile.open(None, "w", buffer) as archive
    ):
        for name, text in files.items():
            if kind == "zip":
                archive.writestr(name, text)
            else:
                member = tarfile.TarInfo(name)
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


def snli_rows(*triples):
    fields = ("gold_label", "sentence1", "sentence2")
    return "".join(json.dumps(dict(zip(fields, triple, strict=True))) + "\n" for triple in triples)


def test_msvd_is_split_by_its_sorted_names_and_the_next_command_is_printed(cli, write, out):
    source = write({"AllVideoDescriptions.txt": DESCRIPTIONS, "README.txt": "About this corpus"})
    status, printed, _ = cli("prepare", "msvd", source, "--out", out)
    tables = Dataset.open(out).tables
    assert [sorted(tables[split]) for split in tables] == [
        part.tolist() for part in np.split(sorted(NAMES), [1200, 1300])
    ]
    assert status == 0 and "1,200     1,200" in printed and "Next: minimtvc extract" in printed
    assert "is left as it is" in cli("prepare", "msvd", source, "--out", out)[2]


def test_part_of_msvd_needs_the_mapping(write, out):
    labels = json.dumps([{"id": f"{name}.avi", "caption": ["a dog"]} for name in NAMES[:2]])
    with pytest.raises(InputError, match="cannot be derived from 2 clips"):
        prepare("msvd", write({"testing_label.json": labels}), out)
    assert not out.exists()
    mapping = f"{NAMES[0]} vid1200\r\n{NAMES[1]} vid1301\r\n{NAMES[2]} vid1201"
    prepare("msvd", write({"map.txt": mapping, "sents_val.txt": "vid1201\ta cat\n"}), out)
    assert Dataset.open(out).tables == {
        "train": {NAMES[0]: ["a dog"]},
        "val": {NAMES[2]: ["a cat"]},
        "test": {NAMES[1]: ["a dog"]},
    }


def test_a_courses_own_split_and_its_npy_features(write, out):
    def labels(names):
        return json.dumps([{"id": f"{name}.avi", "caption": ["a dog"]} for name in names])

    source = write(
        {"training_label.json": labels(NAMES[:4]), "testing_label.json": labels(NAMES[4:6])}
    )
    (source / "feat").mkdir()
    for k, name in enumerate(NAMES[:6]):
        np.save(source / "feat" / f"{name}.avi.npy", np.full((80, 3), k / 2))
    (source / "feat" / f"._{NAMES[0]}.avi.npy").write_text("macOS")
    prepared = prepare("msvd", source, out, course_split=True, backbone="vgg16")
    features = Dataset.open(out).features
    assert prepared.counts == {"train": 3, "val": 1, "test": 2} and not prepared.needs_features
    assert (features.frames(NAMES[3], 99) == np.full((80, 3), 1.5)).all()
    assert features.backbone == "vgg16.tv_in1k"


def test_features_from_hdf5_keep_their_provenance_and_bad_ones_are_refused(write, out, caplog):
    source = write({"captions.csv": TABLE + "extra,a fish\n"})
    Features(
        {f"{clip}.mp4": np.ones((2, 3)) for clip in CAPTIONS}, backbone="b", fps=2, weights="w"
    ).save(source / "f.h5")
    prepare("custom", source, out)
    assert Dataset.open(out).features.provenance == (3, "b", 2, "w") and everything(out) == CAPTIONS
    assert "having no features: 'extra'" in caplog.text
    np.save(source / "extra.npy", np.full((2, 3), np.nan))
    with pytest.raises(InputError, match="'extra' has NaN"):
        prepare("custom", source, out.with_name("other"))


def test_a_third_column_is_not_taken_for_part_of_a_caption(write, out):
    with pytest.raises(InputError, match="line 2: expected"):
        prepare("msvd", write({"sents.txt": "vid1\ta dog\nvid2\ta cat\tchecked\n"}), out)


def test_a_file_name_from_macos_matches_the_name_as_typed(write, out):
    videos = dict.fromkeys(["cafe\u0301.mov", "007.mov", "-b.mov"], "")
    prepare("custom", write({"t.csv": TABLE.replace("1e5", "caf\u00e9"), **videos}), out)
    assert "caf\u00e9" in everything(out)


def test_a_limit_keeps_the_proportions(write, out):
    prepared = prepare("msvd", write({"all.txt": DESCRIPTIONS}), out, limit=197)
    assert prepared.counts == {"train": 120, "val": 10, "test": 67}
    assert (out / "clips.txt").read_text().split() == list(everything(out))


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_an_archive_writes_only_inside_the_dataset_folder(write, out, tmp_path, kind):
    members = {"set/captions.csv": TABLE, f"{tmp_path}/007.avi": "1", "set/-b.avi": "2"}
    members |= {"./set/1e5.mp4": "3", "../../007.mp4": "4", "__MACOSX/set/._-b.avi": "5"}
    prepared = prepare("custom", write({f"all.{kind}": packed(kind, members)}), out)
    written = {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*.[am][vp][i4]")}
    assert written == {f"data/set/videos/{name}" for name in ("007.avi", "-b.avi", "1e5.mp4")}
    assert prepared.videos == [out / "videos"]


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("t.csv", TABLE),
        ("t.csv", "\ufeff" + TABLE.replace("\n", "\r\n\r\n")),
        ("t.csv", "My videos,\n,\n" + TABLE.replace("video,caption", "Video ID, CAPTION")),
        ("t.csv", TABLE.replace(",", ";").replace("dog;", "dog,")),
        ("t.csv", TABLE.replace("dog, ", "dog,\n")),
        (
            "t.tsv",
            "id\ttext\tfile_name\n1\tA dog, running\tclips/007.avi\n2\ta cat\t-b.MP4\n"
            "3\ta bird\t1e5\n4\tit runs\t007",
        ),
        (
            "t.json",
            json.dumps(
                {
                    "images": [
                        {"id": k, "file_name": f"{clip}.mp4"} for k, clip in enumerate(CAPTIONS)
                    ],
                    "annotations": [
                        {"image_id": k, "caption": t}
                        for k, texts in enumerate(CAPTIONS.values())
                        for t in texts
                    ],
                }
            ),
        ),
    ],
)
def test_a_caption_table_reads_the_same_however_it_was_saved(write, out, name, saved):
    assert prepare("custom", write({name: saved}), out).counts == {"train": 1, "val": 1, "test": 1}
    assert everything(out) == CAPTIONS


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (TABLE + "c,a dog, running\n", "line 6: expected 2 columns"),
        (TABLE + 'c,"a dog\nd,a cat\n', "line 6: a double quote is not closed"),
        (TABLE + 'c,"a dog\nclip2,a cat"\n', "line 6: .* not closed in its row"),
        (TABLE.encode("utf-16"), "not UTF-8"),
        (TABLE.encode("utf-16-le"), "zero bytes"),
        ("video,caption,split\na,x,train\na,y,test\n", "line 3: 'a' is in both train and test"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(write, out, saved, message):
    with pytest.raises(InputError, match=message):
        prepare("custom", write({"t.csv": saved}), out)


def test_mvad_refuses_lines_that_do_not_align(write, out):
    files = {f"{s}List.txt": f"/x/{s}1.avi\n/x/{s}2.avi\n" for s in ("Train", "Valid", "Test")}
    files |= {f"{s}Corpus.txt": "One. Two.\nThree.\n" for s in ("Train", "Valid", "Test")}
    prepare("mvad", write(files), out)
    assert Dataset.open(out).tables["val"] == {"Valid1": ["One. Two."], "Valid2": ["Three."]}
    with pytest.raises(InputError, match="wrong clips"):
        prepare("mvad", write({"TestCorpus.txt": "Three.\n"}), out.with_name("other"))


def test_ucf101_takes_list_1_in_either_spelling(write, out):
    listing = "HandstandPushups/v_HandstandPushups_g08_c01.avi 38\r\n"
    videos = {f"UCF-101/v_HandStandPushups_g0{k}_c01.avi": "" for k in (1, 8)}
    assert prepare("ucf101", write({"trainlist01.txt": listing, **videos}), out).counts == {
        "train": 1
    }
    assert [path.name for path in out.iterdir()] == ["clips.txt"]


def test_snli_regrouped_has_no_premise_in_two_splits(write, out):
    train = [("entailment", f"Premise {k}.", "one") for k in range(10)] + [
        ("neutral", "Premise 9.", "no")
    ]
    dev = [("entailment", f"premise {k}", "two") for k in range(4)] + [("-", "Premise 8.", "no")]
    source = write(
        {
            "snli.zip": packed(
                "zip", {"s_train.jsonl": snli_rows(*train), "s_dev.jsonl": snli_rows(*dev)}
            )
        }
    )
    assert prepare("snli", source, out).counts == {"train": 10, "val": 4, "test": 0}
    prepared = prepare("snli", source, out.with_name("multi"), multi_reference=True)
    assert prepared.counts == {"train": 6, "val": 2, "test": 2}
    assert everything(prepared.folder) == {
        f"Premise {k}.": ["one", "two"][: 1 + (k < 4)] for k in range(10)
    }


def test_download_checks_what_it_gets_and_says_where_to_put_the_file(write, out, monkeypatch):
    archive = packed("zip", {"snli_1.0_train.jsonl": snli_rows(("entailment", "A dog.", "It."))})
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=write({"snli.zip": archive}))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        base, checksum = (
            f"http://127.0.0.1:{server.server_port}",
            hashlib.sha256(archive).hexdigest(),
        )
        for name, known, why in [
            ("gone.zip", None, "HTTPError"),
            ("snli.zip", "0" * 64, "checksum"),
        ]:
            monkeypatch.setitem(downloads.DOWNLOADS, "snli", {f"{base}/{name}": known})
            with pytest.raises(InputError, match=f"{base}/{name}.*{why}.*downloads.{name}"):
                prepare("snli", [], out, download=True)
        monkeypatch.setitem(downloads.DOWNLOADS, "snli", {f"{base}/snli.zip": checksum})
        assert prepare("snli", [], out, download=True).counts["train"] == 1
        server.shutdown()
    assert prepare("snli", [], out.with_name("offline"), download=True).counts["train"] == 1


@pytest.mark.parametrize(
    ("corpus", "files", "counts", "captions"),
    [
        ("msvd", ["AllVideoDescriptions.txt"], [1200, 100, 670], 3940),
        ("msvd", ["corpus_val.csv", "youtube_mapping.txt"], [0, 100, 0], 4291),
        ("msvd", ["corpus_multilingual.csv", "youtube_mapping.txt"], [2, 0, 0], 3),
        ("msvd", ["sents_val_lc_nopunc.txt"], [0, 100, 0], 4290),
        ("msrvtt", [""], [20, 5, 10], 700),
        ("mvad", [""], [3, 2, 2], 7),
        ("ucf101", [""], [9537], 0),
        ("snli", ["snli_1.0_dev.jsonl"], [0, 62, 0], 62),
        ("snli", ["snli_1.0_dev.txt"], [0, 62, 0], 62),
    ],
)
def test_the_real_formats(real_data, out, corpus, files, counts, captions):
    prepared = prepare(corpus, [real_data / "formats" / corpus / file for file in files], out)
    assert list(prepared.counts.values()) == counts
    assert sum(map(len, everything(out).values())) == captions


def test_the_derived_msvd_split_is_the_published_one(real_data, out):
    folder = real_data / "formats" / "msvd"
    prepare("msvd", folder / "AllVideoDescriptions.txt", out)
    numbers = dict(
        line.split() for line in (folder / "youtube_mapping.txt").read_text().splitlines()
    )
    assert {numbers[clip] for clip in Dataset.open(out).tables["val"]} == {
        f"vid{n}" for n in range(1201, 1301)
    }
