import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import upliftrec
from upliftrec._native.jit import step

CALLEE = """
from upliftrec._native.jit import step

@step
def first(values):
    return values[0] + {}
"""
CALLER = """
from upliftrec._native.jit import kernel
from upliftrec.callee import first

@kernel
def call(values):
    return first(values)
"""
SCRIPT = """
import numpy as np
from upliftrec.caller import call
print(call(np.array([10])), len(call.stats.cache_hits))
"""


@pytest.fixture
def package(tmp_path):
    """A copy of the compiler's settings, beside a kernel that calls into another file."""
    folder = tmp_path / "upliftrec"
    (folder / "_native").mkdir(parents=True)
    shutil.copy(Path(upliftrec.__file__).with_name("_native") / "jit.py", folder / "_native")
    (folder / "__init__.py").touch()
    (folder / "callee.py").write_text(CALLEE.format(1))
    (folder / "caller.py").write_text(CALLER)
    return folder


def result_and_cache_hits(package, **variables):
    env = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-B", "-c", SCRIPT]
    return subprocess.check_output(command, cwd=package.parent, env=env | variables).split()


def test_a_kernel_is_cached_until_a_callee_in_another_file_changes(package):
    assert result_and_cache_hits(package) == [b"11", b"0"]
    assert result_and_cache_hits(package) == [b"11", b"1"]
    (package / "callee.py").write_text(CALLEE.format(2))
    assert result_and_cache_hits(package) == [b"12", b"0"]


def test_a_kernel_runs_with_nowhere_to_write(package):
    blocked = package / "__pycache__"
    blocked.touch()  # A file in the folder's place stops root too, as permissions would not.
    homes = {"HOME": str(blocked), "XDG_CACHE_HOME": str(blocked)}
    assert result_and_cache_hits(package, **homes) == [b"11", b"0"]
    assert not list(package.parent.rglob("*.nbi"))


@step
def add_pair(into, pair):
    into[0] += pair[0][0] + pair[1][0]


def test_a_step_writes_to_its_arrays_and_neither_leaks_nor_frees_them():
    run = numba.njit(lambda into, left, right: add_pair(into, (left, right)))
    arrays = np.ones(1), np.full(1, 2.0), np.full(1, 3.0)
    run(*arrays)
    counts = list(map(sys.getrefcount, arrays))
    run(*arrays)
    assert arrays[0].tolist() == [11]
    assert list(map(sys.getrefcount, arrays)) == counts


@step
def last_of_each(line, grid):
    return line[-1] + grid[-1, -1]


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x.T, lambda x: x[:2, ::2]])
def test_a_step_reads_arrays_of_any_layout_and_ones_that_are_read_only(view):
    line, grid = np.array([0, 100]), view(np.arange(12.0).reshape(3, 4))
    line.flags.writeable = False
    run = numba.njit(lambda line, grid: last_of_each(line, grid))
    assert run(line, grid) == 100 + grid[-1, -1]
