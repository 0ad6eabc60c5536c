"""Sixteen float32 numbers as one value inside kernels.

Numba unrolls short loops instead of vectorising them. These helpers hand LLVM whole vectors, which
it maps onto whatever registers the processor has. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from upliftrec._native.arrays import Int

WIDTH = 16
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_FLAGS = ("reassoc", "contract", "nsz")


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("lanes")


_lanes = _Lanes()


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Where lanes `args[1]` start, counting the array as a flat run of lanes."""
    data = cgutils.create_struct_proxy(signature.args[0])(context, builder, value=args[0]).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [args[1]])


def _holds_lanes(array: Any) -> bool:
    return bool(array.dtype == types.float32 and array.layout == "C")


def _widen(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind == _lanes:
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_VECTOR(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


@intrinsic
def _load(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return (_lanes(array, types.int64), emit) if _holds_lanes(array) else None


@intrinsic
def _store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = _widen(context, builder, signature.args[2], args[2])
        builder.store(vector, _address(context, builder, signature, args), align=4)
        return context.get_dummy_value()

    return (types.none(array, types.int64, value), emit) if _holds_lanes(array) else None


def _reduction(name: str, *start: Any) -> Any:
    @intrinsic
    def reduce(_: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            kind = ir.FunctionType(ir.FloatType(), [*(x.type for x in start), _VECTOR])
            symbol = f"llvm.vector.reduce.{name}.v{WIDTH}f32"
            function = cgutils.get_or_insert_function(builder.module, kind, symbol)
            return builder.call(function, [*start, args[0]], fastmath=(*_FLAGS, "nnan"))

        return types.float32(_lanes), emit

    return reduce


def _define(symbol: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            pairs = zip(signature.args, args, strict=True)
            vectors = [_widen(context, builder, kind, value) for kind, value in pairs]
            return getattr(builder, instruction)(*vectors, flags=_FLAGS)

        return _lanes(left, right), emit

    @overload(symbol)
    def choose(left, right):  # type: ignore[no-untyped-def]  # Numba compares the signatures.
        return (lambda left, right: apply(left, right)) if _lanes in (left, right) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")

load = cast("Callable[[Any, Int], Any]", _load)
"""`load(array, k)`: the k-th run of 16 numbers in a C-contiguous float32 array."""
store = cast("Callable[[Any, Int, Any], None]", _store)
"""`store(array, k, value)`: write lanes, or one number 16 times, over the k-th run."""
total: Callable[[Any], float] = _reduction("fadd", ir.FloatType()(0.0))
largest: Callable[[Any], float] = _reduction("fmax")
