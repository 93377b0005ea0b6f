"""Each test with the `cupy` fixture runs on the stand-in, and on a real GPU if there is one."""

import sys

import numpy as np
import pytest
import strict_cupy
from helpers import VARIANTS, tiny_model, tiny_tasks

import minimtvc
from minimtvc import InputError, backend
from minimtvc.backend import to_host
from minimtvc.gradcheck.catalogue import layer_examples
from minimtvc.training import Trainer
from minimtvc.trees import is_float, leaves, map_leaves


@pytest.mark.parametrize("name", [name for name in layer_examples() if name != "dropout"])
def test_each_layer_matches_numpy(cupy, name):
    results = []
    for xp in (np, cupy):
        layer, arguments = layer_examples()[name]
        moved = map_leaves(lambda _, a, xp=xp: xp.asarray(a) if is_float(a) else a, arguments)
        output, cache = layer.to(xp).forward(*moved)
        found = [
            output,
            layer.backward(output, cache),
            [p.grad for p in layer.parameters().values()],
        ]
        results.append([to_host(a) for a in leaves(found).values() if a is not None])
    for on_cpu, on_gpu in zip(*results, strict=True):
        np.testing.assert_allclose(on_gpu, on_cpu, atol=1e-12)


@pytest.mark.parametrize("variant", VARIANTS)
def test_training_matches_numpy(cupy, variant):
    models = [tiny_model(**VARIANTS[variant]).to(xp) for xp in (np, cupy)]
    for model in models:
        Trainer(tiny_tasks(model, captioning=1, prediction=1, entailment=1)).run(3)
    for name, parameter in models[1].parameters().items():
        assert isinstance(parameter.value, cupy.ndarray)
        expected = models[0].parameters()[name].value
        np.testing.assert_allclose(parameter.value.get(), expected, atol=1e-9)


def test_a_run_trains_resumes_and_decodes_on_either_device(cupy, train_tiny, folders, tmp_path):
    train_tiny(tmp_path, steps=3, device="gpu")
    train_tiny(tmp_path, steps=5, device="cpu", resume=True)
    run = train_tiny(tmp_path, steps=8, device="gpu", resume=True)
    assert sum(line.get("task") == "captioning" for line in run.log()) == 8
    for options in ({}, {"beam": 1}, {"temperature": 1.0}):
        on_cpu, on_gpu = (
            minimtvc.caption([run, run], folders["captioning"], device=device, **options)
            for device in ("cpu", "gpu")
        )
        assert on_cpu == on_gpu
    assert minimtvc.entail(run, "a red", device="gpu") == minimtvc.entail(
        run, "a red", device="cpu"
    )


def test_auto_takes_a_working_gpu(cupy):
    assert backend.choose_device("auto") is cupy


def test_without_a_gpu_auto_says_so_once_and_gpu_says_what_to_install(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "cupy", None)
    backend._announce_cpu.cache_clear()
    assert backend.choose_device("auto") is backend.choose_device("auto") is np
    assert caplog.text.count("Using NumPy") == 1
    with pytest.raises(InputError, match=r"not installed.*pip install"):
        backend.choose_device("gpu")


def test_the_stand_in_is_strict():
    xp, host = strict_cupy.module, np.ones(2)
    device = xp.ones(2)
    for misuse in (
        lambda: device + host,
        lambda: host * device,
        lambda: np.asarray(device),
        lambda: np.tanh(device),
        lambda: np.concatenate([device, device]),
        lambda: xp.tanh(host),
        lambda: xp.tanh([1.0]),
        lambda: xp.where(device > 0, [1, 2], 0),
        lambda: device == [1, 1],
        lambda: xp.concatenate([device, host]),
        lambda: device.sum(where=True),
        lambda: device.__setitem__(..., host),
    ):
        with pytest.raises(TypeError):
            misuse()
    assert (device == 1).get().tolist() == [True, True] and not (device != 1).get().any()
    assert not hasattr(xp, "errstate") and not hasattr(xp.random.default_rng(0), "normal")


def test_the_stand_in_offers_nothing_that_cupy_lacks():
    real = pytest.importorskip("cupy")
    assert {name for name in vars(strict_cupy.module) if name[0] != "_"} <= set(dir(real))
    assert {*strict_cupy.METHODS, *strict_cupy.ATTRIBUTES, "get"} <= set(dir(real.ndarray))
    assert set(strict_cupy.GENERATOR_METHODS) <= set(dir(real.random.Generator))
    assert hasattr(real.add, "at") and hasattr(real.random, "default_rng")
