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
from llvmlite import ir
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
    return _as_step(function, False)


def short_step(function: F) -> F:
    """A `step` whose loops run only a few times, and that never gives an array a negative index.

    Vectorising such loops, and checking each index for its sign, would more than double its time.
    """
    return _as_step(function, True)


def _as_step(function: F, is_short: bool) -> F:
    source = inspect.getsource(function)  # Now, as an upgrade may change the file before a call.

    @wraps(function)
    def entry(*args: Any) -> Any:
        return function(*args)

    @overload(entry, jit_options=_OPTIONS | {"forceinline": True}, strict=False)
    def choose(*kinds: Any) -> Any:
        lent = [isinstance(x, numba.types.Array) and x.layout == "C" for x in kinds]
        changes = any(lent) or is_short
        return _rewritten(function, source, tuple(lent), is_short) if changes else function

    return cast(F, entry)


@cache
def _rewritten(function: Any, source: str, lent: tuple[bool, ...], is_short: bool) -> Any:
    """A copy of the function that starts by making each lent array a view with no owner to count.

    A wrapper would do the same, but Numba would then optimise every step twice.
    """
    tree = ast.parse(source)
    (definition,) = cast(list[ast.FunctionDef], tree.body)
    for statement in definition.body if is_short else ():
        _shorten(statement)
    names = compress(inspect.signature(function).parameters, lent)
    views = "; ".join(f"{x} = _carray(_pointer({x}.ctypes), {x}.shape)" for x in names)
    definition.body[:0], definition.decorator_list = ast.parse(views).body, []
    scope = function.__globals__ | {"_carray": numba.carray, "_pointer": _pointer}
    scope |= {"_one_by_one": _one_by_one, "_unsigned": numba.types.uint64}
    ast.fix_missing_locations(tree)
    ast.increment_lineno(tree, function.__code__.co_firstlineno - 1)
    exec(compile(tree, inspect.getfile(function), "exec"), scope)
    return scope[definition.name]


def _shorten(statement: ast.stmt) -> None:
    def unsigned(index: ast.expr) -> ast.expr:
        if isinstance(index, ast.Tuple):
            return ast.Tuple([unsigned(x) for x in index.elts], ast.Load())
        is_fixed = isinstance(index, ast.Constant | ast.Slice)
        return index if is_fixed else ast.Call(ast.Name("_unsigned", ast.Load()), [index], [])

    for node in list(ast.walk(statement)):
        if isinstance(node, ast.For):
            node.body[:0] = ast.parse("_one_by_one()").body
        elif isinstance(node, ast.Subscript):
            node.slice = unsigned(node.slice)


@intrinsic
def _one_by_one(_: Any) -> Any:
    """An empty instruction, which keeps the loop around it from being vectorised."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)

    return numba.types.void(), emit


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
