"""What other programs and the machine can do to us."""

import errno
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

from minimtvc import InputError, backend, score
from minimtvc.evaluation import java
from minimtvc.files import locked


@pytest.mark.skipif(java.meteor_problem() is not None, reason="METEOR needs Java")
def test_meteor_runs_under_a_path_with_a_space_and_an_accent(tmp_path, monkeypatch):
    folder = shutil.copytree(java._jar().parent, tmp_path / "José Luis")
    monkeypatch.setattr(java, "_jar", lambda: folder / "meteor-1.5.jar")
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    assert score({"a": "a dog runs"}, {"a": "a dog runs"}, metrics=["METEOR"]) == {"METEOR": 100}


@pytest.mark.skipif(os.name != "posix", reason="a limit on file size stands in for a full disk")
@pytest.mark.parametrize("room", [100, 20_000, 3_000_000])
def test_a_full_disk_under_hdf5_is_an_error_and_no_crash(tmp_path, room):
    program = f"""
import resource, h5py, numpy as np
from minimtvc.data import Features
resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))
Features({{str(k): np.random.rand(50, 500) for k in range(40)}}).save("f.h5")
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert done.returncode == 1 and b"Cannot write f.h5" in done.stderr.splitlines()[-1]
    assert list(tmp_path.iterdir()) == []


def test_ctrl_c_inside_a_write_of_hdf5_stops_cleanly(tmp_path):
    program = """
import signal, numpy as np
from minimtvc.data import Features, feature_files
write = feature_files._FailingQuietly.write
def interrupted(file, data):
    feature_files._FailingQuietly.write = write
    signal.raise_signal(signal.SIGINT)
    return write(file, data)
feature_files._FailingQuietly.write = interrupted
try:
    Features({str(k): np.random.rand(50, 500) for k in range(40)}).save("f.h5")
except KeyboardInterrupt:
    print("stopped")
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stdout.strip(), done.stderr) == (0, b"stopped", b"")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOTSUP, errno.ENOSYS])
def test_a_file_system_without_locks_still_admits_one_writer_at_most(tmp_path, monkeypatch, number):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    message = "cannot lock a file" + "|Taken. If you are sure" * (number == errno.ENOSYS)
    with (
        pytest.raises(InputError, match=message),
        locked(tmp_path / "l", ""),
        locked(tmp_path / "l", "Taken."),
    ):
        pass


def test_doctor_names_a_clash_of_cuda_versions(cli, monkeypatch):
    versions = {"cupy-cuda12x": "14.2.0", "cuda-toolkit": "13.0.2"}
    found = [SimpleNamespace(metadata={"Name": n}, version=v) for n, v in versions.items()]
    monkeypatch.setattr(backend, "metadata", SimpleNamespace(distributions=lambda: found))
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace())
    assert "torch has brought CUDA 13" in cli("doctor")[1]
