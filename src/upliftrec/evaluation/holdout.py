"""Split a log's rows into a training part and a held-out part."""

import logging
from contextlib import suppress
from functools import cache
from numbers import Real
from typing import Any, Literal, Unpack

import numpy as np
import polars as pl

from upliftrec._native.arrays import Bools
from upliftrec.data import values
from upliftrec.data.columns import OUTCOMES, ColumnKeywords, Columns, takes_columns
from upliftrec.data.forks import require_polars
from upliftrec.data.ids import Ids
from upliftrec.data.layouts.derived import Derived
from upliftrec.data.layouts.opening import no_rows, open_log
from upliftrec.data.output import to_library
from upliftrec.data.rows import read_people
from upliftrec.data.sources import with_clicks
from upliftrec.data.tables import Column, Source, Table, library_of
from upliftrec.data.times import seconds
from upliftrec.data.visitors import counted, read_roster
from upliftrec.errors import InputError
from upliftrec.stats import splits

logger = logging.getLogger("upliftrec")


@takes_columns
def split(
    log: Source,
    fraction: float = 0.2,
    *,
    by: Literal["user", "time", "random"] = "user",
    seed: int = 0,
    clicks: Source | None = None,
    **columns: Unpack[ColumnKeywords],
) -> tuple[Any, Any]:
    """The rows to train on and the rows held out, each with all of the table's columns.

    A slate is never cut in two, so it is slates that `fraction` counts. Without ids, a slate is
    a user's rows that share a time. Nor is an anonymous visitor cut. By user, it is the latest of
    all visitors who are held out. Requests and events come back as one row for each impression.

    Args:
        log: A path or a table.
        fraction: How much to hold out.
        by: "user" holds out each user's latest rows, or random ones if there is no time, and
            leaves every user at least one. "time" holds out all after one moment. "random"
            ignores both users and time.
        seed: The seed of a random choice.
        clicks: Clicks that were logged apart.
        columns: The names of columns, as `Log` takes them.

    >>> log = {"user_id": [1, 1, 2], "item_id": [7, 8, 9], "timestamp": [20, 10, 30]}
    >>> [part["item_id"].to_list() for part in split(log)]
    [[8, 9], [7]]
    """
    require_polars()
    if by not in ("user", "time", "random"):
        raise InputError(f"by = {by!r}. Use 'user', 'time' or 'random'.")
    if not isinstance(fraction, Real) or not 0 < fraction < 1:
        raise InputError(f"fraction = {fraction!r}. Give a number between 0 and 1, such as 0.2.")
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"seed = {seed!r}. Give a whole number, 0 or more.")
    names = Columns().updated(columns)
    table, _, events, _ = open_log(with_clicks(log, clicks), names, "the log")
    events.report(table.name, strict=True)
    held = _held_out(table, names, by, fraction, seed)
    if held.all() or not held.any():
        raise InputError(
            f"Splitting {table.name} by {by} at {fraction} leaves one part empty. "
            "Give more rows, another fraction or another `by`."
        )
    if isinstance(table, Derived) or library_of(log) not in ("pandas", "pyarrow"):
        frame = _typed(table, names)
        train, test = (to_library(frame.filter(x), table.library) for x in (~held, held))
        return train, test
    return (
        (log[~held], log[held])
        if table.library == "pandas"
        else (log.filter(~held), log.filter(held))
    )


def _held_out(table: Table, columns: Columns, by: str, fraction: float, seed: int) -> Bools:
    user_name, item_name = (columns.need(table, word, True) for word in ("user", "item"))
    slate_name = columns.find(table, "slate", True)
    time_name = (columns.need if by == "time" else columns.find)(table, "time", True)
    table.prefetch([user_name, item_name, slate_name, time_name])
    column = cache(table.column)

    def find(word: str) -> Column | None:
        name = columns.find(table, word, True)
        return None if name is None else column(name)

    def clicked() -> Bools | None:
        with suppress(InputError):  # Splitting needs no outcome.
            return values.clicks(column(columns.need(table, "click")))
        return None

    item = Ids.read(column(item_name))[1]
    if not len(item):
        raise no_rows(table)
    people, person = read_people(column(user_name), item, find, clicked)
    anonymous = person >= len(people.users)
    if anonymous.any():
        visitors = counted(len(people.visitors), "anonymous visitor")
        logger.warning(f"{table.name}: the rows with no user are {visitors}, each kept whole.")
    # The visitors are split as if they were the slates of one more user.
    user = np.minimum(person, len(people.users))
    timed = time_name is not None and by != "random"
    slate = Ids.read(column(slate_name))[1] if slate_name else None
    if time_name and slate is not None and not slate.any() and len(people) > 1:
        slate = None  # One id for the whole log.
    is_needed = timed or slate is None
    time = seconds(column(time_name)) if time_name and is_needed else np.zeros(len(user))
    if slate is None and time_name and columns.kind != "rating":
        slate = np.unique(time, return_inverse=True)[1]
    within = np.where(anonymous, person, item if slate is None else slate)
    # The units, slates or rows, in an order that the order of the table's rows cannot change.
    order = np.lexsort((time, within, user))
    opens = np.ones(len(user), bool)
    opens[1:] = (np.diff(user[order]) != 0) | (np.diff(within[order]) != 0)
    if slate is None:
        opens |= ~anonymous[order]
    first = order[opens]
    if by == "user":
        chosen = splits.per_user(user[first], fraction, time[first] if timed else None, seed)
    elif by == "time":
        chosen = splits.by_time(time[first], fraction)
    else:
        chosen = splits.at_random(len(first), fraction, seed)
    held = np.empty(len(user), bool)
    held[order] = chosen[opens.cumsum() - 1]
    return held


def _typed(table: Table, columns: Columns) -> pl.DataFrame:
    """The whole table. A CSV file's text becomes numbers only where nothing is lost by it."""
    frame = table.frame(inner=True)
    if table.typed:
        return frame
    ids = [columns.need(table, word) for word in ("user", "item")]
    amounts = [columns.find(table, word) for word in (*OUTCOMES, "score")]

    def convert(text: pl.Series) -> pl.Series:
        if text.name in ids:
            distinct, codes = read_roster(table.column(text.name))
            return distinct.series.gather(codes).alias(text.name)
        if text.dtype != pl.String:
            return text
        whole, real = (text.cast(dtype, strict=False) for dtype in (pl.Int64, pl.Float64))
        if whole.cast(pl.String).equals(text):
            return whole
        return real if text.name in amounts and real.null_count() == text.null_count() else text

    return pl.DataFrame([convert(text) for text in frame])
