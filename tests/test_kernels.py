"""The fused parts. With no GPU their bodies run on the CPU, inside the stand-in for CuPy."""

import importlib
import pkgutil
import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import VARIANTS, tiny_tasks
from kernels_on_cpu import entry

from minimtvc import kernels
from minimtvc.gradcheck import check_layer
from minimtvc.gradcheck.catalogue import TINY
from minimtvc.kernels import Elementwise, twinned
from minimtvc.kernels.adam import FusedAdam
from minimtvc.kernels.dropout import HashedDropout
from minimtvc.kernels.fusing import RowSum
from minimtvc.kernels.lstm import FusedLSTMCell
from minimtvc.kernels.softmax import FusedAttention, FusedCrossEntropy, FusedSmoothedCrossEntropy
from minimtvc.layers import CrossEntropy, Init, Linear, SmoothedCrossEntropy
from minimtvc.models import Model
from minimtvc.training import Trainer

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="the bodies are built with g++")

KERNELS = [
    value
    for module in pkgutil.iter_modules(kernels.__path__)
    for value in vars(importlib.import_module(f"minimtvc.kernels.{module.name}")).values()
    if isinstance(value, Elementwise | RowSum)
]


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("float64", 1e-11)])
@pytest.mark.parametrize(
    ("variant", "loss", "fused_loss"),
    [
        ("plain", CrossEntropy, FusedCrossEntropy),
        ("attention", SmoothedCrossEntropy, FusedSmoothedCrossEntropy),
    ],
)
def test_fused_parts_train_every_task_as_numpy_does(
    cupy, variant, loss, fused_loss, dtype, tolerance
):
    def updates(xp, optimizer, **parts):
        model = Model(replace(TINY, **VARIANTS[variant]), dtype=dtype, **parts).to(xp)
        tasks = tiny_tasks(model, captioning=1, prediction=1, entailment=1)
        done = Trainer(tasks, learning_rate=0.01, **optimizer).run(4)
        assert all(weight.grad.dtype == dtype for weight in model.parameters().values())
        return [(update.loss, update.grad_norm) for update in done]

    fused = {"cell": FusedLSTMCell, "attention": FusedAttention, "loss": fused_loss}
    found = updates(cupy, {"optimizer": FusedAdam}, **fused)
    np.testing.assert_allclose(found, updates(np, {}, loss=loss), rtol=tolerance)


@pytest.mark.parametrize(("factor", "launches"), [(2, 1), (2.0001, 0)])
def test_a_twin_runs_only_if_it_agrees_with_its_function(cupy, factor, launches, caplog):
    def fused(x):
        launched.append(x)
        return (Elementwise("doubled", "T x", "T y", "y = 2 * x;")(x),)

    launched, x = [], cupy.ones(3)
    function = twinned(kernels.Twin(fused, lambda draw: (draw(3),)))(lambda x: factor * x)
    function(x)  # the trial
    launched.clear()
    assert function(x).get().tolist() == [factor] * 3 and len(launched) == launches
    assert caplog.text.count("runs as written") == 1 - launches


def test_dropout_keeps_its_share_afresh_each_time_and_replays_by_seed(cupy):
    x, stream = cupy.ones((200, 200)), HashedDropout(0.3, np.uint64(1), cupy)
    first, second, again = (
        masks.forward(x)[0].get() > 0
        for masks in (stream, stream, HashedDropout(0.3, np.uint64(1), cupy))
    )
    assert first.mean() == pytest.approx(0.7, abs=0.01) and np.array_equal(first, again)
    for a, b in ((first, second), (first[:, 1:], first[:, :-1]), (first[1:], first[:-1])):
        assert (a & b).mean() == pytest.approx(0.49, abs=0.01)


def test_the_checker_takes_a_layer_and_inputs_on_the_gpu(cupy):
    x = cupy.asarray(np.random.default_rng(0).normal(size=(4, 3)))
    report = check_layer(Linear(3, 2, Init()).to(cupy), x)
    assert report.ok and set(report.findings) == {"x", "W", "b"}


def test_a_kernel_that_does_not_compile_stands_aside(cupy, caplog):
    broken = Elementwise("broken", "T x", "T y", "y = no_such_function(x);")
    double = twinned(kernels.Twin(lambda x: (broken(x),), lambda draw: (draw(3),)))(lambda x: 2 * x)
    assert double(cupy.ones(3)).get().tolist() == [2, 2, 2] and "runs as written" in caplog.text


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
def test_each_kernel_compiles_for_a_gpu(kernel, architecture):
    real = pytest.importorskip("cupy")
    from cupy_backends.cuda.libs import nvrtc

    try:
        nvrtc.getVersion()
    except Exception:
        pytest.skip("needs NVRTC: pip install nvidia-cuda-nvrtc")
    kernel.build(real)  # CuPy checks the parameters' names and types
    parts = (
        (kernel.inputs, "T total", f"total += {kernel.term};")
        if isinstance(kernel, RowSum)
        else kernel[1:]
    )
    source = "".join(
        f'extern "C" __global__ void run_{c_type}(void **arrays) {{ typedef {c_type} T;'
        f"long i = threadIdx.x; {entry(*parts)} }}"
        for c_type in ("float", "double")
    )
    program = nvrtc.createProgram(source, "kernel.cu", [], [])
    nvrtc.compileProgram(program, [f"-arch={architecture}"])
    assert b"run_float" in nvrtc.getCUBIN(program)
