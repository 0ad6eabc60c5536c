"""The one way that kernels are compiled."""

import inspect
import re
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

F = TypeVar("F", bound=Callable[..., object])

# Enough freedom to vectorise sums, while infinities and NaN keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}
_compile: Any = partial(numba.njit, nogil=True, fastmath=_FAST_MATH, error_model="numpy")
_IMPORTS = re.compile(r"^from (upliftrec\S*) import", re.MULTILINE)


class _Cache(FunctionCache):
    """Loads a kernel without importing Numba's compiler and SciPy, which takes half a second."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def kernel(function: F) -> F:
    """Compile on first call and cache on disk. Kernels release the GIL, so threads run them."""
    # Numba notices changes only to a kernel's own file, and would go on running old copies of the
    # kernels that it calls after an upgrade. The name is part of the cache's key.
    function.__qualname__ += f"_{_fingerprint(function.__module__):08x}"
    compiled = _compile(no_cfunc_wrapper=True)(function)
    with suppress(RuntimeError):  # With no writable folder anywhere, compile in each process.
        compiled._cache = _Cache(function)
    return cast(F, compiled)


def step(function: F) -> F:
    """A piece of a kernel that allocates nothing, and that only kernels may call.

    It keeps no reference counts, which in a hot loop cost more than the arithmetic.
    """
    bare = {
        "_nrt": False,
        "forceinline": True,
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
    }
    return cast(F, _compile(**bare)(function))


@cache
def _fingerprint(module: str) -> int:
    """A checksum of a module's source, and of the package's modules that it imports."""
    source = inspect.getsource(sys.modules[module])
    imported = [_fingerprint(name) for name in _IMPORTS.findall(source) if name in sys.modules]
    return zlib.crc32(f"{source}{imported}".encode())
