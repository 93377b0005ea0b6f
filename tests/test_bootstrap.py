import json

import numpy as np
import pytest
from pycocoevalcap.cider.cider_scorer import CiderScorer
from test_scoring import QUICK, needs_java

from minimtvc import InputError, compare
from minimtvc.evaluation import Scorer
from minimtvc.evaluation.bootstrap import mean_score, paired_bootstrap, resample_counts

WORDS = ["a", "the", "man", "dog", "dogs", "hound", "rides", "riding", "runs", "in", "snow", "big"]


def corpus(generator, clips):
    def sentence():
        return " ".join(generator.choice(WORDS, generator.integers(4, 9)))

    return {f"clip{number}": [sentence() for _ in range(3)] for number in range(clips)}


def noisy(generator, references, errors=0.25):
    """A system that copies a reference, but gets some words wrong."""
    return {
        clip: " ".join(
            generator.choice(WORDS) if generator.random() < errors else word
            for word in texts[0].split()
        )
        for clip, texts in references.items()
    }


def cider_with_fixed_frequencies(predictions, references, drawn):
    whole = CiderScorer()
    for clip, texts in references.items():
        whole += (predictions[clip], texts)
    whole.compute_doc_freq()
    resample = CiderScorer()
    for clip in drawn:
        resample += (predictions[clip], references[clip])
    resample.document_frequency = whole.document_frequency
    return 100 * np.mean(resample.compute_cider())


@needs_java
def test_counts_times_statistics_equal_rescoring_the_resample():
    generator = np.random.default_rng(0)
    references = corpus(generator, 25)
    predictions = noisy(generator, references) | {"clip0": references["clip0"][1], "clip1": ""}
    with Scorer() as scorer:
        statistics = scorer.statistics(predictions, references)
        for counts in [np.ones(25), *resample_counts(generator, 5, 25)]:
            drawn = np.repeat(list(references), counts.astype(int))
            resample = (
                {k: table[c] for k, c in enumerate(drawn)} for table in (predictions, references)
            )
            expected = scorer.score(*resample)
            expected["CIDEr-D"] = cider_with_fixed_frequencies(predictions, references, drawn)
            found = {metric: mean_score([statistics], metric, counts) for metric in expected}
            assert found == pytest.approx(expected, rel=1e-9)


def test_p_and_the_interval_on_a_case_that_can_be_counted():
    """A wins one of four clips, which a resample draws k times: delta* = 25 k, k ~ B(4, 1/4)."""
    a, b = ({"ROUGE-L": np.array([[won, 1], [0, 1], [0, 1], [0, 1]])} for won in (1, 0))
    found = paired_bootstrap([a], [b])["ROUGE-L"]
    assert found[:5] == (25, 0, 25, 0, 75)
    assert found.p == pytest.approx(1 - 4 * 0.25 * 0.75**3, abs=0.005)  # all but k = 1
    assert paired_bootstrap([a, b], [b])["ROUGE-L"].difference == 12.5


def test_identical_systems_give_1_and_a_clear_gap_the_smallest_p():
    generator = np.random.default_rng(1)
    references = corpus(generator, 40)
    good, bad = noisy(generator, references, 0.05), noisy(generator, references, 0.9)
    for found in compare(good, good, references, samples=999, metrics=QUICK).values():
        assert (found.difference, found.low, found.high, found.p) == (0, 0, 0, 1)
    for found in compare(bad, good, references, samples=999, metrics=QUICK).values():
        assert found.low < found.difference < found.high < 0 and found.p == 1 / 1000
    with pytest.raises(InputError, match="System B: There is no prediction for 'clip1'"):
        compare(good, {"clip0": "a"}, references, metrics=QUICK)


def test_p_is_uniform_when_the_systems_are_exchangeable():
    generator = np.random.default_rng(2)
    references = corpus(generator, 100)
    a, b = (Scorer(QUICK).statistics(noisy(generator, references), references) for _ in "ab")
    p_values = []
    for trial in range(600):
        swap = generator.random((100, 1)) < 0.5
        sides = [[{m: np.where(s, a[m], b[m]) for m in QUICK}] for s in (swap, ~swap)]
        p_values.append([found.p for found in paired_bootstrap(*sides, 399, trial).values()])
    for level in (0.05, 0.2, 0.5):
        error = np.sqrt(level * (1 - level) / 600)
        assert np.mean(np.array(p_values) <= level, axis=0) == pytest.approx(level, abs=3 * error)


@needs_java
@pytest.mark.slow
def test_two_published_systems_differ_in_cider(real_data, cli):
    files = [real_data / "scoring" / f"{name}.tsv" for name in ("scn", "stat", "references")]
    found = json.loads(cli("compare", *files, "--json")[1])
    published = {"BLEU-4": (51.10, 47.53), "ROUGE-L": (70.55, 68.98), "CIDEr-D": (77.67, 67.27)}
    for metric, scores in published.items():
        assert (found[metric]["a"], found[metric]["b"]) == pytest.approx(scores, abs=0.1)
    assert found["METEOR"]["a"] == pytest.approx(33.54, abs=0.1) and found["CIDEr-D"]["p"] < 0.01
