"""How often each user has passed over each item, and how often clicked it.

A user's showings are one sorted row of a `Ragged`, in which an item's code times two stands once
for each time that it was passed over, and one more than that for each click.
"""

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec._native.jit import kernel, step
from upliftrec._native.sort import SHORT_RUN, sort_rows
from upliftrec.data.impressions import Impressions
from upliftrec.data.lists import Candidates
from upliftrec.data.ragged import Ragged

PASSED, CLICKED = range(2)
MOST = 20
"""Showings of either kind beyond this many are not counted."""

NOBODY, ALL_VIEWED = Ragged.empty(0), np.zeros(0, bool)


def advance(
    log: Impressions, slate: Ints, earlier: Ragged | None = None, users: Ints | None = None
) -> tuple[Ints, Ragged]:
    """Rows by 2: each row's counts before its slate. Then each user's showings after all rows.

    `slate` differs between a user's slates. `users` are rows of `earlier`: one for each user of
    the log, then any others to copy.
    """
    if earlier is None or users is None:
        earlier, users = NOBODY, np.full(log.n_users, -1)
    viewed = ALL_VIEWED if log.viewed is None else log.viewed
    counts, ends, values = advance_showings(
        log.indptr, slate, log.item, log.outcome, viewed, earlier.indptr, earlier.values, users
    )
    return counts, Ragged(ends, values)


def counts_of(showings: Ragged, users: Ints, candidates: Candidates) -> Ints:
    """Candidates by 2. User -1 has had none."""
    return _counts_of(showings.indptr, showings.values, users, candidates.indptr, candidates.item)


@kernel
def advance_showings(
    indptr: Ints, slate: Ints, item: Ints, outcome: Floats, viewed: Bools, old_ptr: Ints, old: Ints,
    users: Ints,
) -> tuple[Ints, Ints, Ints]:  # fmt: skip
    counts, ends = np.zeros((len(item), 2), np.uint8), np.zeros(len(users) + 1, np.int64)
    room = len(item)
    for known in users:
        at, end = run_of(old_ptr, known)
        room += end - at
    values = np.empty(room, np.int32)
    keys, order = np.empty((1, len(item)), np.int64), np.empty(len(item), np.int64)
    spare, kept = np.empty(len(item), np.int64), 0
    for row in range(len(item)):
        keys[0, row], order[row] = item[row], row
    for user in range(len(users)):
        place, last = (indptr[user], indptr[user + 1]) if user + 1 < len(indptr) else (0, 0)
        at, end = run_of(old_ptr, users[user])
        sort_rows(keys, order, spare, place, last, SHORT_RUN)
        while place < last:
            code, passed, clicked, current, before = item[order[place]], 0, 0, -1, (0, 0)
            while at < end and old[at] >> 1 <= code:
                if old[at] >> 1 < code:
                    values[kept], kept = old[at], kept + 1
                passed += old[at] == 2 * code
                clicked += old[at] == 2 * code + 1
                at += 1
            while place < last and item[order[place]] == code:
                row, place = order[place], place + 1
                if slate[row] != current:
                    current, before = slate[row], (passed, clicked)
                counts[row, PASSED], counts[row, CLICKED] = before
                seen = not len(viewed) or viewed[row]
                passed = min(passed + (seen and outcome[row] == 0), MOST)
                clicked = min(clicked + (outcome[row] > 0), MOST)
            for k in range(passed + clicked):
                values[kept], kept = 2 * code + (k >= passed), kept + 1
        while at < end:
            values[kept], kept, at = old[at], kept + 1, at + 1
        ends[user + 1] = kept
    return counts, ends, values[:kept]


@kernel
def _counts_of(ends: Ints, values: Ints, users: Ints, indptr: Ints, item: Ints) -> Ints:
    counts = np.zeros((len(item), 2), np.uint8)
    for user in range(len(users)):
        first, end = run_of(ends, users[user])
        for row in range(indptr[user], indptr[user + 1] if end > first else 0):
            counts[row, PASSED], counts[row, CLICKED] = times_shown(values, first, end, item[row])
    return counts


@step
def run_of(ends: Ints, user: int) -> tuple[int, int]:
    """Where a user's showings lie. There are none for user -1, or one beyond `ends`."""
    return (ends[user], ends[user + 1]) if 0 <= user < len(ends) - 1 else (0, 0)


@step
def times_shown(values: Ints, first: int, end: int, item: int) -> tuple[int, int]:
    """The times passed over and clicked, in a run that is not empty."""
    at, passed, clicked = _first_from(values, first, end, 2 * item), 0, 0
    while at < end and values[at] >> 1 == item:
        passed, clicked, at = passed + 1 - (values[at] & 1), clicked + (values[at] & 1), at + 1
    return min(passed, MOST), min(clicked, MOST)


@step
def _first_from(values: Ints, first: int, end: int, wanted: int) -> int:
    """A binary search with no branch to mispredict."""
    size = end - first
    while size > 1:
        half = size >> 1
        first += half * (values[np.uint64(first + half - 1)] < wanted)
        size -= half
    return first + (values[np.uint64(first)] < wanted)
