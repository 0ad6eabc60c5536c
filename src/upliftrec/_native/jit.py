"""The one way that kernels are compiled."""

import ast
import inspect
import re
import sys
import zlib
from collections.abc import Callable
from functools import cache, wraps
from itertools import compress
from typing import Any, TypeVar, cast

import numba
from numba.extending import intrinsic, overload

F = TypeVar("F", bound=Callable[..., object])

# Enough freedom to vectorise sums, while infinities and NaN keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}
_OPTIONS: Any = {"fastmath": _FAST_MATH, "error_model": "numpy"}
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

    It borrows the C-contiguous arrays that it is given, as counting references to them in a hot
    loop would cost more than the arithmetic. So it must not return one of them, or a view of one.
    Define it at the top level of a module.
    """
    source = inspect.getsource(function)  # Now, as an upgrade may change the file before a call.

    @wraps(function)
    def entry(*args: Any) -> Any:
        return function(*args)

    @overload(entry, jit_options=_OPTIONS | {"forceinline": True}, strict=False)
    def choose(*kinds: Any) -> Any:
        lent = [isinstance(x, numba.types.Array) and x.layout == "C" for x in kinds]
        return _borrowing(function, source, tuple(lent)) if any(lent) else function

    return cast(F, entry)


@cache
def _borrowing(function: Any, source: str, lent: tuple[bool, ...]) -> Any:
    """A copy of the function that starts by making each lent array a view with no owner to count.

    A wrapper would do the same, but Numba would then optimise every step twice.
    """
    tree = ast.parse(source)
    (definition,) = cast(list[ast.FunctionDef], tree.body)
    names = compress(inspect.signature(function).parameters, lent)
    views = "; ".join(f"{x} = _carray(_pointer({x}.ctypes), {x}.shape)" for x in names)
    definition.body[:0], definition.decorator_list = ast.parse(views).body, []
    scope = function.__globals__ | {"_carray": numba.carray, "_pointer": _pointer}
    ast.increment_lineno(tree, function.__code__.co_firstlineno - 1)
    exec(compile(tree, inspect.getfile(function), "exec"), scope)
    return scope[definition.name]


@intrinsic
def _pointer(_: Any, data: Any) -> Any:
    """`_pointer(array.ctypes)`: where an array's numbers start, as a C function would be told."""
    kind = numba.types.CPointer(data.dtype)
    return kind(kind), lambda context, builder, signature, args: args[0]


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
