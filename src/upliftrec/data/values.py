"""Read columns of numbers and of yes or no."""

from collections.abc import Collection, Iterator
from contextlib import suppress

import numpy as np
import polars as pl

from upliftrec._native.arrays import Array, Bools, Floats, Ints
from upliftrec._native.threads import spans
from upliftrec.data.plain import short_list
from upliftrec.data.tables import Column
from upliftrec.errors import InputError

FILL_IN = "Fill them in, or remove those rows."
_PIECE_ROWS = 1 << 17
_NO_NUMBER = ("na", "n/a", "nan", "null", "none", "\\n")
_WORDS = {"true": "1", "t": "1", "yes": "1", "y": "1", "false": "0", "f": "0", "no": "0", "n": "0"}


def is_text(values: pl.Series) -> bool:
    return isinstance(values.dtype, pl.String | pl.Categorical | pl.Enum)


def pieces(values: pl.Series) -> Iterator[tuple[slice, Array]]:
    """The column a piece at a time, as views. `to_numpy` would copy the whole of it."""
    start = 0
    for chunk in values.get_chunks():
        array = chunk.to_numpy()
        for span in spans(len(array), _PIECE_ROWS):
            yield slice(start + span.start, start + span.stop), array[span]
        start += len(array)


def to_array(values: pl.Series | Array, dtype: type) -> Array:
    if isinstance(values, np.ndarray):
        return values.astype(dtype, copy=False)
    if values.n_chunks() == 1:
        return values.to_numpy().astype(dtype, copy=False)
    array: Array = np.empty(len(values), dtype)
    for span, piece in pieces(values):
        array[span] = piece
    return array


def unescaped(text: pl.Series) -> pl.Series:
    """CSV cells without the apostrophe that keeps a spreadsheet from running them."""
    return text.str.replace(r"^'('*[=+\-@])", "$1")


def require_values(column: Column, remedy: str = FILL_IN) -> None:
    if column.plain is None and column.values.null_count():
        column.fail(column.values.is_null(), "no value", remedy)


def parse_numbers(text: pl.Series) -> pl.Series:
    """Text as floats, and null where it is not clearly a number.

    A comma is read only if the column shows whether it is a decimal mark or separates thousands.

    >>> parse_numbers(pl.Series(["0,5", "1,250"])).to_list()
    [0.5, 1.25]
    >>> parse_numbers(pl.Series(["0.5", "1,250"])).to_list()
    [0.5, 1250.0]
    >>> parse_numbers(pl.Series(["7", "1,250"])).to_list()
    [7.0, None]
    """
    parsed = text.cast(pl.Float64, strict=False)
    if parsed.null_count() == text.null_count():
        return parsed
    text = text.str.strip_chars().str.replace("−", "-", literal=True)
    as_point, as_comma = _read_numbers(text, ".", ","), _read_numbers(text, ",", ".")
    if as_point.null_count() != as_comma.null_count():
        return min(as_point, as_comma, key=pl.Series.null_count)
    return as_point.set(
        (as_point.ne_missing(as_comma) & text.str.contains(",")).fill_null(False), None
    )


def _read_numbers(text: pl.Series, mark: str, thousands: str) -> pl.Series:
    gap = rf"[{thousands}\s']"
    grouped = text.str.contains(rf"^[+-]?[1-9]\d{{0,2}}(?:{gap}\d{{3}})+(?:[{mark}]\d*)?$")
    text = text.str.replace_all(gap, "").zip_with(grouped.fill_null(False), text)
    text = text.set(text.str.contains(thousands, literal=True).fill_null(False), None)
    return text.str.replace(mark, ".", literal=True).cast(pl.Float64, strict=False)


def _numeric(column: Column, remedy: str, words: bool = False) -> pl.Series | Array:
    """Finite numbers. The rules below use only what a Series and an array have in common."""
    values = _parsed(column, remedy, words) if column.plain is None else column.plain
    if _is_float(values):
        is_finite = values.is_finite() if isinstance(values, pl.Series) else np.isfinite(values)
        column.refuse(~is_finite, "a value that is NaN or infinite", remedy)
    return values


def _is_float(values: pl.Series | Array) -> bool:
    return values.dtype.is_float() if isinstance(values, pl.Series) else values.dtype.kind == "f"


def _parsed(column: Column, remedy: str, words: bool) -> pl.Series:
    require_values(column, remedy)
    values = column.values
    if is_text(values):
        text = values.cast(pl.String)
        values = parse_numbers(text)
        if words and values.null_count():
            values = parse_numbers(text.str.strip_chars().str.to_lowercase().replace(_WORDS))
        column.refuse(
            values.is_null(),
            "a value that is not " + ("a number, true or false" if words else "a plain number"),
            "Correct them." if words else "Write numbers as 1234.5, with no unit or separator.",
        )
    elif values.dtype == pl.Duration:
        values = values.dt.total_microseconds() / 1e6
    elif values.dtype == pl.Boolean:
        values = values.cast(pl.UInt8)
    elif values.dtype.is_decimal() or values.dtype in (pl.Null, pl.Int128):
        values = values.cast(pl.Float64)
    elif not values.dtype.is_numeric():
        raise InputError(f"{column}: it holds {values.dtype}, not numbers. Name another column.")
    return values


def numbers(column: Column, remedy: str = FILL_IN) -> Floats:
    """Finite numbers (float64)."""
    return to_array(_numeric(column, remedy), np.float64)


def any_numbers(column: Column, remedy: str = FILL_IN) -> Floats:
    """Numbers that may be NaN or infinite (float64)."""
    values = _parsed(column, remedy, False) if column.plain is None else column.plain
    return to_array(values, np.float64)


def small_numbers(column: Column, remedy: str = FILL_IN) -> Floats:
    """Finite numbers (float32)."""
    with np.errstate(over="ignore"):
        values = to_array(_numeric(column, remedy), np.float32)
    column.refuse(np.isinf(values), "a number beyond 3e38", "Scale the column down.")
    return values


def at_least(column: Column, threshold: float) -> Bools:
    """Whether each number reaches `threshold`, at the precision of the column."""
    return np.asarray(_numeric(column, FILL_IN, words=True)) >= threshold


def whole_numbers(column: Column, low: int, high: int, remedy: str = FILL_IN) -> Ints:
    """Integers from `low` to `high` (int32)."""
    values = _numeric(column, remedy)
    if len(values) and (_is_float(values) or values.min() < low or values.max() > high):  # type: ignore[operator]
        exact = to_array(values, np.float64)
        bad = (exact < low) | (exact > high) | (exact != np.floor(exact))
        column.refuse(bad, f"a value that is not a whole number from {low} to {high:,}", remedy)
    return to_array(values, np.int32)


def flags(column: Column, remedy: str = "Correct them.") -> Bools:
    """0 and 1, true and false, or yes and no. `remedy` is for any other number."""
    values = _numeric(column, FILL_IN, words=True)
    ones = values == 1
    column.refuse(~ones & (values != 0), "a value other than 0 or 1", remedy)
    return to_array(ones, bool)


def clicks(column: Column, remedy: str = "Correct them.") -> Bools:
    """As `flags`. Where all the others are clicks, as after a left join, an empty cell is none."""
    empty = missing(column)
    if empty is None:
        return flags(column, remedy)
    if not empty.all() and not flags(column.only(~empty), remedy).all():
        remedy = "Others are 0, so these are not clearly unclicked. " + FILL_IN
        column.fail(empty, "no value", remedy)
    return ~empty


def are_clicks(column: Column) -> bool:
    """Whether `clicks` can read it."""
    try:
        clicks(column)
    except InputError:
        return False
    return True


def scores(column: Column, remedy: str) -> Floats:
    """A log's scores (float32), with NaN where a slot was filled without one."""
    with suppress(InputError):
        if column.plain is not None or short_list(column.given) is None:
            return small_numbers(column, remedy)
    if (empty := missing(column, _NO_NUMBER)) is None:
        return small_numbers(column, remedy)
    found = np.full(len(empty), np.nan, np.float32)
    if not empty.all():
        found[~empty] = small_numbers(column.only(~empty), remedy)
    return found


def missing(column: Column, words: Collection[str] = ()) -> Bools | None:
    """The cells that are null, NaN, blank or one of `words`. None if there are none."""
    if (plain := column.plain) is not None:
        empty = plain != plain
    elif (cells := short_list(column.given)) is not None:
        blank = {"", *words}
        empty = np.array([_is_missing(cell, blank) for cell in cells])
    elif is_text(values := column.values):
        text = values.cast(pl.String).str.strip_chars()
        text = text.str.to_lowercase() if words else text
        empty = text.is_in(["", *words]).fill_null(True).to_numpy()
    elif values.dtype.is_float():
        empty = values.is_nan().fill_null(True).to_numpy()
    else:
        return values.is_null().to_numpy() if values.null_count() else None
    return empty if empty.any() else None


def _is_missing(cell: object, blank: Collection[str]) -> bool:
    if isinstance(cell, str):
        return cell.strip().lower() in blank
    return cell is None or (isinstance(cell, float | np.floating) and cell != cell)


def filled(column: Column) -> Column:
    """The column with 0 in its empty cells."""
    if column.plain is not None and not _is_float(column.plain):
        return column
    values = column.values
    if values.dtype.is_float():
        values = values.fill_nan(None)
    if is_text(values) or values.dtype == pl.Null:
        return Column(values.cast(pl.String).fill_null("0"), column.table)
    return Column(values.fill_null(strategy="zero"), column.table)
