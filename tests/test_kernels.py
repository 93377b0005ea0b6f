"""The fused twins. With no GPU their bodies run on the CPU, inside the stand-in for CuPy."""

import importlib
import inspect
import pkgutil
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from kernels_on_cpu import entry

from minimtvc import kernels
from minimtvc.gradcheck import check_layer
from minimtvc.gradcheck.trees import leaves
from minimtvc.kernels import Elementwise, attach, grid, twinned
from minimtvc.kernels.twin import RowSum
from minimtvc.layers import Dropout, Init, Linear, lstm
from minimtvc.speed import shortcuts
from minimtvc.training import adam

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="the bodies are built with g++")

TWINS = {name: twin for name, (twin, _, _) in attach.TWINS.items()}
DEFINED = [
    value
    for module in pkgutil.iter_modules(kernels.__path__)
    for value in vars(importlib.import_module(f"minimtvc.kernels.{module.name}")).values()
]
KERNELS = [value for value in DEFINED if isinstance(value, Elementwise | RowSum)]
KERNELS.append(grid.copying_kernel(grid.JOINED_AT_ONCE))


def arguments_of(twin, xp, dtype=float):
    normal = np.random.default_rng(5).normal
    return twin.example(lambda *shape: xp.asarray(normal(0, 2, shape), dtype))


def test_every_twin_is_listed():
    assert {value for value in DEFINED if isinstance(value, kernels.Twin)} == {*TWINS.values()}


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-6), ("float64", 1e-14)])
@pytest.mark.parametrize("name", TWINS)
def test_a_twin_runs_and_matches_numpy(cupy, name, dtype, tolerance, caplog, monkeypatch):
    function, twin, launched = pkgutil.resolve_name(f"minimtvc.{name}"), TWINS[name], []
    launch = Elementwise.__call__
    monkeypatch.setattr(Elementwise, "__call__", lambda *a: launched.append(a) or launch(*a))
    function(*arguments_of(twin, cupy, dtype))  # the self-check
    launched.clear()

    on_cpu, on_gpu = (arguments_of(twin, xp, dtype) for xp in (np, cupy))
    expected, found = leaves([function(*on_cpu), on_cpu]), leaves([function(*on_gpu), on_gpu])
    assert (
        len(launched) == ("scores" not in name)
        and not caplog.text
        and list(expected) == list(found)
    )
    for name, array in found.items():
        if isinstance(array, cupy.ndarray):
            assert array.dtype == expected[name].dtype
            bound = tolerance * np.abs(expected[name]).max()
            np.testing.assert_allclose(array.get(), expected[name], atol=bound, rtol=0)


def forget_bias(z, c_previous):
    """A student's edit that the first step of a real run, where c is 0, would not show."""
    shift = np.repeat([0.0, 1, 0, 0], c_previous.shape[1])
    return inspect.unwrap(lstm.lstm_gates)(z + lstm.array_module(z).asarray(shift), c_previous)


def larger_epsilon(value, grad, mean, square, step, rate, beta1=0.9, beta2=0.999, epsilon=1e-8):
    inspect.unwrap(adam.adam_update)(
        value, grad, mean, square, step, rate, beta1, beta2, 10 * epsilon
    )


@pytest.mark.parametrize(
    ("edited", "twin"),
    [
        (forget_bias, TWINS["layers.lstm:lstm_gates"]),
        (larger_epsilon, TWINS["training.adam:adam_update"]),
    ],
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


@pytest.mark.parametrize("own", [*shortcuts.STAND_INS, *attach.STAND_INS], ids=lambda own: own.name)
def test_each_faster_version_is_for_todays_source(own):
    assert own.written_for in (None, own.digest()), "check it against the edit, then paste this"


EDITED_ADAM = """
import sys, numpy as np, strict_cupy
sys.modules["cupy"] = strict_cupy.module
from minimtvc import backend, layers, training
for xp in (backend.choose_device("gpu"), np):
    weight = layers.Parameter(xp.ones((400, 400), "float32"))
    training.Adam({"W": weight}, 0.5).step()
    print(backend.to_host(weight.value).max())
"""


@pytest.mark.parametrize(
    ("edit", "notices", "value"), [("grad = grad + 1e-12 * value", 2, 0.99995), ("# a note", 0, 1)]
)
def test_any_edit_to_the_code_in_a_file_counts_on_every_device(tmp_path, edit, notices, value):
    """A weight decay this small passes any trial on random numbers."""
    package = shutil.copytree(Path(kernels.__file__).parents[1], tmp_path / "minimtvc")
    file, line = package / "training/adam.py", "    mean += (1 - beta1)"
    file.write_text(file.read_text("utf-8").replace(line, f"    {edit}\n{line}"), "utf-8")
    for helper in ("strict_cupy.py", "kernels_on_cpu.py", "cuda_on_cpu.py"):
        shutil.copy(Path(__file__).with_name(helper), tmp_path)
    done = subprocess.run([sys.executable, "-c", EDITED_ADAM], cwd=tmp_path, capture_output=True)
    assert list(map(float, done.stdout.split())) == pytest.approx([value] * 2, abs=1e-6)
    assert done.stderr.count(b"runs as written") == notices


def test_a_helper_that_is_replaced_while_running_counts(cupy, monkeypatch):
    z, c = cupy.ones((2, 8)), cupy.ones((2, 2))
    assert lstm.lstm_gates(z, c)[0][0].get().all()
    monkeypatch.setattr(lstm, "sigmoid", lambda z: 0 * z)
    assert not lstm.lstm_gates(z, c)[0][0].get().any()


def test_dropout_keeps_its_share_afresh_each_time_and_replays_by_seed(cupy):
    x, stream = cupy.ones((200, 200)), Dropout(0.3, seed=1)
    first, second, again = (
        own.forward(x)[0].get() > 0 for own in (stream, stream, Dropout(0.3, 1))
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
