import json
import math

import pytest

from minimtvc import InputError, score
from minimtvc.errors import ToolError
from minimtvc.evaluation.java import meteor_problem, ptb_tokenized

needs_java = pytest.mark.skipif(meteor_problem() is not None, reason="METEOR needs Java")
QUICK = ["BLEU-4", "ROUGE-L", "CIDEr-D"]
REFERENCES = {"a": ["a man rides a brown horse"], "b": ["two dogs play in the snow"]}


@needs_java
def test_the_published_scores_of_a_real_system(real_data, cli):
    scoring = real_data / "scoring"
    _, out, _ = cli("score", scoring / "scn.tsv", scoring / "references.tsv", "--json")
    published = {"BLEU-4": 51.1, "METEOR": 33.5, "ROUGE-L": 70.6, "CIDEr-D": 77.7}
    assert json.loads(out) == pytest.approx(published, abs=0.1)


@needs_java
def test_case_punctuation_and_separators_change_no_score(monkeypatch):
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-Duser.language=de -Duser.country=DE")
    predictions = {"a": "A man ||| rides\ra brown horse.", "b": "Two dogs\u2028play in the SNOW!"}
    perfect = {"BLEU-4": 100, "METEOR": 100, "ROUGE-L": 100, "CIDEr-D": 1000}
    assert score(predictions, REFERENCES) == pytest.approx(perfect)


def test_bleu_by_hand():
    found = score({"a": "a man rides a horse", "b": REFERENCES["b"][0]}, REFERENCES, metrics=QUICK)
    precisions = 11 / 11 * 8 / 9 * 6 / 7 * 4 / 5
    assert found["BLEU-4"] == pytest.approx(100 * math.exp(1 - 12 / 11) * precisions**0.25)


def test_an_empty_prediction_scores_nothing():
    found = score({"a": "", "b": "..."}, REFERENCES, metrics=QUICK)
    assert found == pytest.approx(dict.fromkeys(QUICK, 0), abs=1e-6)


def test_without_java_the_other_three_are_scored(no_java, caplog):
    assert list(score({"a": "a man", "b": "dogs"}, REFERENCES)) == QUICK
    assert len(caplog.records) == 1 and "METEOR is left out" in caplog.text


def test_a_java_that_dies_gives_a_message_and_no_hang(no_java, tmp_path):
    (tmp_path / "java").write_text('#!/bin/sh\n[ "$1" = -version ] || echo "no heap" >&2\n')
    (tmp_path / "java").chmod(0o755)
    with pytest.raises(ToolError, match="no heap"):
        score({"a": "a man", "b": "dogs"}, REFERENCES)


def test_a_single_clip_warns_about_cider(caplog):
    score({"a": "a man"}, {"a": REFERENCES["a"]}, metrics=QUICK)
    assert "CIDEr-D means nothing" in caplog.text


def test_missing_and_doubled_predictions_are_named(tmp_path):
    with pytest.raises(InputError, match=r"no prediction for 'b'.*ids are: 'a'"):
        score({"a": "a man"}, REFERENCES, metrics=QUICK)
    (tmp_path / "p.tsv").write_text("a\tone\na\ttwo\nb\tthree\n")
    with pytest.raises(InputError, match="several different predictions for 'a'"):
        score(tmp_path / "p.tsv", REFERENCES, metrics=QUICK)


def test_coco_results_and_annotations_score_like_tables(tmp_path):
    results = [{"image_id": 1, "caption": "a man rides"}, {"image_id": 2, "caption": "two dogs"}]
    notes = [{"image_id": str(k), "caption": t} for k, (t,) in enumerate(REFERENCES.values(), 1)]
    (tmp_path / "r.json").write_text(json.dumps(results))
    (tmp_path / "a.json").write_text(json.dumps({"annotations": notes}), encoding="utf-8-sig")
    expected = score({"a": "a man rides", "b": "two dogs"}, REFERENCES, metrics=QUICK)
    assert score(tmp_path / "r.json", tmp_path / "a.json", metrics=QUICK) == expected


@needs_java
def test_the_ptb_tokenizer_keeps_every_caption_on_its_own_clip():
    sentences = ["It's a well-known café.", "", "one\rtwo\u2028three ||| four", "Don't!"]
    assert ptb_tokenized(sentences) == [
        "it 's a well-known café",
        "",
        "one two three four",
        "do n't",
    ]
    predictions, references = {"a": "well known", "b": "x"}, {"a": "well-known", "b": "x"}
    assert score(predictions, references, metrics=["ROUGE-L"], tokenizer="ptb") == {"ROUGE-L": 50}
    assert score(predictions, references, metrics=["ROUGE-L"]) == {"ROUGE-L": 100}
