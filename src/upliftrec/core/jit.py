"""The one way that kernels are compiled."""

import inspect
import re
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., object])

# Enough freedom to vectorise sums, while infinities and NaN keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}
_IMPORTS = re.compile(r"^from (upliftrec\S*) import", re.MULTILINE)


def kernel(function: F) -> F:
    """Compile on first call and cache on disk. Kernels release the GIL, so threads run them."""
    # Numba notices changes only to a kernel's own file, and would go on running old copies of the
    # kernels that it calls after an upgrade. The name is part of the cache's key.
    function.__qualname__ += f"_{_fingerprint(function.__module__):08x}"
    compiled = numba.njit(nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function)
    with suppress(RuntimeError):  # With no writable folder anywhere, compile in each process.
        compiled.enable_caching()
    return cast(F, compiled)


@cache
def _fingerprint(module: str) -> int:
    """A checksum of a module's source, and of the package's modules that it imports."""
    source = inspect.getsource(sys.modules[module])
    imported = [_fingerprint(name) for name in _IMPORTS.findall(source) if name in sys.modules]
    return zlib.crc32(f"{source}{imported}".encode())
