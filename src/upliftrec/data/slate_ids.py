"""Slate ids as 31 bits that depend on the id alone, so that two tables can be compared."""

from collections.abc import Iterable
from zlib import crc32

import numpy as np
import polars as pl

from upliftrec._native.arrays import Array, Ints
from upliftrec.data import values
from upliftrec.data.ids import Ids
from upliftrec.data.tables import Column

_LIMIT = 2**31


def read_slates(column: Column, remedy: str) -> tuple[Ints, Ids | None]:
    """Integers that sort as the ids do. Unless they are the ids, also the ids that they index."""
    if column.plain is not None and column.plain.dtype.kind == "i":
        return _narrowed(column.plain), None
    if (few := Ids.read_few(column)) is not None and few[0].dtype == "String":
        return few[1], few[0]
    if column.values.dtype.is_temporal():  # The request's time serves as its id.
        column = Column(column.values.to_physical(), column.table)
    if column.values.dtype.is_signed_integer() and column.values.dtype != pl.Int128:
        values.require_values(column, remedy)
        return _narrowed(column.values), None
    ids, codes = Ids.read(column, remedy)
    return codes, ids


def shortened(slates: Ints, ids: Ids | None = None) -> Ints:
    """What `read_slates` gave, as int32. Small whole numbers stay, and others are hashed."""
    if ids is not None:
        words = hashed(ids.spelling.tobytes().split(b"\0")[:-1])
        return np.concatenate([shortened(ids.numbers), words])[slates]
    if slates.dtype == np.int32:
        return slates
    mixed = slates.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(33)
    return np.where(slates.view(np.uint64) < _LIMIT, slates, mixed.view(np.int64)).astype(np.int32)


def hashed(words: Iterable[bytes]) -> Ints:
    return np.array([crc32(word) >> 1 for word in words], np.int32)


def _narrowed(slates: pl.Series | Array) -> Ints:
    is_small = not len(slates) or (slates.min() >= 0 and slates.max() < _LIMIT)  # type: ignore[operator]
    return values.to_array(slates, np.int32 if is_small else np.int64)
