"""Read a column of times, or one time, as seconds since 1970."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from upliftrec._native.arrays import Floats
from upliftrec.data.plain import FEW, short_list
from upliftrec.data.tables import Column, Table, shown
from upliftrec.data.values import FILL_IN, is_text, numbers, parse_numbers, require_values
from upliftrec.errors import InputError
from upliftrec.spelling import spelled

_CLOCKS = (" %H:%M:%S%.f", " %H:%M", "", " %I:%M:%S %p", " %I:%M %p")
_CLEAR_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %B %Y", "%B %d %Y", "%d-%b-%y", "%d-%b-%Y")
_DAY_FIRST = ("%d/%m/%y", "%d/%m/%Y", "%d.%m.%y", "%d.%m.%Y", "%d-%m-%Y")
_MONTH_FIRST = ("%m/%d/%y", "%m/%d/%Y", "%m-%d-%Y")
_ISO = re.compile(r"[1-9]\d{3}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d(:?\d\d)?)?)?")
_UNIT_FLOORS = (1e11, 1e14, 1e17)
_LAST_DIGIT_DATE = 2100_01_01
PLAIN_SECONDS = _LAST_DIGIT_DATE, _UNIT_FLOORS[0]
"""Numbers in this range can only be seconds."""
_USE_ISO = "Write times as 2024-03-04 15:30:00, or as seconds since 1970."


def seconds(column: Column, remedy: str = FILL_IN) -> Floats:
    """Dates, text, or numbers in any unit from seconds to nanoseconds (float64)."""
    if column.plain is None and (few := plain_times(column.given)) is not None:
        return few
    require_values(column, remedy)
    if column.plain is None:
        values = column.values
        if values.dtype in (pl.Datetime, pl.Date):
            return values.dt.epoch("us").to_numpy() / 1e6
        if is_text(values) and len(values):
            text = values.cast(pl.String)
            if parse_numbers(text.head(100)).null_count():
                return _from_runs(column, text)
    return _from_numbers(numbers(column, remedy), column.table.typed)


def plain_times(given: Any) -> Floats | None:
    """As `seconds` without Polars, for a few datetimes or ISO times, all with a zone or none."""
    if type(given) is np.ndarray and given.dtype.kind == "M" and len(given) <= FEW:
        given = given.astype("datetime64[us]").astype(object)
    if (values := short_list(given)) is None or not isinstance(values[0], str | datetime):
        return None
    try:
        times = {x: _exact(x) for x in set(values)}
        (naive,) = {x.tzinfo is None for x in times.values()}
        found = {k: (x.replace(tzinfo=UTC) if naive else x).timestamp() for k, x in times.items()}
    except (TypeError, ValueError):
        return None
    return np.array([found[x] for x in values])


def _exact(time: Any) -> datetime:
    if isinstance(time, datetime):
        return time
    if not _ISO.fullmatch(time):
        raise ValueError(time)
    return datetime.fromisoformat(time)


def moment(at: object) -> float:
    """One time, as `seconds` would read it in a column. Text is read as a cell of a CSV file.

    >>> moment("2024-03-04 15:30"), moment(1709566200_000), moment(date(1970, 1, 2))
    (1709566200.0, 1709566200.0, 86400.0)
    """
    # What a server is sent on each request is read without a table.
    if isinstance(at, float | int) and PLAIN_SECONDS[0] <= at < PLAIN_SECONDS[1]:
        return float(at)
    with suppress(ValueError):
        exact = datetime.fromisoformat(at) if isinstance(at, str) and at[4:5] == "-" else at
        if isinstance(exact, datetime):
            return (exact if exact.tzinfo else exact.replace(tzinfo=UTC)).timestamp()
    if isinstance(at, date | str | Real | np.datetime64) and not isinstance(at, bool):
        with suppress(InputError):
            return _as_a_cell(at)  # type: ignore[arg-type]
    raise InputError(f"{spelled('at')} is {shown(at)}, which is not clearly a time. {_USE_ISO}")


@lru_cache(maxsize=16, typed=True)
def _as_a_cell(at: object) -> float:
    table = Table("the time", ["at"])
    table.typed = not isinstance(at, str)
    cells = np.array([at], "datetime64[us]") if isinstance(at, np.datetime64) else [at]
    return float(seconds(Column(cells, table, "at"))[0])


def _from_numbers(values: Floats, typed: bool) -> Floats:
    if not len(values):
        return values
    low, high = values.min(), values.max()
    if not typed and low >= 36_526 and high < 54_789:  # A spreadsheet's days, from 2000 to 2050.
        return np.round((values - 25_569) * 86_400, 3)
    for scale, layout in ((1, "%Y%m%d"), (1e6, "%Y%m%d%H%M%S")):
        if low >= 1970_01_01 * scale and high < _LAST_DIGIT_DATE * scale and not (values % 1).any():
            digits = pl.Series(values).cast(pl.Int64).cast(pl.String)
            dates = digits.str.to_datetime(layout, strict=False)
            if not dates.null_count():
                return dates.dt.epoch("us").to_numpy() / 1e6
    # Seconds reach 1e11 in the year 5138, and milliseconds passed it in 1973.
    least, most = np.searchsorted(_UNIT_FLOORS, [low, high], "right")
    if least < most:
        return values / 1e3 ** np.searchsorted(_UNIT_FLOORS, values, "right")
    return values / 1e3**most if most else values


def _from_runs(column: Column, text: pl.Series) -> Floats:
    """A slate's rows share their time, which is parsed once."""
    is_new = text.ne_missing(text.shift())
    run = is_new.to_numpy().cumsum() - 1
    with suppress(InputError):  # Below, the same refusal counts and names the rows.
        return _from_text(Column(text, column.table), text.filter(is_new))[run]
    return _from_text(column, text)


def _from_text(column: Column, text: pl.Series) -> Floats:
    text = text.str.strip_chars().str.replace(r"(\d)[Tt](\d)", "$1 $2")
    text = text.str.replace(r"\s*(?:[Zz]|UTC|GMT)$", "+00:00").str.replace_all(r",?\s+", " ")
    zoned = text.str.contains(r":\d\d(?:\.\d+)? ?[+-]\d\d(?::?\d\d)?$")
    zone = "%#z" if zoned.any() else ""
    micros = _parse(text, _CLEAR_DATES, zone)
    if micros.null_count():
        unread = text.set(micros.is_not_null(), None)
        day, month = _parse(unread, _DAY_FIRST, zone), _parse(unread, _MONTH_FIRST, zone)
        if day.null_count() == month.null_count():
            column.refuse(
                day.ne_missing(month),
                "an ambiguous date, which could be day/month or month/day",
                _USE_ISO,
            )
        micros = micros.fill_null(day if day.null_count() <= month.null_count() else month)
    if zone:
        column.refuse(~zoned, "no time zone, while others have one", "Give all a zone, or none.")
    column.refuse(micros.is_null(), "a value that is not a time like the others", _USE_ISO)
    return micros.to_numpy() / 1e6


def _parse(text: pl.Series, dates: Iterable[str], zone: str) -> pl.Series:
    """Microseconds, and null where no layout fits. Layouts are tried on a few values first."""
    micros = pl.repeat(None, len(text), dtype=pl.Int64, eager=True)
    layouts = [date + clock + zone for date in dates for clock in _CLOCKS]
    while micros.null_count() > text.null_count():
        unread = text.set(micros.is_not_null(), None)
        sample = unread.drop_nulls().head(20)
        layout = next((x for x in layouts if _micros(sample, x).is_not_null().any()), None)
        if layout is None:
            break
        layouts.remove(layout)
        micros = micros.fill_null(_micros(unread, layout))
    return micros


def _micros(text: pl.Series, layout: str) -> pl.Series:
    times = text.str.to_datetime(layout, time_unit="us", strict=False)
    # %Y would read the 03 of 03/04/24 as a year.
    return times.dt.epoch("us").set(times.dt.year() < 1000, None)
