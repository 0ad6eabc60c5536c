"""Find the impression that each click belongs to."""

from collections.abc import Sequence

import numpy as np

from upliftrec._native.arrays import Array, Bools, Floats, Ints
from upliftrec.data import values
from upliftrec.data.columns import STANDARD, Columns
from upliftrec.data.ids import Ids
from upliftrec.data.layouts.derived import Derived, every_row
from upliftrec.data.layouts.tally import Events
from upliftrec.data.tables import Column, Table
from upliftrec.data.times import seconds
from upliftrec.data.visitors import read_optional_ids
from upliftrec.errors import InputError
from upliftrec.spelling import spelled

_NONE, _UNKNOWN = -1, -2
"""The codes of an empty cell, and of a click's id that no impression has."""


def match(
    shown: Table, clicks: Table, columns: Columns, order: tuple[Array, Array] | None = None
) -> Ints:
    """Each click's row of `shown`, or -1.

    That is the row with its slate and item, or if it has no slate, its user's latest impression of
    the item that is not later. Without times, `order` may say where each row of the two stood.
    """
    items, item = Ids.read(shown.column(columns.need(shown, "item"), repetitive=True))
    their_items, their_item = Ids.read(clicks.column(columns.need(clicks, "item"), True))
    their_item = items.find(their_items)[their_item]
    user, their_user = _codes(shown, clicks, columns, "user", len(item), len(their_item))
    slate, their_slate = _codes(shown, clicks, columns, "slate", len(item), len(their_item))
    time, their_time = _times(shown, clicks, columns, len(item), len(their_item), order)
    found, has_slate = np.full(len(their_item), -1), their_slate != _NONE

    if (some := has_slate & (their_user == _NONE)).any():
        theirs = their_slate[some], their_item[some]
        ends = (np.full(some.sum(), end) for end in (-np.inf, np.inf))
        low, high = (
            np.append(user, _NONE)[_latest((slate, item), user, theirs, end, True)] for end in ends
        )
        their_user[some], some[some] = low, (low != _NONE) & (low != high)
        cause = "a click with no user, on a slate id that several users have"
        clicks.column(columns.need(clicks, "slate")).refuse(some, cause, "Give them their user.")
    if has_slate.any():
        keys = [x[has_slate] for x in (their_slate, their_item, their_user)]
        found[has_slate] = _latest((slate, item, user), time, keys, their_time[has_slate], True)
    if not has_slate.all():
        has_users = columns.find(shown, "user") is not None
        if has_users and not columns.find(clicks, "user") and not has_slate.any():
            raise InputError(
                f"{clicks.name} has neither users nor the log's slate ids, so its clicks cannot be "
                f"matched. Add one, or name it with {spelled('user')} or {spelled('slate')}."
            )
        some = ~has_slate & ((their_user != _NONE) | (not has_users))
        keys = [their_user[some], their_item[some]]
        found[some] = _latest((user, item), time, keys, their_time[some], False, slate)
        if columns.find(shown, "time") and np.isinf(their_time[found >= 0]).any():
            first = _latest((user, item), time, keys, np.full(some.sum(), -np.inf), True)
            some[some] = (
                np.isinf(their_time[some]) & (first >= 0) & (time[first] < time[found[some]])
            )
            cause = "a click with neither slate nor time, on an item that its user was shown again"
            remedy = f"Give them either, or ignore the log's times with {spelled('time', '')}."
            clicks.column(columns.need(clicks, "item")).refuse(some, cause, remedy)
    return found


def with_outcomes(
    shown: Table, clicks: Table, found: Ints, columns: Columns
) -> tuple[Derived, Events]:
    """The impressions with their outcomes: the greatest of each one's own and its clicks'."""
    rows = every_row(shown.column(columns.need(shown, "item"), repetitive=True))
    least = 0.0 if columns.threshold is None else min(columns.threshold - 1, 0.0)
    is_plain = columns.kind == "click" and columns.threshold is None
    if columns.kind == "rating":
        raise InputError(f"A log of ratings has no clicks apart. Leave out {spelled('rating')}.")

    def amounts(table: Table, count: int, blank: float) -> Floats:
        found = np.full(count, blank, float)
        name = columns.find(table, columns.kind)
        if name is None or not count:
            return found
        column = table.column(name)
        empty = values.missing(column)
        filled: Bools = np.ones(count, bool) if empty is None else ~empty
        if filled.any():
            found[filled] = (values.flags if is_plain else values.numbers)(column.only(filled))
        return found

    if not is_plain and len(found):
        columns.need(clicks, columns.kind)
    outcome, amount = (
        amounts(shown, len(rows), least),
        amounts(clicks, len(found), is_plain or least),
    )
    np.maximum.at(outcome, found[found >= 0], amount[found >= 0])
    name = getattr(columns, columns.kind) or STANDARD[columns.kind]
    made = {name: outcome.astype(np.int8) if is_plain else outcome}
    counts = amount > least
    events = Events(int(counts.sum()), int(np.count_nonzero(counts & (found < 0))))
    return Derived(shown, rows, made, [columns.find(shown, columns.kind)]), events


def _codes(
    shown: Table, clicks: Table, columns: Columns, word: str, n_shown: int, n_clicks: int
) -> tuple[Ints, Ints]:
    """Both tables' ids in one coding. If the impressions have none, nor have the clicks."""
    own: Ints = np.full(n_shown, _NONE, np.int32)
    theirs: Ints = np.full(n_clicks, _NONE, np.int32)
    if name := columns.find(shown, word):
        ids, own = read_optional_ids(_as_ids(shown.column(name, repetitive=True)))
        if name := columns.find(clicks, word):
            their_ids, codes = read_optional_ids(_as_ids(clicks.column(name, repetitive=True)))
            known = ids.find(their_ids)
            theirs = np.append(np.where(known < 0, _UNKNOWN, known), _NONE)[codes].astype(np.int32)
    return own, theirs


def _as_ids(column: Column) -> Column:
    """A request's time may serve as its id."""
    if isinstance(column.given, list | np.ndarray) or not column.values.dtype.is_temporal():
        return column
    return Column(column.values.dt.epoch("us"), column.table, column.name)


def _times(
    shown: Table, clicks: Table, columns: Columns, n_shown: int, n_clicks: int,
    order: tuple[Array, Array] | None,
) -> tuple[Floats, Floats]:  # fmt: skip
    """A click that has no time comes after every impression."""
    last = np.full(n_clicks, np.inf)
    if not (name := columns.find(shown, "time")) or not n_shown:
        own, theirs = order or (np.arange(n_shown), last)
        return own.astype(float), theirs.astype(float)
    if n_clicks and (their_name := columns.find(clicks, "time")):
        empty = values.missing(column := clicks.column(their_name))
        if empty is None:
            last = seconds(column)
        elif not empty.all():
            last[~empty] = seconds(column.only(~empty))
    return seconds(shown.column(name)), last


def _latest(
    keys: Sequence[Ints], time: Array, their_keys: Sequence[Ints], their_time: Floats,
    or_first: bool, ties: Ints | None = None,
) -> Ints:  # fmt: skip
    """For each click, the last row with its keys that is not later. `or_first` takes a later one.

    >>> keys, theirs = [np.array([7, 7, 8])] * 2, [np.array([7, 8, 9])] * 2
    >>> _latest(keys, np.array([1, 2, 5]), theirs, np.array([3, 4, 4]), False).tolist()
    [1, -1, -1]
    """
    own, theirs = ((x[0].astype(np.int64) << 32) + x[1] for x in (keys, their_keys))
    wanted = np.unique(theirs)
    if not len(wanted):
        return np.zeros(0, np.int64)
    near = np.flatnonzero(wanted.take(wanted.searchsorted(own), mode="clip") == own)
    groups = [
        np.r_[own[near], theirs],
        *(np.r_[x[near], y] for x, y in zip(keys[2:], their_keys[2:], strict=True)),
    ]
    last = np.r_[np.zeros(len(near)) if ties is None else ties[near], np.full(len(theirs), np.inf)]
    order = np.lexsort((last, np.r_[time[near], their_time], *groups))
    opens = np.any([x[order][1:] != x[order][:-1] for x in groups], axis=0)
    group, place, is_row = np.r_[0, np.cumsum(opens)], np.arange(len(order)), order < len(near)
    best = np.maximum.accumulate(np.where(is_row, place, 0))
    if or_first:
        after = np.minimum.accumulate(np.where(is_row, place, place[-1])[::-1])[::-1]
        best = np.where(is_row[best] & (group[best] == group), best, after)
    fits = is_row[best] & (group[best] == group)
    found = np.empty(len(order), np.int64)
    found[order] = np.append(near, -1)[np.where(fits, order[best], -1)]
    return found[len(near) :]
