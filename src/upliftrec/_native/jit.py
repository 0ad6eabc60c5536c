"""The one way that kernels are compiled."""

import inspect
import re
import sys
import zlib
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeVar, cast

import numba
from numba.core import cgutils
from numba.extending import intrinsic, overload, register_jitable

F = TypeVar("F", bound=Callable[..., object])

# Enough freedom to vectorise sums, while infinities and NaN keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}
_OPTIONS: dict[str, Any] = {"fastmath": _FAST_MATH, "error_model": "numpy"}
_IMPORTS = re.compile(r"^from (upliftrec\S*) import", re.MULTILINE)


def kernel(function: F) -> F:
    """Compile on first call and cache on disk. Kernels release the GIL, so threads run them."""
    # Numba notices changes only to a kernel's own file, and would go on running old copies of the
    # kernels that it calls after an upgrade. The name is part of the cache's key.
    function.__qualname__ += f"_{_fingerprint(function.__module__):08x}"
    try:
        return cast(F, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))
    except RuntimeError:  # With no writable folder anywhere, compile in each process.
        return cast(F, numba.njit(nogil=True, **_OPTIONS)(function))


def step(function: F) -> F:
    """A piece of a kernel, compiled into each kernel that calls it. To Python it stays Python.

    It borrows the arrays that it is given, as counting references to them in a hot loop would cost
    more than the arithmetic. So it must not return one of them, or a view of one.
    """
    options: Any = {"forceinline": True, **_OPTIONS}
    body = register_jitable(**options)(function)

    def borrowing(*args: Any) -> Any:
        return body(*_borrow(args))  # type: ignore[call-arg]  # Numba passes the first.

    # Machine code is linked by name, and cached code comes from other processes.
    borrowing.__qualname__ = f"{function.__module__}.{function.__qualname__}.borrowing"

    @wraps(function)
    def entry(*args: Any) -> Any:
        return function(*args)

    @overload(entry, jit_options=options, strict=False)
    def choose(*kinds: Any) -> Any:
        return borrowing if any(isinstance(x, numba.types.Array) for x in kinds) else function

    return cast(F, entry)


@intrinsic
def _borrow(_: Any, kinds: Any) -> Any:
    """A tuple with each array made a view that has no owner, and so no count to keep."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = args[0]
        for place, kind in enumerate(kinds):
            if isinstance(kind, numba.types.Array):
                value = builder.extract_value(values, place)
                array = cgutils.create_struct_proxy(kind)(context, builder, value=value)
                array.meminfo = array.meminfo.type(None)
                values = builder.insert_value(values, array._getvalue(), place)
        context.nrt.incref(builder, kinds, values)  # Numba releases whatever else has an owner.
        return values

    return kinds(kinds), emit


@cache
def _fingerprint(module: str) -> int:
    """A checksum of a module's source, and of the package's modules that its imports lead to."""
    found = [module]
    for name in found:
        found += [other for other in _read(name)[1] if other not in found and other in sys.modules]
    return zlib.crc32(str([_read(name)[0] for name in found]).encode())


@cache
def _read(module: str) -> tuple[int, list[str]]:
    """A checksum of a module's own source, and the package's modules that it imports from."""
    source = inspect.getsource(sys.modules[module])
    return zlib.crc32(source.encode()), list(dict.fromkeys(_IMPORTS.findall(source)))
