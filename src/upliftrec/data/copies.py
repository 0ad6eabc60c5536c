"""Mend what delivery does to a log: rows that come twice, and slate ids that are used again.

These work on the arrays of `Impressions`, once each user's rows are in order.
"""

import logging
from typing import NamedTuple

import numpy as np

from upliftrec._native.arrays import Array, Bools, Floats, Ints
from upliftrec._native.jit import kernel
from upliftrec.data.order import sort_within_users
from upliftrec.data.visitors import counted

logger = logging.getLogger("upliftrec")

PAUSE = 1800.0
"""Seconds after which rows that come together are another page, whatever their slate id."""
_SOON = 3600.0
"""Seconds within which most clicks follow their impression."""
_FEWEST_CLICKS, _MOST, _NEARLY_ALL = 10, 0.7, 0.98
_FLOOD = 50
"""More clicks than this on one item, if they are a quarter of a user's rows, are no person's."""
_GREATEST = ("outcome", "viewed", "rating")
Arrays = dict[str, Array]


class Repairs(NamedTuple):
    """Rows of a log. Those of its parts add up."""

    copies: int = 0
    by_time: int = 0
    """Those whose slate was taken from their time."""
    floods: int = 0
    """Clicks beyond the first, where a user did little but click one item."""

    def report(self, name: str) -> None:
        if self.by_time:
            logger.warning(
                f"{name}: the slate ids of {counted(self.by_time, 'row')} each cover several "
                "slates, so those slates come from the times."
            )
        if self.floods:
            logger.warning(
                f"{name}: left out {counted(self.floods, 'row')} in which a user clicked one item "
                "over and over. Each such item counts as clicked once."
            )
        if self.copies:
            logger.warning(
                f"{name}: {counted(self.copies, 'row')} repeated an item in its slate. Each such "
                "item is one impression, which is clicked if any of its rows was."
            )


def slates_from_times(indptr: Ints, arrays: Arrays, whole: bool) -> int:
    """Cut by time each slate whose id was used again, and count their rows.

    If the arrays are a `whole` log with one id for everything, that id goes altogether.
    """
    if "slate" not in arrays or "time" not in arrays or not len(arrays["slate"]):
        return 0
    slate, time, starts = arrays["slate"], arrays["time"], _starts(indptr, arrays["slate"])
    if not (_starts(indptr, time) & ~starts).any():
        return 0
    if whole and len(indptr) > 2 and slate.min() == slate.max():
        del arrays["slate"]
        return len(slate)
    position = arrays.get("position", np.zeros(0, np.int32))
    reused = _reused(starts, time, position, arrays["item"], arrays["outcome"])
    if reused.any():
        mixed = (time[reused].view(np.uint64) + slate[reused].astype(np.uint64)) * np.uint64(
            0x9E3779B97F4A7C15
        )
        slate[reused] = (mixed ^ mixed << np.uint64(31)) >> np.uint64(33)
        sort_within_users(indptr, arrays)
    return int(np.count_nonzero(reused))


def merge_copies(indptr: Ints, arrays: Arrays, n_items: int, n_users: int) -> tuple[Ints, int]:
    """Keep the first row of each item in each slate. Gives the new offsets, and the rows gone.

    Visitors follow the first `n_users`. Without positions, only an item that they were shown twice
    reveals that one visitor is several, so those rows stay.
    """
    key = arrays.get("slate", arrays.get("time"))
    if key is None:
        return indptr, 0
    copy, first = _copies(_starts(indptr, key), arrays["item"], n_items)
    outcome = arrays["outcome"]
    if len(copy) and "position" not in arrays:
        is_copy = (copy < indptr[n_users]) | (outcome[copy] + outcome[first] > 0)
        copy, first = copy[is_copy], first[is_copy]
    if not len(copy):
        return indptr, 0
    for name in arrays.keys() & _GREATEST:
        np.maximum.at(arrays[name], first, arrays[name][copy])
    if "score" in arrays:
        is_empty = np.isnan(arrays["score"][first])
        np.fmax.at(arrays["score"], first[is_empty], arrays["score"][copy[is_empty]])
    return _without(indptr, arrays, copy)


def drop_floods(indptr: Ints, arrays: Arrays, n_items: int) -> tuple[Ints, int]:
    """Keep one of a user's clicks on an item, where those are very many and much of their rows.

    Only rows that are alone in their slate count, so no share changes. The result is as above.
    """
    if arrays["outcome"].all():  # A list of clicks has no rates to distort.
        return indptr, 0
    flooded = _floods(indptr, _runs(indptr, arrays), arrays["item"], arrays["outcome"], n_items)
    return _without(indptr, arrays, np.flatnonzero(flooded))


def _without(indptr: Ints, arrays: Arrays, rows: Ints) -> tuple[Ints, int]:
    if not len(rows):
        return indptr, 0
    kept = np.ones(indptr[-1], bool)
    kept[rows] = False
    for name, column in arrays.items():
        arrays[name] = column[kept]
    return indptr - rows.searchsorted(indptr), len(rows)


def has_click_rows(indptr: Ints, arrays: Arrays, n_items: int) -> bool:
    """Whether clicks are rows of their own: alone, and soon after an unclicked row of the item.

    Most clicked rows must be like that, and most unclicked rows must not. With neither times nor
    slates there is less to go by, and it takes nearly all.
    """
    key, clicked = arrays.get("slate", arrays.get("time")), arrays["outcome"] > 0
    if key is not None and "time" not in arrays:
        return False
    starts, most = _runs(indptr, arrays), _NEARLY_ALL if key is None else _MOST
    alone, count = clicked.copy(), np.count_nonzero(clicked)
    alone[1:] &= starts[1:-1] | clicked[:-1]  # Neighbours are enough to clear a usual log.
    if np.count_nonzero(alone) < max(_FEWEST_CLICKS, most * count) or 2 * count >= len(clicked):
        return False
    time = np.zeros(len(clicked)) if key is None else arrays["time"]
    rows, echoes = _echoes(indptr, starts, arrays["item"], time, clicked, n_items)
    of_unclicked, of_clicked = echoes / rows
    return bool(of_clicked > most and of_unclicked < 0.4 * of_clicked)


def _runs(indptr: Ints, arrays: Arrays) -> Bools:
    """Where each slate starts, and the last ends. With no ids or times, each row is alone."""
    key = arrays.get("slate", arrays.get("time"))
    return np.ones(indptr[-1] + 1, bool) if key is None else _starts(indptr, key)


def _starts(indptr: Ints, key: Array) -> Bools:
    """The first row of each user, and of each run of one key."""
    starts = np.ones(len(key) + 1, bool)
    np.not_equal(key[1:], key[:-1], out=starts[1:-1])
    starts[indptr] = True
    return starts


@kernel
def _reused(starts: Bools, time: Floats, position: Ints, item: Ints, outcome: Floats) -> Bools:
    """The rows of slates that have two items at the top at two times, or pages a pause apart."""
    reused, start = np.zeros(len(time), np.bool_), 0
    for stop in range(1, len(starts)):
        if not starts[stop]:
            continue
        top, differs, restarts = start, False, len(position) == 0
        for row in range(start + 1, stop if len(position) else 0):
            if position[row] < position[top]:
                top, differs, restarts = row, False, False
            elif position[row] == position[top] and time[row] != time[top]:
                differs, restarts = differs or item[row] != item[top], True
        last_page, pauses, unclicked = np.inf, False, False
        for row in range(start, stop):  # A page has several rows, which are not all clicks.
            shares_time = row > start and time[row] == time[row - 1]
            unclicked = (unclicked and shares_time) or outcome[row] == 0
            if shares_time and unclicked:
                pauses, last_page = pauses or time[row] - last_page > PAUSE, time[row]
        reused[start:stop], start = differs or (pauses and restarts), stop
    return reused


@kernel
def _copies(starts: Bools, item: Ints, n_items: int) -> tuple[Ints, Ints]:
    """The rows whose item came earlier in their run, and the first row that had it."""
    # Never cleared, so that a request's cost does not depend on the catalogue. A stale entry
    # points outside the run, or at another item.
    seen, count = np.empty(n_items, np.int64), 0
    copy, first = np.empty(0, np.int64), np.empty(0, np.int64)
    for is_filling in (False, True):
        start = count = 0
        for row in range(len(item)):
            start = row if starts[row] else start
            earlier = seen[item[row]]
            if start <= earlier < row and item[earlier] == item[row]:
                if is_filling:
                    copy[count], first[count] = row, earlier
                count += 1
            else:
                seen[item[row]] = row
        if is_filling or not count:
            break
        copy, first = np.empty(count, np.int64), np.empty(count, np.int64)
    return copy, first


@kernel
def _echoes(
    indptr: Ints, starts: Bools, item: Ints, time: Floats, is_click: Bools, n_items: int
) -> tuple[Ints, Ints]:
    """The unclicked and the clicked rows, and those of each that echo an unclicked row.

    An echo comes soon after it, and has no other unclicked row in its own run.
    """
    rows, echoes = np.zeros(2, np.int64), np.zeros(2, np.int64)
    shown = np.full(n_items, -1, np.int64)
    for user in range(len(indptr) - 1):
        start = indptr[user]
        for stop in range(start + 1, indptr[user + 1] + 1):
            if not starts[stop]:
                continue
            unclicked = 0
            for row in range(start, stop):
                unclicked += not is_click[row]
            for row in range(start, stop):
                clicked, earlier = int(is_click[row]), shown[item[row]]
                rows[clicked] += 1
                if unclicked + clicked == 1 and earlier >= indptr[user]:
                    echoes[clicked] += time[row] - time[earlier] <= _SOON
                if not clicked:
                    shown[item[row]] = row
            start = stop
    return rows, echoes


@kernel
def _floods(indptr: Ints, starts: Bools, item: Ints, outcome: Floats, n_items: int) -> Bools:
    flooded, count = np.zeros(len(item), np.bool_), np.zeros(n_items, np.int64)
    for user in range(len(indptr) - 1):
        start, stop = indptr[user], indptr[user + 1]
        most, found = max(_FLOOD, (stop - start) // 4), 0
        for row in range(start, stop):
            if starts[row] and starts[row + 1] and outcome[row] > 0:
                count[item[row]], found = count[item[row]] + 1, found + 1
        for row in range(start, stop if found else 0):
            if starts[row] and starts[row + 1] and outcome[row] > 0:
                flooded[row] = count[item[row]] < 0
                count[item[row]] = -1 if flooded[row] or count[item[row]] > most else 0
        for row in range(start, stop if found else 0):
            count[item[row]] = 0
    return flooded
