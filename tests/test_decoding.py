import itertools

import numpy as np
import pytest
from helpers import VARIANTS, tiny_model

from minimtvc import InputError
from minimtvc.data import Pairs, Sequences
from minimtvc.data.vocabulary import END, PAD, START, UNKNOWN
from minimtvc.decoding import Ensemble, beam_search, greedy, sample
from minimtvc.gradcheck.catalogue import tiny_batch

SOURCE = tiny_batch("captioning", np.random.default_rng(0)).source
WORDS = (4, 5, 6)


def captioner(seed=0, **changes):
    return tiny_model(seed, hidden_size=6, init_range=1.5, **changes).tasks["captioning"]


def clip(b):
    return Sequences.of([SOURCE.values[: SOURCE.lengths[b], b]])


def words_of(hypotheses):
    return [hypothesis.words for hypothesis in hypotheses]


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("seed", range(4))
def test_beam_1_is_greedy(seed, variant):
    graph = captioner(seed, **VARIANTS[variant])
    assert words_of(beam_search(graph, SOURCE, width=1)) == words_of(greedy(graph, SOURCE))


@pytest.mark.parametrize("seed", range(3))
def test_a_wide_beam_is_exhaustive_search(seed):
    graph = captioner(seed)
    sentences = [(*s, END) for n in (1, 2, 3) for s in itertools.product(WORDS, repeat=n)]
    for b, found in enumerate(beam_search(graph, SOURCE, width=200, max_words=4)):
        # The training loss is minus the log-probability over the length.
        scores = {s: -graph.forward(Pairs(clip(b), Sequences.of([s])))[0] for s in sentences}
        assert found.words == max(scores, key=scores.get)
        assert found.score == pytest.approx(max(scores.values()))


@pytest.mark.parametrize("search", [greedy, beam_search])
def test_batch_mates_change_no_caption(search):
    graph = captioner(2)
    assert words_of(search(graph, SOURCE)) == [search(graph, clip(b))[0].words for b in range(3)]


@pytest.mark.parametrize("search", [greedy, beam_search, sample])
def test_a_model_that_never_ends_and_loves_special_tokens_still_gives_words(search):
    graph = captioner()
    graph.decoder.output.b.value[[END, PAD, START, UNKNOWN]] = -1e4, 50, 50, 50
    for hypothesis in search(graph, SOURCE, max_words=30):
        assert len(hypothesis.words) == 30 and set(hypothesis.words) <= set(WORDS)


@pytest.mark.parametrize("temperature", [0.5, 2])
def test_samples_follow_the_tempered_probabilities(temperature):
    graph, many = captioner(1), Sequences.of([clip(0).values[:, 0]] * 4000)
    log_p, _ = graph.advance(graph.begin(clip(0)), np.array([START]))
    expected = np.exp(log_p[0, list(WORDS)] / temperature)
    drawn = [h.words[0] for h in sample(graph, many, temperature=temperature, max_words=1)]
    shares = np.bincount(drawn, minlength=7)[4:] / 4000
    np.testing.assert_allclose(shares, expected / expected.sum(), atol=0.025)


def test_an_ensemble_averages_probabilities_and_not_their_logarithms():
    members, start = [captioner(0), captioner(1, attention=False)], np.full(3, START)
    alone = [np.exp(member.advance(member.begin(SOURCE), start)[0]) for member in members]
    ensemble = Ensemble(members)
    together = np.exp(ensemble.advance(ensemble.begin(SOURCE), start)[0])
    np.testing.assert_allclose(together, np.mean(alone, axis=0))
    twins = Ensemble([members[0], members[0]])
    assert words_of(beam_search(twins, SOURCE)) == words_of(beam_search(members[0], SOURCE))


def test_impossible_settings_are_refused():
    with pytest.raises(InputError, match="beam width"):
        beam_search(captioner(), SOURCE, width=0)
    with pytest.raises(InputError, match="temperature"):
        sample(captioner(), SOURCE, temperature=0)
