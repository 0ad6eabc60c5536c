"""Find a list that keeps the rules, where replacing one row at a time has not."""

from upliftrec._native.arrays import Int, Ints
from upliftrec._native.jit import short_step
from upliftrec.ranking.page.tables import (
    FACETS,
    FIRST,
    FREE,
    KIND,
    LAST,
    LISTED,
    NEED,
    ROOM,
    SPARE,
    STATE,
    Page,
    has_room,
    put,
)

_STEPS = 20_000  # Beyond one pass over the rows. That tries every list of a small problem.


@short_step
def attainable(page: Page, count: int) -> tuple[int, int]:
    """At most how many more rows fit, and how many wanted slots they can fill.

    Minima are lowered to that, so rules that plainly cannot be met start no search.
    """
    rows, kinds, tallies = page.rows, page.kinds, page.tallies
    most, wanted = count, 0
    for column in range(FACETS - 2, rows.shape[1]):  # Minima, first categories, then each facet.
        room = 0
        for row in range(count):
            if rows[row, STATE] != FREE or not has_room(page, row):
                continue
            first, last = kinds[rows[row, KIND], FIRST], kinds[rows[row, KIND], LAST]
            if column == FACETS - 2:
                for j in range(first, last):
                    tallies[page.labels[j], SPARE] += 1
                continue
            tally = page.labels[first] if column < FACETS else rows[row, column]
            room += tally < 0 or tallies[tally, SPARE] < tallies[tally, ROOM]
            if tally >= 0:
                tallies[tally, SPARE] += 1
        if column > FACETS - 2:
            most = min(most, room)
            continue
        for row in range(count):
            for j in range(kinds[rows[row, KIND], FIRST], kinds[rows[row, KIND], LAST]):
                tally = page.labels[j]
                if tallies[tally, SPARE]:
                    tallies[tally, NEED] = min(tallies[tally, NEED], tallies[tally, SPARE])
                    wanted, tallies[tally, SPARE] = wanted + max(tallies[tally, NEED], 0), 0
    return most, wanted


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
