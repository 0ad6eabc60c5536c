"""Find a list that keeps the rules, where replacing one row at a time has not."""

import numpy as np

from upliftrec._native.arrays import Int, Ints
from upliftrec._native.jit import short_step
from upliftrec.ranking.page.tables import (
    ACTIVE,
    FACETS,
    FIRST,
    FREE,
    HEAD,
    KIND,
    LAST,
    LISTED,
    NEED,
    NEXT,
    ROOM,
    SPARE,
    STATE,
    Page,
    has_room,
    put,
)

_STEPS = 20_000  # Beyond one pass over the rows. That tries every list of a small problem.


@short_step
def most_rows(page: Page, count: int, most: int) -> int:
    """A bound, up to `most`, on how many more rows fit: by first categories, and by each facet."""
    rows, tallies = page.rows, page.tallies
    for column in range(FACETS - 1, rows.shape[1]):
        room = 0
        for row in range(count):
            if room == most:
                break
            if rows[row, STATE] == FREE and has_room(page, row):
                first = page.labels[page.kinds[rows[row, KIND], FIRST]]
                tally = np.int64(first) if column < FACETS else rows[row, column]
                room += 1 if tally < 0 or tallies[tally, SPARE] < tallies[tally, ROOM] else 0
                if tally >= 0:
                    tallies[tally, SPARE] += 1
        most = room
    return most


@short_step
def fits_another(page: Page, count: int) -> bool:
    fits = False
    for row in range(count):
        fits |= page.rows[row, STATE] == FREE and has_room(page, row)
    return fits


@short_step
def slots_wanted(page: Page) -> int:
    """How many slots the minima still want, once lowered to the rows that could fill them.

    Rules that plainly cannot be met then start no search. It leaves `SPARE` at 0.
    """
    rows, kinds, tallies, wanted = page.rows, page.kinds, page.tallies, 0
    for is_counted in range(2):
        for kind in range(page.sizes[ACTIVE]):
            for j in range(kinds[kind, FIRST], kinds[kind, LAST]):
                label, row = page.labels[j], kinds[kind, HEAD]
                if is_counted and tallies[label, SPARE]:
                    wanted += tallies[label, SPARE]
                    tallies[label, NEED], tallies[label, SPARE] = tallies[label, SPARE], 0
                while not is_counted and row >= 0 and tallies[label, SPARE] < tallies[label, NEED]:
                    tallies[label, SPARE] += rows[row, STATE] == FREE and has_room(page, row)
                    row = rows[row, NEXT]
    return wanted


@short_step
def repair(page: Page, order: Ints, room: Int, wanted: Int, best: Ints, path: Ints) -> int:
    """Search depth first for up to `room` rows of `order`, with only the pins counted in.

    No maximum is broken. Rows that fill `wanted` slots are tried first, and then any. The best
    choice fills the most of those slots, and then is the longest. Returns its length.
    """
    count, depth, at, filled = len(order), 0, 0, 0
    best_length, best_filled = 0, 0
    for _ in range(2 * count + _STEPS):
        if at < 2 * count and depth < room and (at < count or filled >= best_filled):
            row = order[at if at < count else at - count]
            if page.rows[row, STATE] == FREE and has_room(page, row):
                fills = -put(page, row, 1)[0]
                if fills or at >= count:
                    path[depth], depth, filled = at, depth + 1, filled + fills
                else:
                    put(page, row, -1)
            at += 1
            continue
        if filled > best_filled or (filled == best_filled and depth > best_length):
            best_length, best_filled = depth, filled
            for k in range(depth):
                best[k] = order[path[k] % count]
        if not depth or (best_length == room and best_filled == wanted):
            break
        depth -= 1
        filled -= put(page, order[path[depth] % count], -1)[0]
        at = path[depth] + 1
    for k in range(depth):
        put(page, order[path[k] % count], -1)
    return best_length


@short_step
def listed_first(page: Page, by_value: Ints, order: Ints) -> int:
    """Put in `order` the list's rows and then the free ones, each best first. Returns how many."""
    count = 0
    for state in (LISTED, FREE):
        for row in by_value:
            if page.rows[row, STATE] == state:
                order[count], count = row, count + 1
    return count


@short_step
def narrow_first(page: Page, order: Ints, spare: Ints) -> bool:
    """Move the rows with several categories, which use up several maxima, to the end, if any."""
    narrow = wide = 0
    for row in order:
        kind = page.rows[row, KIND]
        if page.kinds[kind, LAST] - page.kinds[kind, FIRST] > 1:
            spare[wide], wide = row, wide + 1
        else:
            order[narrow], narrow = row, narrow + 1
    for k in range(wide):
        order[narrow + k] = spare[k]
    return wide > 0
