import math

import numpy as np
import pytest

from minimtvc.data import Sentences, Vocabulary
from minimtvc.data.vocabulary import END
from minimtvc.decoding import generate, perplexity, word_log_probabilities
from minimtvc.gradcheck import check_layer
from minimtvc.layers import Dropout, Init, LSTMCell
from minimtvc.models import NGramModel, RecurrentModel, WindowModel

VOCABULARY = Vocabulary(["a", "b", "c"])
A, B, C = VOCABULARY.encode("a b c")
TEXT = Sentences(["a b", "a b c a", "c"], VOCABULARY)
NEURAL = {
    "window": WindowModel(7, 2, 3, 4, Init(0, 0.8)),
    "rnn": RecurrentModel(7, 3, 4, Init(0, 0.8)),
    "lstm": RecurrentModel(7, 3, 2, Init(0, 0.8), LSTMCell),
}


def test_bigrams_by_hand():
    model = NGramModel(TEXT.ids, 7, n=2)
    (log_p,) = word_log_probabilities(model, [[A, B, END]])
    np.testing.assert_allclose(np.exp(log_p), [2 / 3, 2 / 3, 1 / 2])
    assert perplexity([log_p]) == pytest.approx(4.5 ** (1 / 3))
    assert perplexity(word_log_probabilities(model, [[B, END]])) == math.inf


def test_smoothing_shares_among_the_five_words_that_can_come_next():
    model = NGramModel(TEXT.ids, 7, n=3, k=1)
    assert model.probabilities([A])[B] == pytest.approx((2 + 1) / (2 + 5))
    np.testing.assert_allclose(model.probabilities([C, C]), [0, 0, 0.2, 0.2, 0.2, 0.2, 0.2])
    assert NGramModel(TEXT.ids, 7, n=1).probabilities([C, B])[A] == pytest.approx(3 / 10)


def test_a_long_context_can_only_recite():
    assert set(generate(NGramModel(TEXT.ids, 7, n=5), 50)) == set(map(tuple, TEXT.ids))


@pytest.mark.parametrize("name", NEURAL)
def test_gradients_and_that_reading_word_by_word_gives_the_training_loss(name):
    model, batch = NEURAL[name], TEXT.batch(range(3))
    assert check_layer(model, batch, Dropout(0.25), method="complex").ok
    stepwise = perplexity(word_log_probabilities(model, TEXT.ids))
    assert stepwise == pytest.approx(np.exp(model.forward(batch)[0]))
    assert len(set(generate(model, 20))) > 1


def test_a_window_sees_no_further_back():
    def last(name, first):
        return word_log_probabilities(NEURAL[name], [[first, B, C, END]])[0][-1]

    assert last("window", A) == last("window", C) and last("rnn", A) != last("rnn", C)
