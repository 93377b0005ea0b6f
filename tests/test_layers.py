import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from minimtvc import InputError, layers
from minimtvc.layers import (
    LSTM,
    RNN,
    AdditiveAttention,
    BiLSTM,
    CrossEntropy,
    Dropout,
    Embedding,
    Init,
    Packing,
    Recurrent,
    RNNCell,
    SquaredError,
    lstm,
)
from minimtvc.layers.lstm import sigmoid
from minimtvc.layers.softmax import softmax

normal = np.random.default_rng(0).normal


@given(st.lists(st.integers(1, 6), min_size=1, max_size=6), st.booleans())
def test_packing_keeps_reverses_and_ends_each_sequence(lengths, tight):
    packing = Packing(lengths, tight=tight)
    padded = np.arange(1, 1 + max(lengths) * len(lengths)).reshape(-1, len(lengths))
    rows = packing.pack(padded)
    assert len(rows) == (sum(lengths) if tight else padded.size)
    for b, n in enumerate(lengths):
        padding = [0] * (max(lengths) - n)
        assert list(packing.unpack(rows)[:, b]) == [*padded[:n, b], *padding]
        assert list(packing.unpack(rows[packing.reverse])[:, b]) == [*padded[:n, b][::-1], *padding]
        assert rows[packing.last][b] == padded[n - 1, b]


@pytest.mark.parametrize("lengths", [[], [2, 0], [1.5], [[1]]])
def test_impossible_lengths_are_refused(lengths):
    with pytest.raises(InputError, match="Lengths"):
        Packing(lengths)


def test_the_plain_rnn_loop_equals_the_cell_in_the_general_loop():
    plain, general = RNN(3, 4, Init(0, 0.8)), Recurrent(3, 4, Init(0, 0.8), RNNCell)
    x, h_0, d_h = normal(size=(5, 2, 3)), normal(size=(2, 4)), normal(size=(5, 2, 4))
    packing = Packing([5, 5])
    h, cache = plain.forward(x, h_0)
    (rows, _), packed_cache = general.forward(packing.pack(x), packing, (h_0,))
    np.testing.assert_allclose(packing.unpack(rows), h)
    plain.backward(d_h, cache)
    general.backward((packing.pack(d_h), None), packed_cache)
    np.testing.assert_allclose(general.cell.W_h.grad, plain.W_h.grad)


def test_the_bilstm_reads_a_short_sequence_from_its_own_end():
    layer, packing, x = BiLSTM(3, 2, Init(0, 0.8)), Packing([2, 5]), normal(size=(5, 2, 3))
    (h, _), _ = layer.forward(packing.pack(x), packing)
    (alone, _), _ = layer.leftward.forward(x[1::-1, 0], Packing([2]))
    np.testing.assert_allclose(packing.unpack(h)[:2, 0, 2:], alone[::-1])


def test_attention_gives_padding_no_weight():
    packing = Packing([1, 3])
    layer = AdditiveAttention(4, 2, Init(0, 0.8))
    _, (_, step) = layer.forward(normal(size=(2, 2)), normal(size=(4, 4)), packing)
    assert list(step.weights[0]) == [1, 0, 0] and step.weights[1].sum() == pytest.approx(1)


def test_losses_have_their_textbook_values():
    loss, _ = CrossEntropy().forward(
        np.log([[1.0, 3], [1, 1], [9, 1]]), np.array([1, 0, 1]), np.array([1, 1, 0])
    )
    assert loss == pytest.approx(-(np.log(0.75) + np.log(0.5)) / 2)
    assert SquaredError().forward(np.array([[1.0, 2], [3, 4]]), np.ones((2, 2)), clips=2)[0] == 7


def test_huge_scores_do_not_overflow():
    with np.errstate(over="raise", invalid="raise"):
        assert list(sigmoid(np.array([-1e4, 1e4]))) == [0, 1]
        assert list(softmax(np.array([1e4, -1e4]))) == [1, 0]
        assert CrossEntropy().forward(np.array([[1e4, 0.0]]), np.array([1]))[0] == 1e4


def test_dropout_keeps_the_mean_and_its_seed_replays_the_masks():
    x, stream = np.ones((200, 200)), Dropout(0.25, seed=3)
    first, second = stream.forward(x)[0], stream.forward(x)[0]
    assert first.mean() == pytest.approx(1, abs=0.01) and set(first.flat) == {0, 4 / 3}
    assert (first != second).any() and (Dropout(0.25, seed=3).forward(x)[0] == first).all()


@pytest.mark.parametrize("token", [-1, 5])
def test_a_token_id_out_of_range_is_named(token):
    with pytest.raises(InputError, match=f"Token id {token} "):
        Embedding(5, 2, Init()).forward(np.array([0, token]))
    with pytest.raises(InputError, match=f"Token id {token} "):
        CrossEntropy().forward(np.zeros((1, 5)), np.array([token]))


def test_float32_stays_float32():
    layer, packing = LSTM(3, 2, Init(dtype=np.float32)), Packing([2, 1])
    (h, _), cache = layer.forward(np.ones((3, 3), np.float32), packing)
    assert h.dtype == layer.backward((h, None), cache)[0].dtype == np.float32


def test_the_core_imports_nothing_but_numpy():
    program = """
import sys, sysconfig, numpy, numpy.random
sysconfig.get_paths()  # loads a part of the standard library whose name depends on the platform
before = set(sys.modules)
import minimtvc.layers, minimtvc.models, minimtvc.decoding, minimtvc.gradcheck
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout
    assert set(loaded.split()) - {"numpy", "_missing_stdlib_info"} == {"minimtvc"}


def test_a_first_call_on_a_number_or_a_list_works():
    assert lstm.sigmoid(0.0) == 0.5 and lstm.sigmoid([0, 0]).tolist() == [0.5, 0.5]
    assert layers.Softmax().forward([1, 1])[0].tolist() == [0.5, 0.5]
    assert layers.CrossEntropy().forward([[0, 0]], [1])[0] == pytest.approx(np.log(2))
    assert layers.SquaredError().forward([[1, 2]], [[1, 0]])[0] == 4
    assert set(layers.Dropout(0.5).forward([1] * 20)[0]) == {0, 2}
    linear = layers.Linear(2, 1, layers.Init())
    linear.backward([[1]], linear.forward([[3, 4]])[1])
    assert linear.W.grad.tolist() == [[3, 4]]
    assert layers.RNN(1, 2, layers.Init()).forward([[[1]]], [[0, 0]])[0].shape == (1, 1, 2)
    assert lstm.lstm_gates([[0, 0, 0, 0]], [[2]])[0][1].tolist() == [[1]]
