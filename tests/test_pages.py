"""The report and the rating page, in a real browser where there is one."""

import json
import re
import shutil

import numpy as np
import pytest
from test_video import film

import minimtvc
from minimtvc import InputError
from minimtvc.data import Dataset
from minimtvc.evaluation import Scorer
from minimtvc.experiments.human_eval.tally import agreement
from minimtvc.experiments.report.diagnostics import gradient_cosines, scored

HOSTILE = "</script></td><img src=x onerror=\"document.title='run'\"> & $\\x$ café"


def table(path, rows):
    path.write_text("".join(f"{key}\t{text}\n" for key, text in rows.items()), encoding="utf-8")
    return path


def test_the_report_shows_every_picture_and_keeps_text_as_text(
    tab, run, train_tiny, folders, tmp_path, no_java
):
    other = train_tiny(tmp_path / "$_a <b>", {"model.attention": False}, seed=1)
    data = shutil.copytree(folders["captioning"], tmp_path / "moved")
    rows = (data / "test.tsv").read_text(encoding="utf-8")
    (data / "test.tsv").write_text(f"test0000\t{HOSTILE}\n{rows}", encoding="utf-8")
    tab.goto(minimtvc.report([run, other], tmp_path / "r.html", captioning=data).as_uri())

    assert tab.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert tab.locator("body > img").count() == 4 and tab.locator(".map").count() == 3
    assert HOSTILE in tab.text_content("body") and "$_a <b>" in tab.title()
    expected = minimtvc.evaluate(run, data)["ROUGE-L"]
    assert f"{expected:.1f} (" in tab.locator("table").first.locator("tr").nth(1).text_content()
    assert tab.locator(".group tr:has(td)").count() == 4
    for group in tab.locator(".group").all():
        title = group.locator("summary").first.text_content()
        for row in group.locator("tr:has(td)").all():
            first, second = map(int, re.findall(r"\((\d+)\)", row.text_content()))
            assert (first <= second) if title.startswith("$_a") else (first >= second)


def test_the_report_can_be_read_on_a_phone_and_its_maps_have_frames_and_one_scale(
    tab, run, tmp_path, no_java
):
    tab.set_viewport_size({"width": 390, "height": 800})
    tab.goto(minimtvc.report(run, tmp_path / "r.html").as_uri())
    boxes = [cell.bounding_box() for cell in tab.locator(".group td:visible").all()]
    assert boxes and max(box["x"] + box["width"] for box in boxes) <= 390
    first = tab.locator(".map").first
    word, cells = first.locator("tr").nth(1).locator("th"), first.locator("tr").nth(1).locator("td")
    assert word.bounding_box()["height"] >= 13 and first.locator("img").count() == cells.count()
    for cell in cells.all():
        opacity = float(re.search(r"148,([\d.]+)", cell.get_attribute("style"))[1])
        assert 100 * opacity == pytest.approx(int(cell.text_content()), abs=1)


def test_a_report_without_its_data_has_the_curves_and_says_so(train_tiny, folders, tmp_path):
    moved = shutil.copytree(folders["captioning"], tmp_path / "data")
    run = train_tiny(tmp_path / "run", captioning=moved, steps=2)
    shutil.rmtree(moved)
    page = minimtvc.report(run, tmp_path / "r.html").read_text(encoding="utf-8")
    assert page.count("<img") == 3 and "captioning data was not found" in page


def test_shuffling_exposes_a_model_that_ignores_its_input():
    references = {"a": ["one red dog"], "b": ["two blue cats"], "c": ["some green hens"]}
    scorer = Scorer(["ROUGE-L", "CIDEr-D"])
    right = scored({key: texts[0] for key, texts in references.items()}, references, scorer)
    blind = scored(dict.fromkeys(references, "one red dog"), references, scorer)
    assert (right.scores["ROUGE-L"], right.shuffled["ROUGE-L"]) == (100, 0)
    assert blind.scores == pytest.approx(blind.shuffled) and blind.by_clip["a"] > blind.by_clip["b"]


def test_the_cosine_is_taken_on_shared_parameters_alone(run, folders, monkeypatch):
    model = run.model()
    for task, sign in {"captioning": 1, "prediction": -3, "entailment": 2}.items():

        def backward(*_, graph=model.tasks[task], sign=sign):
            for parameter in graph.parameters().values():
                parameter.grad += sign * parameter.value

        monkeypatch.setattr(model.tasks[task], "backward", backward)
    cosines = gradient_cosines(run, model, {t: Dataset.open(f) for t, f in folders.items()})
    assert cosines == {
        "prediction": pytest.approx([-1] * 6, abs=1e-5),
        "entailment": pytest.approx([1] * 6, abs=1e-5),
    }


def test_a_rater_watches_answers_reloads_and_saves_and_the_tally_unblinds(tab, cli, tmp_path):
    (videos := tmp_path / "videos").mkdir()
    film(videos / "a.avi", range(0, 1000, 100), size=(34, 18), codec="mpeg4")
    film(videos / "b.mp4", range(0, 1000, 100))
    film(videos / "-c.mp4", range(0, 1000, 100), size=(33, 17), pixels="yuv444p")
    film(videos / "d.mov", range(0, 1000, 100), rotation=90)
    clips = ["a", "b", "-c", "d"]
    old = table(tmp_path / "old-system.tsv", dict.fromkeys(clips, HOSTILE))
    new = table(tmp_path / "new-system.tsv", dict.fromkeys(clips, "good"))
    assert (
        cli("human-eval", "export", old, new, "--videos", videos, "--out", tmp_path / "s")[0] == 0
    )
    page = tmp_path / "s/for-raters/index.html"
    assert "-system" not in page.read_text(encoding="utf-8")

    tab.goto(page.as_uri())
    tab.click("#save")
    assert "name first" in tab.text_content("#notice")
    tab.fill("#rater", "Zoë")
    places = []
    for item in range(4):
        tab.wait_for_function("document.querySelector('video').currentTime > 0")
        assert tab.evaluate("document.querySelector('video').duration") == pytest.approx(
            1, abs=0.15
        )
        texts = {place: tab.text_content(f"#{place}") for place in ("first", "second")}
        assert sorted(texts.values()) == [HOSTILE, "good"] and not tab.locator(":checked").count()
        places.append("first" if texts["first"] == "good" else "second")
        tab.check(f"[name=relevance][value={places[-1]}]")
        tab.check("[name=coherence][value=same]")
        tab.reload()
        assert tab.locator(":checked").count() == 2
        if item < 3:
            tab.click("#next")
    with tab.expect_download() as download:
        tab.click("#save")
    out = cli("human-eval", "tally", tmp_path / "s", download.value.path())[1]
    assert places.count("first") == 2 and "Zoë gave 8 of 8" in out
    assert "| new-system wins | 100.0% | 0.0% | 17.0% | 5.7% |" in out
    assert "| Not distinguishable | 0.0% | 100.0% |" in out


@pytest.fixture
def study(tmp_path):
    files = [
        table(tmp_path / f"{s}.tsv", {f"premise {n} is here": s for n in range(400)}) for s in "ab"
    ]
    minimtvc.export_ratings(*files, tmp_path / "study")
    return json.loads((tmp_path / "study/key.json").read_bytes())


def test_the_tally_counts_all_raters_and_refuses_a_wrong_or_repeated_file(study, tmp_path):
    def saved(rater, choices, id=study["study"]):
        answers = {n: {"relevance": c, "coherence": "same"} for n, c in enumerate(choices, 1)}
        (file := tmp_path / f"{rater}-{id}.json").write_text(
            json.dumps({"study": id, "rater": rater, "answers": answers}), encoding="utf-8-sig"
        )
        return file

    assert len(set(study["inputs"])) == 300 and sum(study["first"]) == 150
    for_a = [["first", "second"][leader] for leader in study["first"][:2]]
    files = [saved("x", for_a), saved("y", [for_a[0], "same"])]
    out = str(minimtvc.tally_ratings(tmp_path / "study", files))
    assert "| a wins | 75.0% | 0.0% | 6.7% | 0.7% |" in out and "agree | 50.0% | 100.0% |" in out
    assert "| Fleiss' kappa | -0.33 | undefined |" in out
    for extra, message in [
        (files[0], "both by 'x'"),
        (saved("z", [], id="other"), "another study"),
        (tmp_path / "a.tsv", "not a file that the rating page saved"),
    ]:
        with pytest.raises(InputError, match=message):
            minimtvc.tally_ratings(tmp_path / "study", [*files, extra])
    with pytest.raises(InputError, match="not empty"):
        minimtvc.export_ratings(tmp_path / "a.tsv", tmp_path / "b.tsv", tmp_path / "study")


def test_fleiss_kappa_by_hand():
    # Agreeing pairs: 3, 1 and 0 of 3. The verdicts' shares are 6/9, 2/9 and 1/9.
    observed, kappa = agreement(np.array([[3, 0, 0], [2, 1, 0], [1, 1, 1], [0, 1, 0]]))
    assert (observed, kappa) == pytest.approx((4 / 9, (4 / 9 - 41 / 81) / (1 - 41 / 81)))


def test_a_second_rater_starts_blank_and_the_first_can_go_on(tab, study, tmp_path):
    address = (tmp_path / "study/for-raters/index.html").as_uri()

    def answers_shown_to(page, rater):
        page.fill("#rater", rater)
        page.press("#rater", "Tab")
        return page.locator(":checked").count()

    tab.goto(address)
    tab.check("[name=relevance][value=first]")
    assert answers_shown_to(tab, "Ann") == 1 and answers_shown_to(tab, "Bo") == 0
    later = tab.context.new_page()
    later.goto(address)
    assert (later.input_value("#rater"), later.locator(":checked").count()) == ("", 0)
    assert answers_shown_to(later, "Ann") == 1


def test_each_run_is_scored_on_its_own_data(tab, run, train_tiny, folders, tmp_path, no_java):
    data = shutil.copytree(folders["captioning"], tmp_path / "other-data")
    (data / "test.tsv").write_text("test0000\tzebra\ntest0001\tyak\n", encoding="utf-8")
    other = train_tiny(tmp_path / "other", captioning=data)
    tab.goto(minimtvc.report([run, other], tmp_path / "r.html").as_uri())
    first, second = (tab.locator("table").first.locator("tr").nth(k).text_content() for k in (1, 2))
    assert f"{minimtvc.evaluate(run, folders['captioning'])['ROUGE-L']:.1f} (" in first
    assert "other-data" in second and second.count("0.0 (0.0)") == 3
