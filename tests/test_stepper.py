import xml.etree.ElementTree as ElementTree

import numpy as np
import pytest
from helpers import tiny_model

from minimtvc import InputError
from minimtvc.course.stepper import Stepper
from minimtvc.data import Pairs, Sequences, Vocabulary
from minimtvc.layers import LSTM, RNN, BiLSTM, Init, Packing

X, D_H = np.random.default_rng(0).normal(size=(2, 5, 4))
VOCABULARY = Vocabulary(["a", "<b>", "c"])


def words_in(svg):
    return [element.text for element in ElementTree.fromstring(svg).iter() if element.text]


def test_the_plain_rnns_shares_pile_up_to_its_gradient():
    rnn = RNN(4, 4, Init(0, 0.8))
    trace = Stepper.of_layer(rnn, X, D_H).trace
    assert not rnn.W_h.grad.any()
    h, cache = rnn.forward(X[:, None], np.zeros((1, 4)))
    rnn.backward(D_H[:, None], cache)
    np.testing.assert_allclose(trace.shares.sum(axis=0), rnn.W_h.grad)
    np.testing.assert_allclose(trace.activations["h"], h[:, 0])
    np.testing.assert_allclose(trace.arriving["h"], trace.from_loss + trace.from_next)


@pytest.mark.parametrize("direction", [None, "rightward", "leftward"])
def test_so_do_an_lstms_and_each_direction_of_a_bilstms(direction):
    layer = BiLSTM(4, 2, Init(0, 0.8)) if direction else LSTM(4, 4, Init(0, 0.8))
    trace = Stepper.of_layer(layer, X, D_H, direction=direction or "rightward").trace
    layer.backward((D_H, None), layer.forward(X, Packing([5]))[1])
    shown = getattr(layer, direction) if direction else layer
    np.testing.assert_allclose(trace.shares.sum(axis=0), shown.cell.W_h.grad)
    assert trace.inputs[0] == ("x5" if direction == "leftward" else "x1")
    assert "forget gate" in trace.activations


@pytest.mark.parametrize("weight", ["W_h", "attention.W_d", "attention.w", "context.W"])
def test_and_the_attentive_decoders(weight):
    graph, pair = (
        tiny_model().tasks["captioning"],
        Pairs(Sequences.of([X]), Sequences.of([[4, 5, 2]])),
    )
    stepper = Stepper.of_decoder(graph, pair, VOCABULARY, weight=weight)
    graph.backward(1.0, graph.forward(pair)[1])
    (parameter,) = (p for n, p in graph.decoder.parameters().items() if n.endswith(weight))
    np.testing.assert_allclose(stepper.trace.shares.sum(axis=0).ravel(), parameter.grad.ravel())
    assert stepper.trace.activations["attention"].shape == (3, 5) and "<b>" in words_in(
        stepper.svg(6)
    )


def test_the_running_sum_stands_under_each_share_that_has_been_added():
    stepper = Stepper.of_layer(LSTM(4, 4, Init(0, 0.8)), X, D_H)
    shares = stepper.trace.shares
    for t in range(5):
        sums = [f"{np.linalg.norm(shares[k:].sum(axis=0)):.2g}" for k in range(t, 5)]
        assert [word for word in words_in(stepper.svg(10 - t)) if word != "+"][t - 5 :] == sums
    assert [word for word in words_in(stepper.svg(7, 3)) if word[0] == "x"] == ["x3", "x4", "x5"]


def test_the_slider_works_with_no_kernel_and_a_narrow_window_gets_fewer_steps(tab):
    tab.set_content(Stepper.of_layer(LSTM(4, 4, Init(0, 0.8)), X, D_H)._repr_html_())
    picture, seen = tab.locator("img:visible"), []
    for _ in range(11):
        seen.append(picture.get_attribute("alt").partition(" of")[0])
        tab.click("text=Next")
    forward = [f"Forward, step {t}" for t in range(1, 6)]
    assert seen == forward + [f"Backward, step {t}" for t in (5, 4, 3, 2, 1, 1)]
    tab.click("text=Previous")
    assert "step 2" in picture.get_attribute("alt") and picture.bounding_box()["width"] > 600
    tab.set_viewport_size({"width": 500, "height": 800})
    tab.wait_for_function("document.images[8].naturalWidth == 422")


def test_wrong_shapes_and_names_are_refused():
    layer = LSTM(4, 4, Init())
    with pytest.raises(InputError, match="one sequence"):
        Stepper.of_layer(layer, X[:, None], D_H)
    with pytest.raises(InputError, match="only W_h"):
        Stepper.of_layer(layer, X, D_H, weight="W_x")
