"""Make one column of Python's objects, or of pieces whose types differ."""

from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from upliftrec.data.limits import MAX_DEPTH, MAX_FIELDS

_LISTS = list, tuple, np.ndarray
_TYPES = {
    frozenset(): pl.Null,
    frozenset({str}): pl.String,
    frozenset({bool}): pl.Boolean,
    frozenset({int}): pl.Int64,
    frozenset({float}): pl.Float64,
    frozenset({int, float}): pl.Float64,
}


class MixedTypesError(ValueError):
    """Pieces of a column have no type in common. The arguments are two of their places."""


def from_objects(values: Sequence[Any], depth: int = 0) -> pl.Series:
    """Lists, records or plain values. Whatever mixes types becomes text, and nothing is dropped."""
    kinds = frozenset(map(type, values)) - {type(None)}
    if kinds in _TYPES:
        with suppress(TypeError, OverflowError, UnicodeError):
            return pl.Series(values, dtype=_TYPES[kinds])
    elif kinds == {np.ndarray} and len({getattr(x, "dtype", None) for x in values}) == 1:
        return pl.Series(values)
    elif depth < MAX_DEPTH and any(issubclass(kind, _LISTS) for kind in kinds):
        cells = list(map(_listed, values))
        flat = from_objects([*chain.from_iterable(cells)], depth + 1)
        return _as_lists(flat, np.fromiter(map(len, cells), np.int64, len(cells)), values)
    elif depth < MAX_DEPTH and kinds == {dict}:
        records = [x or {} for x in values]
        names = dict.fromkeys(chain.from_iterable(records))
        # Records that share few of their keys would take far more room as columns.
        is_dense = len(names) * len(records) <= 20 * sum(map(len, records)) + 1_000_000
        if 0 < len(names) <= MAX_FIELDS and is_dense:
            fields = {str(k): from_objects([x.get(k) for x in records], depth + 1) for k in names}
            return pl.DataFrame(fields).to_struct()
        if not names:
            return from_objects([None] * len(values))
    elif not any(issubclass(kind, (*_LISTS, dict)) for kind in kinds):
        with suppress(TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
            if (series := pl.Series(values)).dtype != pl.Object:
                return series
    return pl.Series([_as_text(x) for x in values], dtype=pl.String)


def _listed(cell: Any) -> Any:
    if isinstance(cell, _LISTS):
        return cell.tolist() if isinstance(cell, np.ndarray) else cell
    return () if cell is None else cell.split("|") if isinstance(cell, str) else (cell,)


def _as_lists(flat: pl.Series, lengths: np.ndarray, cells: Sequence[Any]) -> pl.Series:
    """`flat` cut into lists of these lengths, and null where `cells` has None."""
    rows = pl.DataFrame({"row": np.repeat(np.arange(len(lengths)), lengths), "value": flat})
    lists = rows.set_sorted("row").group_by("row", maintain_order=True).agg("value")["value"]
    place = np.where(lengths > 0, np.cumsum(lengths > 0) - 1, len(lists))
    place += np.fromiter((x is None for x in cells), bool, len(cells))
    return pl.concat([lists, pl.Series([[], None], dtype=lists.dtype)]).gather(place)


def _as_text(value: Any) -> str | None:
    if isinstance(value, list | tuple | set | np.ndarray):
        return "|".join(filter(None, map(_as_text, value)))
    if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:
        return str(int(value))
    if isinstance(value, Decimal) and value.is_finite() and value == value.to_integral_value():
        return f"{value.to_integral_value():f}"
    return None if value is None or value != value else str(value).encode(errors="replace").decode()


def joined(pieces: Sequence[pl.Series]) -> pl.Series:
    """The pieces end to end, in a type that loses nothing of any."""
    if len({x.dtype for x in pieces}) > 1:
        pieces = _alike(pieces)
    return pl.concat(pieces, rechunk=False) if len(pieces) > 1 else pieces[0]


def _alike(pieces: Sequence[pl.Series]) -> list[pl.Series]:
    filled = {k: x for k, x in enumerate(pieces) if x.null_count() < len(x)} or {0: pieces[0]}
    first = {x.dtype: k for k, x in reversed(filled.items())}
    try:
        if len(first) > 1:
            filled = dict(zip(filled, _converted([*filled.values()], [*first]), strict=True))
        blank = [x.clear().to_frame("x") for x in filled.values()]
        dtype = pl.concat(blank, how="vertical_relaxed")["x"].dtype
        return [
            filled[k].cast(dtype) if k in filled else pl.Series(dtype=dtype).clear(len(x))
            for k, x in enumerate(pieces)
        ]
    except (pl.exceptions.PolarsError, TypeError):
        one, *others = sorted(first.values())
        odd = (k for k in others if not pieces[k].dtype.is_numeric())
        raise MixedTypesError(one, next(odd, max(first.values()))) from None


def _converted(pieces: list[pl.Series], kinds: list[Any]) -> list[pl.Series]:
    """Pieces that Polars can widen to one type without changing what they mean."""
    if any(isinstance(kind, pl.List | pl.Array) for kind in kinds):
        return [_as_list(x) for x in pieces]
    if all(isinstance(kind, pl.Struct) for kind in kinds):
        return pieces
    if any(isinstance(kind, pl.String | pl.Categorical | pl.Enum) for kind in kinds):
        coding = next((kind for kind in kinds if isinstance(kind, pl.Categorical)), pl.String)
        return [x if x.dtype == coding else _text(x).cast(coding) for x in pieces]
    if all(isinstance(kind, pl.Datetime | pl.Date) for kind in kinds):
        return [x.dt.epoch("us").cast(pl.Datetime("us")) for x in pieces]
    if all(kind.is_numeric() or kind == pl.Boolean for kind in kinds):
        return pieces
    raise TypeError


def _as_list(piece: pl.Series) -> pl.Series:
    if isinstance(piece.dtype, pl.List | pl.Array):
        return piece.arr.to_list() if isinstance(piece.dtype, pl.Array) else piece
    cell = pl.first()
    return (
        piece.to_frame().select(pl.when(cell.is_not_null()).then(pl.concat_list(cell))).to_series()
    )


def _text(piece: pl.Series) -> pl.Series:
    if piece.dtype.is_nested():
        raise TypeError
    if piece.dtype.is_float():
        return piece.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return piece.cast(pl.String)
