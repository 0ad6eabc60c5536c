"""Read columns of numbers and of yes or no."""

import numpy as np
import polars as pl

from upliftrec.core.arrays import Bools, Floats, Ints
from upliftrec.core.errors import InputError
from upliftrec.io.tables import Column

FILL_IN = "Fill them in, or remove those rows."
_WORDS = {"true": "1", "t": "1", "yes": "1", "y": "1", "false": "0", "f": "0", "no": "0", "n": "0"}


def is_text(values: pl.Series) -> bool:
    return isinstance(values.dtype, pl.String | pl.Categorical | pl.Enum)


def unescaped(text: pl.Series) -> pl.Series:
    """CSV cells without the apostrophe that keeps a spreadsheet from running them."""
    return text.str.replace(r"^'('*[=+\-@])", "$1")


def require_values(column: Column, remedy: str = FILL_IN) -> None:
    if column.values.null_count():
        column.fail(column.values.is_null(), "no value", remedy)


def parse_numbers(text: pl.Series) -> pl.Series:
    """Text as floats, and null where it is not clearly a number.

    A comma is a decimal mark if the column has no points and it cannot be separating thousands.

    >>> parse_numbers(pl.Series(["0,5", "1,250"])).to_list()
    [0.5, 1.25]
    >>> parse_numbers(pl.Series(["7", "1,250"])).to_list()
    [7.0, None]
    """
    parsed = text.cast(pl.Float64, strict=False)
    if parsed.null_count() == text.null_count():
        return parsed
    text = text.str.strip_chars().str.replace("−", "-", literal=True)
    decimal = text.str.contains(r"^[+-]?\d*,\d+(?:[eE][+-]?\d+)?$")
    decimal &= ~text.str.contains(r"^[+-]?[1-9]\d{0,2},\d{3}$")
    if decimal.any() and not text.str.contains(".", literal=True).any():
        text = text.str.replace(",", ".", literal=True)
    return text.cast(pl.Float64, strict=False)


def _numeric(column: Column, remedy: str, words: bool = False) -> pl.Series:
    require_values(column, remedy)
    values = column.values
    if is_text(values):
        text = values.cast(pl.String)
        values = parse_numbers(text)
        if words and values.null_count():
            values = parse_numbers(text.str.strip_chars().str.to_lowercase().replace(_WORDS))
        column.refuse(
            values.is_null(),
            "a value that is not " + ("0 or 1, true or false" if words else "a plain number"),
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
    if values.dtype.is_float():
        column.refuse(~values.is_finite(), "a value that is NaN or infinite", remedy)
    return values


def numbers(column: Column, remedy: str = FILL_IN) -> Floats:
    """Finite numbers (float64)."""
    return _numeric(column, remedy).cast(pl.Float64).to_numpy()


def small_numbers(column: Column, remedy: str = FILL_IN) -> Floats:
    """Finite numbers (float32)."""
    values = _numeric(column, remedy).cast(pl.Float32)
    column.refuse(values.is_infinite(), "a number beyond 3e38", "Scale the column down.")
    return values.to_numpy()


def at_least(column: Column, threshold: float) -> Bools:
    """Whether each number reaches `threshold`, at the precision of the column."""
    return _numeric(column, FILL_IN, words=True).to_numpy() >= threshold


def whole_numbers(column: Column, low: int, high: int, remedy: str = FILL_IN) -> Ints:
    """Integers from `low` to `high` (int32)."""
    values = _numeric(column, remedy).to_numpy()
    if len(values) and (values.dtype.kind == "f" or values.min() < low or values.max() > high):
        bad = (values < low) | (values > high) | (values != np.floor(values))
        column.refuse(bad, f"a value that is not a whole number from {low} to {high:,}", remedy)
    return values.astype(np.int32)


def flags(column: Column, remedy: str = "Correct them.") -> Bools:
    """0 and 1, true and false, or yes and no. `remedy` is for any other number."""
    values = _numeric(column, FILL_IN, words=True).to_numpy()
    ones = values == 1
    column.refuse(~ones & (values != 0), "a value other than 0 or 1", remedy)
    return ones


def filled(column: Column) -> Column:
    """The column with 0 in its empty cells."""
    values = column.values
    if values.dtype.is_float():
        values = values.fill_nan(None)
    if is_text(values) or values.dtype == pl.Null:
        return Column(values.cast(pl.String).fill_null("0"), column.table)
    return Column(values.fill_null(strategy="zero"), column.table)
