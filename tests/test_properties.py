"""Seeded property tests: the layers over random shapes and lengths, the readers over odd text."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from minimtvc import InputError
from minimtvc.data import tokenize
from minimtvc.data.captions import read_list, read_table
from minimtvc.data.tables import write_table
from minimtvc.evaluation.metrics import read_predictions
from minimtvc.experiments.reproduce.experiment import load_experiment
from minimtvc.layers import Dropout, LSTMCell, RNNCell
from minimtvc.layers.packing import Pairs, Sequences
from minimtvc.models import Architecture, Model
from minimtvc.models.multitask import TASKS
from minimtvc.runs.config import load_config

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)
sizes = st.integers(1, 6)


@seeded
@given(
    st.sampled_from(TASKS),
    st.sampled_from([LSTMCell, RNNCell]),
    st.booleans(),
    st.tuples(sizes, sizes, sizes),
    st.lists(st.tuples(sizes, sizes), min_size=1, max_size=5),
)
def test_any_shape_has_the_gradient_of_the_complex_step(task, cell, attention, widths, lengths):
    generator, (F, E, H) = np.random.default_rng(0), widths
    architecture = Architecture(
        vocabulary_size=7,
        feature_size=F,
        embedding_size=E,
        hidden_size=H,
        attention=attention,
        init_range=0.6,
    )
    graph = Model(architecture, [task], dtype=float, cell=cell).tasks[task]

    def side(lengths, are_frames):
        draw = generator.normal if are_frames else lambda size: generator.integers(7, size=size[0])
        return Sequences.of(draw(size=(length, F)) for length in lengths)

    sources, targets = zip(*lengths, strict=True)
    batch = Pairs(side(sources, task != "entailment"), side(targets, task == "prediction"))
    graph.backward(1.0, graph.forward(batch, Dropout(0.2))[1])
    slope = 0
    for parameter in graph.parameters().values():
        direction = generator.normal(size=parameter.value.shape)
        slope += (parameter.grad * direction).sum()
        parameter.value = parameter.value + 1e-30j * direction
    assert graph.forward(batch, Dropout(0.2))[0].imag / 1e-30 == pytest.approx(slope, rel=1e-9)


ODD = "ab É\u0301İß字😀\t\r\n\v\f\x85\u2028\u2029\xa0\ufeff\"'|,;=\\"
sentences = st.text(ODD, max_size=12).filter(tokenize)


@seeded
@given(st.lists(st.lists(sentences, min_size=1, max_size=3), min_size=1, max_size=4), st.data())
def test_a_table_keeps_every_token_on_its_clip_however_it_is_saved(tmp_path_factory, texts, data):
    file = tmp_path_factory.getbasetemp() / "odd.tsv"
    table = {f"clip {number}": sentences for number, sentences in enumerate(texts)}
    write_table(file, table)
    line_end = data.draw(st.sampled_from([b"\n", b"\r\n", b"\r", b" \n\n"]))
    mark = data.draw(st.sampled_from([b"", b"\xef\xbb\xbf"]))
    file.write_bytes(mark + file.read_bytes().replace(b"\n", line_end))
    found, expected = (
        {key: list(map(tokenize, sentences)) for key, sentences in rows.items()}
        for rows in (read_table(file), table)
    )
    assert found == expected


FRAGMENTS = ["[[rows]]\n", "[data]\n", "mixing", "name", "seed", "sweep", "caption", "image_id"]
FRAGMENTS += ["=", '"', "[", "]", "{", "}", ":", ",", "1", "a", "\t", "\n", "\0", "null", "."]


@pytest.mark.parametrize(
    ("reader", "suffix"),
    [
        (read_table, "tsv"),
        (read_list, "txt"),
        (read_predictions, "json"),
        (load_config, "toml"),
        (load_experiment, "toml"),
    ],
)
@seeded
@given(st.binary(max_size=30) | st.lists(st.sampled_from(FRAGMENTS)).map("".join).map(str.encode))
def test_any_bytes_are_read_or_refused_by_the_files_name(tmp_path_factory, reader, suffix, content):
    file = tmp_path_factory.getbasetemp() / f"odd.{suffix}"
    file.write_bytes(content)
    try:
        reader(file)
    except InputError as error:
        assert file.name in str(error)
