"""Where each user's log ended, so that rows which a fit saw are known when they come again.

A bookmark is the time, the slate and the item of the user's last row, with NaN for what is unknown.
"""

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec._native.jit import kernel
from upliftrec.data.impressions import Impressions

_TIME, _SLATE, _ITEM = range(3)
_NO_TIMES, _NO_SLATES = np.zeros(0), np.zeros(0, np.int32)


def bookmarks(log: Impressions, n_users: int) -> Floats:
    """Those of the first `n_users`, by 3."""
    marks = np.full((n_users, 3), np.nan)
    users = np.flatnonzero(np.diff(log.indptr[: n_users + 1]))
    last = log.indptr[users + 1] - 1
    marks[users, _ITEM] = log.item[last]
    if log.slate is not None:
        marks[users, _SLATE] = log.slate[last]
    if log.time is not None and len(users):
        marks[users, _TIME] = np.maximum.reduceat(log.time[: last[-1] + 1], log.indptr[users])
    return marks


def since(marks: Floats, users: Ints, log: Impressions) -> Impressions:
    """The rows that come after each user's bookmark. User k of `log` has `marks[users[k]]`."""
    time = _NO_TIMES if log.time is None else log.time
    slate = _NO_SLATES if log.slate is None else log.slate
    later, dropped = _later(marks, users, log.indptr, time, slate, log.item)
    return log.filter(later) if dropped else log


@kernel
def _later(
    marks: Floats, users: Ints, indptr: Ints, time: Floats, slate: Ints, item: Ints
) -> tuple[Bools, int]:
    """Times decide. Where they are equal or missing, slates up to the marked one were seen."""
    later, dropped = np.ones(len(item), np.bool_), 0
    for user in range(len(users)):
        if users[user] < 0:
            continue
        mark, found, through = marks[users[user]], False, indptr[user]
        by_slate = len(slate) > 0 and not np.isnan(mark[_SLATE])
        for row in range(indptr[user], indptr[user + 1] if by_slate else 0):
            if slate[row] == mark[_SLATE]:
                found |= item[row] == mark[_ITEM]
                through = row + 1
        for row in range(indptr[user], indptr[user + 1]):
            ahead = time[row] - mark[_TIME] if len(time) else np.nan
            seen = found and row < through if by_slate else ahead == 0
            later[row] = ahead > 0 or not (ahead < 0 or seen)
            dropped += not later[row]
    return later, dropped
