import subprocess
import sys

# A kernel that allocates and returns an array, in a process of its own.
SCRIPT = """
import sys
import numpy as np
from upliftrec._native.hashtable import Lookup
print(Lookup(np.array([3, 5]))(np.array([5, 4])).tolist(), "numba.np.arraymath" in sys.modules)
"""


def test_a_cached_kernel_runs_without_the_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    command = [sys.executable, "-c", SCRIPT]
    first, second = (subprocess.check_output(command, text=True).strip() for _ in range(2))
    assert (first, second) == ("[1, -1] True", "[1, -1] False")
