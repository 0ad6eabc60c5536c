"""Sixteen float32 numbers as one value inside kernels.

Numba unrolls short loops instead of vectorising them. These helpers hand LLVM whole vectors, which
it maps onto whatever registers the processor has. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from upliftrec._native.arrays import Int

WIDTH = 16
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_POINTER = types.CPointer(types.float32)
_INLINE: Any = {"forceinline": True}
_FLAGS = ("reassoc", "contract", "nsz")


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("lanes")


_lanes = _Lanes()


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _address(builder: Any, start: Any, index: Any) -> Any:
    """Where lanes `index` start, counting the memory from `start` as a flat run of lanes."""
    return builder.gep(builder.bitcast(start, _VECTOR.as_pointer()), [index])


def _holds_lanes(array: Any) -> bool:
    return bool(array.dtype == types.float32 and array.layout == "C")


def _operand(kind: Any) -> Any:
    """The type to ask for, so that Numba converts any other number to float32."""
    return _lanes if kind == _lanes else types.float32


def _widen(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


@intrinsic
def _load(_: Any, start: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(builder, *args), align=4)

    return _lanes(_POINTER, types.int64), emit


@intrinsic
def _store(_: Any, start: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(_widen(builder, args[2]), _address(builder, *args[:2]), align=4)

    return types.none(_POINTER, types.int64, _operand(value)), emit


def load(array: Any, index: Int) -> Any:
    """The run of 16 numbers at `index` in a C-contiguous float32 array."""
    raise TypeError("lanes exist only inside kernels")


def store(array: Any, index: Int, value: Any) -> None:
    """Write lanes, or one number 16 times, over the run at `index`."""
    raise TypeError("lanes exist only inside kernels")


@overload(load, jit_options=_INLINE)
def _choose_load(array, index):  # type: ignore[no-untyped-def]  # Numba compares the signatures.
    return (lambda array, index: _load(array.ctypes, index)) if _holds_lanes(array) else None


@overload(store, jit_options=_INLINE)
def _choose_store(array, index, value):  # type: ignore[no-untyped-def]
    if _holds_lanes(array):
        return lambda array, index, value: _store(array.ctypes, index, value)
    return None


def _reduction(name: str, *start: Any) -> Any:
    @intrinsic
    def reduce(_: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            kind = ir.FunctionType(ir.FloatType(), [*(x.type for x in start), _VECTOR])
            symbol = f"llvm.vector.reduce.{name}.v{WIDTH}f32"
            declared = [x for x in builder.module.functions if x.name == symbol]
            function = declared[0] if declared else ir.Function(builder.module, kind, symbol)
            return builder.call(function, [*start, args[0]], fastmath=(*_FLAGS, "nnan"))

        return types.float32(_lanes), emit

    return reduce


def _define(symbol: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            vectors = [_widen(builder, value) for value in args]
            return getattr(builder, instruction)(*vectors, flags=_FLAGS)

        return _lanes(_operand(left), _operand(right)), emit

    @overload(symbol)
    def choose(left, right):  # type: ignore[no-untyped-def]  # Numba compares the signatures.
        return (lambda left, right: apply(left, right)) if _lanes in (left, right) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")

total: Callable[[Any], float] = _reduction("fadd", ir.FloatType()(0.0))
largest: Callable[[Any], float] = _reduction("fmax")
