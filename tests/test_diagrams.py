import itertools

import matplotlib.pyplot as plt
import numpy as np
import pytest

from minimtvc.course import diagrams

offset = 0.5


@pytest.fixture
def shown(monkeypatch):
    plt.switch_backend("Agg")
    figures = []
    monkeypatch.setattr(plt, "show", lambda: figures.append(plt.gcf()))
    yield figures
    plt.close("all")


def worksheet(x, W, d_out):
    """A docstring is passed over."""
    z = x @ W.T + offset
    left, right = np.split(z, 2, axis=1)
    h = np.tanh(left) * right
    h += x
    out = h
    kept = {"W": W}

    d_h = d_out
    helper = 2 * d_h
    return out, kept, helper


def test_the_graph_holds_the_forward_lines_and_nothing_of_the_backward_ones():
    found = [
        (node.name, node.operations, {source.name for source in node.sources})
        for node in diagrams.nodes_of(worksheet)
        if node.kind != "input"
    ]
    assert found == [
        ("z", "@ +", {"x", "W", "offset"}),
        ("left", "split", {"z"}),
        ("right", "split", {"z"}),
        ("h", "tanh *", {"left", "right"}),
        ("h", "+", {"h", "x"}),
        ("out", "copy", {"h"}),
        ("d_out", "", {"out"}),
    ]


def test_arrows_go_one_column_to_the_right_and_pass_through_no_box():
    for column in diagrams.arrange(diagrams.nodes_of(worksheet), room=0.1):
        assert all(source.column == node.column - 1 for node in column for source in node.sources)
        for pair in itertools.combinations(column, 2):
            boxes = sum(node.kind != "bend" for node in pair)
            assert abs(pair[0].y - pair[1].y) > boxes * diagrams.HEIGHT / 2


def test_numbers_are_written_and_only_a_value_used_on_two_lines_is_thick(shown):
    diagrams.graph(worksheet, values={"z": 1.25}, gradients={"z": -7})
    (axes,) = shown[0].axes
    assert {"z", "d_out", "1.25", "-7"} <= {text.get_text() for text in axes.texts}
    assert sum(patch.get_linewidth() > 2 for patch in axes.patches) == 1


@pytest.mark.parametrize("draw", [diagrams.lstm_gates, diagrams.wirings])
def test_every_label_lies_inside_its_picture(shown, draw):
    draw()
    (figure,) = shown
    figure.canvas.draw()
    corners = [c for text in figure.axes[0].texts for c in text.get_window_extent().corners()]
    assert corners and all(figure.bbox.contains(*corner) for corner in corners)
