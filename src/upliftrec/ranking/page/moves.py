"""The two moves that improve a page: a better row for a place, and a better order."""

from upliftrec._native.arrays import Int
from upliftrec._native.jit import short_step
from upliftrec.ranking.list_value import COUNT, VALUE, group_penalty
from upliftrec.ranking.page.tables import (
    ACTIVE,
    ALONE,
    EARNED,
    FACETS,
    FIRST,
    FREE,
    HEAD,
    HELD,
    KIND,
    LAST,
    NEED,
    NEXT,
    PLACE,
    ROOM,
    SIZE,
    STATE,
    TOO_MANY,
    WEIGHT,
    Page,
    are_alike,
    by_facets,
    crowded,
    dose_at,
    put,
    spacing,
    tiring,
    worth,
)

_GAIN = 1e-12
_ANY = 1 << 60  # An empty place is worse than any broken rule.
_FURTHEST = 9  # The places that one change of order may span.


@short_step
def replace(page: Page, place: Int, before: float) -> tuple[bool, int, float]:
    """Give a place the best free row, if it is empty or that improves on a list worth `before`.

    Returns whether it did, the change in broken rules, and the list's worth.
    """
    at = page.near.shape[1] + place
    old = page.listed[at]
    broken, penalty = put(page, old, -1) if old >= 0 else (-_ANY, 0.0)
    row, page.listed[at], after = -1, -1, before
    for has_row in range(2):
        total, most = worth(page)
        after = total * crowded(page, most)
        if has_row:
            break
        row = _best_for(page, place, total, most, -broken, before + penalty + _GAIN, old)
        if row < 0:
            break
        more, cost = put(page, row, 1)
        page.listed[at], broken, penalty = row, broken + more, penalty + cost
        if old < 0:
            return True, more, after
    if row >= 0 and (broken < 0 or (broken == 0 and after > before + penalty + _GAIN)):
        return True, broken, after
    if row >= 0:
        put(page, row, -1)
    put(page, old, 1)
    page.listed[at] = old
    return False, 0, before


@short_step
def _best_for(
    page: Page, place: Int, total: float, most: Int, fewest: Int, to_beat: float, old: Int
) -> int:
    """The row that seems best for an empty place, if it breaks fewer rules or is worth more.

    What a row does to the others is added up by cause, which is exact where there is one cause.
    """
    rows, kinds, totals, own = page.rows, page.kinds, page.totals, page.own
    size, reach, best = page.sizes[SIZE], page.near.shape[1], -1
    for g in range(len(totals)):
        totals[g, VALUE] = 0
    for other in range(size):
        if page.listed[reach + other] >= 0:
            kind = rows[page.listed[reach + other], KIND]
            for j in range(kinds[kind, FIRST], kinds[kind, LAST]):
                part = own[EARNED, other] / (kinds[kind, LAST] - kinds[kind, FIRST])
                totals[page.group[page.labels[j]], VALUE] += part

    for kind in range(page.sizes[ACTIVE]):
        row = kinds[kind, HEAD]
        while row >= 0 and (rows[row, STATE] != FREE or row == old):
            row = rows[row, NEXT]
        if row < 0:
            continue
        part = 1 / (kinds[kind, LAST] - kinds[kind, FIRST])
        broken, penalty, gain, rest, slots = 0, 0.0, 0.0, total, most
        for j in range(kinds[kind, FIRST], kinds[kind, LAST]):
            label = page.labels[j]
            broken += TOO_MANY * (page.tallies[label, ROOM] <= 0) - (page.tallies[label, NEED] > 0)
        if broken > fewest:
            continue
        for j in range(kinds[kind, FIRST], kinds[kind, LAST]):
            g = page.group[page.labels[j]]
            count, dose = totals[g, COUNT], dose_at(page, g, part)
            gain += part * dose * own[WEIGHT, place]
            if totals[g, VALUE] > 0:
                rest += totals[g, VALUE] * (dose / dose_at(page, g, 0.0) - 1)
            penalty += group_penalty(totals, size, g, count + part)
            penalty -= group_penalty(totals, size, g, count)
            slots = max(slots, int(count + part + 0.499))
        factor = crowded(page, slots)
        if broken == fewest and (rest + gain * page.value[row]) * factor - penalty <= to_beat:
            continue
        for apart in range(reach):
            higher, lower = page.listed[reach + place - 1 - apart], place + 1 + apart
            if higher >= 0 and are_alike(page, kind, rows[higher, KIND]):
                gain *= page.near[0, apart]
            below = page.listed[reach + lower] if lower < size else -1
            if below >= 0 and are_alike(page, kind, rows[below, KIND]):
                rest += own[EARNED, lower] * (page.near[0, apart] - 1)

        # Facets only take away, so a row that cannot win without them ends the search.
        while row >= 0 and (
            broken < fewest or (rest + gain * page.value[row]) * factor - penalty > to_beat
        ):
            if rows[row, STATE] == FREE and row != old:
                more, kept, lost = _facets(page, row, place)
                found = (rest - lost + gain * kept * page.value[row]) * factor - penalty
                if broken + more < fewest or (broken + more == fewest and found > to_beat):
                    best, fewest, to_beat = row, broken + more, found
            row = rows[row, NEXT]
    return best


@short_step
def _facets(page: Page, row: Int, place: Int) -> tuple[int, float, float]:
    """For a row at an empty place: the rules it breaks, its own multiplier, and others' loss."""
    rows, reach, size = page.rows, page.near.shape[1], page.sizes[SIZE]
    broken, kept, lost = 0, 1.0, 0.0
    for f in range(rows.shape[1] - FACETS):
        tally = rows[row, FACETS + f]
        if tally < 0:
            continue
        held = page.tallies[tally, HELD]
        broken += TOO_MANY * (page.tallies[tally, ROOM] <= 0)
        if held and f < len(page.by_slots):
            kept *= tiring(page, f, held + 1)
            loss = 1 - tiring(page, f, held + 1) / tiring(page, f, held)
            for other in range(size):
                listed = page.listed[reach + other]
                if listed >= 0 and rows[listed, FACETS + f] == tally:
                    lost += loss * page.own[EARNED, other]
    for apart in range(reach if len(page.near) > 1 else 0):
        higher, lower = page.listed[reach + place - 1 - apart], place + 1 + apart
        if higher >= 0:
            kept *= by_facets(page, row, higher, apart)
        if lower < size and page.listed[reach + lower] >= 0:
            loss = 1 - by_facets(page, row, page.listed[reach + lower], apart)
            lost += loss * page.own[EARNED, lower]
    return broken, kept, lost


@short_step
def reorder(page: Page) -> bool:
    """Swap two rows, or move one up or down, wherever that gains. `own` must be up to date."""
    size, reach, own, changed = page.sizes[SIZE], page.near.shape[1], page.own, False
    for top in range(size - 1):
        if page.rows[page.listed[reach + top], PLACE] >= 0:
            continue
        # Running sums give what each move would gain if afterwards no row had a like neighbour.
        may_shift, stop, lost, risen, passed = True, top, 0.0, 0.0, 0.0
        for low in range(top + 1, min(top + 1 + _FURTHEST, size)):
            while stop < min(low + 1 + reach, size):
                lost += own[ALONE, stop] * own[WEIGHT, stop] - own[EARNED, stop]
                stop += 1
            step = own[WEIGHT, low - 1] - own[WEIGHT, low]
            span = own[WEIGHT, top] - own[WEIGHT, low]
            risen, passed = risen + own[ALONE, low] * step, passed + own[ALONE, low - 1] * step
            if page.rows[page.listed[reach + low], PLACE] >= 0:
                may_shift = False
                continue
            upper, lower, moved = own[ALONE, top] * span, own[ALONE, low] * span, False
            for way in range(3 if may_shift and low > top + 1 else 1):
                gain = lost + (risen if way == 1 else lower) - (passed if way == 2 else upper)
                if gain > _GAIN and not moved:
                    moved = _try(page, top, low, stop, way, gain)
            if moved:
                changed = True
                break
    return changed


@short_step
def _try(page: Page, top: Int, low: Int, stop: Int, way: Int, gain: float) -> bool:
    """Make a move, and keep it if some of its `gain` is left once neighbours take their part."""
    own = page.own
    _shuffle(page, top, low, way)
    for place in range(top, stop):
        gain -= own[ALONE, place] * own[WEIGHT, place] * (1 - spacing(page, place))
        if gain <= _GAIN:
            _shuffle(page, top, low, (3 - way) % 3)
            return False
    for place in range(top, stop):
        own[EARNED, place] = own[ALONE, place] * own[WEIGHT, place] * spacing(page, place)
    return True


@short_step
def _shuffle(page: Page, top: Int, low: Int, way: Int) -> None:
    """Swap two places' rows (0), move the upper down to the lower (1), or the lower up (2)."""
    listed, alone, reach = page.listed, page.own, page.near.shape[1]
    for k in range(low - top if way else 1):
        one = top + k if way < 2 else low - k - 1
        other = one + 1 if way else low
        listed[reach + one], listed[reach + other] = listed[reach + other], listed[reach + one]
        alone[ALONE, one], alone[ALONE, other] = alone[ALONE, other], alone[ALONE, one]
