"""The fused twins. With no GPU their bodies run on the CPU, inside the stand-in for CuPy."""

import importlib
import pkgutil
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import strict_cupy
from helpers import tiny_model
from kernels_on_cpu import entry

from minimtvc import kernels
from minimtvc.data.sequences import Pairs, Sequences
from minimtvc.gradcheck.trees import leaves
from minimtvc.kernels import Elementwise, twinned
from minimtvc.kernels import adam as adam_twins
from minimtvc.kernels import attention as attention_twins
from minimtvc.kernels import lstm as lstm_twins
from minimtvc.kernels import softmax as softmax_twins
from minimtvc.kernels.kernel import RowSum
from minimtvc.layers import attention, lstm, softmax
from minimtvc.training import Task, Trainer, adam

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="the bodies are built with g++")

TWINS = {
    lstm.lstm_gates: lstm_twins.GATES,
    lstm.lstm_gates_backward: lstm_twins.GATES_BACKWARD,
    attention.attention_hidden: attention_twins.HIDDEN,
    attention.attention_hidden_backward: attention_twins.HIDDEN_BACKWARD,
    softmax.softmax: softmax_twins.SOFTMAX,
    softmax.softmax_backward: softmax_twins.SOFTMAX_BACKWARD,
    softmax.log_softmax: softmax_twins.LOG_SOFTMAX,
    softmax.cross_entropy_backward: softmax_twins.CROSS_ENTROPY_BACKWARD,
    adam.adam_update: adam_twins.ADAM_UPDATE,
}
DEFINED = [
    value
    for module in pkgutil.iter_modules(kernels.__path__)
    for value in vars(importlib.import_module(f"minimtvc.kernels.{module.name}")).values()
]
KERNELS = [value for value in DEFINED if isinstance(value, Elementwise | RowSum)]


def arguments_of(twin, xp, dtype=float):
    normal = np.random.default_rng(5).normal
    return twin.example(lambda *shape: xp.asarray(normal(0, 2, shape), dtype))


def test_every_twin_is_listed():
    assert {value for value in DEFINED if isinstance(value, kernels.Twin)} == {*TWINS.values()}


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-6), ("float64", 1e-14)])
@pytest.mark.parametrize("function", TWINS, ids=lambda function: function.__name__)
def test_a_twin_runs_and_matches_numpy(cupy, function, dtype, tolerance, caplog, monkeypatch):
    launched = []
    launch = Elementwise.__call__
    monkeypatch.setattr(Elementwise, "__call__", lambda *a: launched.append(a) or launch(*a))
    function(*arguments_of(TWINS[function], cupy, dtype))  # the self-check
    launched.clear()

    on_cpu, on_gpu = (arguments_of(TWINS[function], xp, dtype) for xp in (np, cupy))
    expected, found = leaves([function(*on_cpu), on_cpu]), leaves([function(*on_gpu), on_gpu])
    assert len(launched) == 1 and not caplog.text and list(expected) == list(found)
    for name, array in found.items():
        if isinstance(array, cupy.ndarray):
            assert array.dtype == expected[name].dtype
            bound = tolerance * np.abs(expected[name]).max()
            np.testing.assert_allclose(array.get(), expected[name], atol=bound, rtol=0)


def forget_bias(z, c_previous):
    """A student's edit that the first step of a real run, where c is 0, would not show."""
    shift = np.repeat([0.0, 1, 0, 0], c_previous.shape[1])
    return lstm.lstm_gates.__wrapped__(z + lstm.array_module(z).asarray(shift), c_previous)


def larger_epsilon(value, grad, mean, square, step, rate, beta1=0.9, beta2=0.999, epsilon=1e-8):
    adam.adam_update.__wrapped__(value, grad, mean, square, step, rate, beta1, beta2, 10 * epsilon)


@pytest.mark.parametrize(
    ("edited", "twin"), [(forget_bias, lstm_twins.GATES), (larger_epsilon, adam_twins.ADAM_UPDATE)]
)
def test_an_edit_to_the_plain_function_is_never_bypassed(cupy, edited, twin, caplog):
    function = twinned(twin)(edited)
    for _ in range(2):
        on_cpu, on_gpu = arguments_of(twin, np), arguments_of(twin, cupy)
        expected, found = (
            leaves([edited(*on_cpu), on_cpu[0]]),
            leaves([function(*on_gpu), on_gpu[0]]),
        )
    for name, array in found.items():
        if array is not None:
            np.testing.assert_allclose(array.get(), expected[name], atol=1e-13, rtol=0)
    assert caplog.text.count(f"{edited.__name__} runs as written") == 1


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


class OneBatch:
    def __init__(self, task, feature_size):
        def sequences(length, are_frames):
            item = np.ones(feature_size) if are_frames else 4
            return Sequences.of([[item] * length, [item] * 2])

        source, target = {"captioning": (50, 16), "prediction": (40, 10), "entailment": (30, 14)}[
            task
        ]
        self.pairs = Pairs(
            sequences(source, task != "entailment"), sequences(target, task == "prediction")
        )

    def __len__(self):
        return 1

    def batch(self, _):
        return self.pairs


@pytest.mark.parametrize("cupy", ["stand-in"], indirect=True)
@pytest.mark.parametrize("task", ["captioning", "prediction", "entailment"])
def test_a_step_waits_once_and_makes_the_calls_that_the_docs_say(cupy, task, monkeypatch):
    model, counts = tiny_model().to(cupy), []
    examples = OneBatch(task, model.architecture.feature_size)
    trainer = Trainer([Task(task, model.tasks[task], examples)], dropout=0.5, clip_norm=1e-3)
    for switch in ("1", "0"):
        monkeypatch.setenv("MINIMTVC_KERNELS", switch)
        trainer.update()
        strict_cupy.tally.clear()
        trainer.update()
        counts.append(strict_cupy.tally["calls"])
        assert strict_cupy.tally["waits"] == 1
    page = Path(__file__).parents[1].joinpath("docs/performance.md").read_text(encoding="utf-8")
    row = re.search(rf"\| {task} \| \d+ and \d+ \| (.*) \|", page)[1]
    assert row == f"{counts[0]:,} | {counts[1]:,} | {strict_cupy.tally['uploads']} | 1"
