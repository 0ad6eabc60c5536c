"""One list's problem as tables, and what its list is worth.

A list is worth the sum over its places of weight · value · dose · facets · spacing, times the
factor for its most crowded group. The rows above it on the page follow the candidates in `rows`.
"""

from typing import NamedTuple

import numpy as np

from upliftrec._native.arrays import Floats, Int, Ints
from upliftrec._native.jit import short_step
from upliftrec.ranking.list_value import COUNT, group_penalty, largest, read

KIND, NEXT, STATE, PLACE, FACETS = range(5)
"""Columns of `Page.rows`. From `FACETS` on, each is the tally of the row's value, or -1."""
FREE, LISTED, PINNED = range(3)
FIRST, LAST, BITS, HEAD = range(4)
"""Columns of `Page.kinds`: a run of `labels`, its groups as bits, and its row of most value."""
HELD, ROOM, NEED, SPARE = range(4)
"""Columns of `Page.tallies`: the slots held, allowed and still wanted, and a scratch count."""
TOO_MANY = 1 << 20
"""Breaking a maximum counts this many times as much as missing a minimum."""
ACTIVE, SIZE, LENGTH = range(3)
"""Entries of `Page.sizes`: the kinds, the list's places, and those with the rows above."""


class Page(NamedTuple):
    value: Floats
    rows: Ints
    kinds: Ints
    """Rows of one kind have the same categories. `NEXT` leads through them by falling value."""
    labels: Ints
    group: Ints
    tallies: Ints
    """One for each category, and then for each value of a facet."""
    totals: Floats
    """As `list_value` keeps them, for the list alone."""
    above: Floats
    """Each group's slots above the list."""
    listed: Ints
    """The rows just above, as many as `near` reaches, and then the list. -1 is an empty place."""
    own: Floats
    """By place: what it earns, its weight, and what its row would earn with no neighbours."""
    sizes: Ints
    curve: Floats
    crowding: Floats
    by_slots: Floats
    near: Floats
    """The last two are as in `PageEffects`."""


EARNED, WEIGHT, ALONE = range(3)


@short_step
def put(page: Page, row: Int, sign: Int) -> tuple[int, float]:
    """Count a row in (1) or out (-1). Returns how much more breaks rules, and costs in bounds."""
    tallies, totals, kind = page.tallies, page.totals, page.rows[row, KIND]
    first, last, size = page.kinds[kind, FIRST], page.kinds[kind, LAST], page.sizes[SIZE]
    broken, penalty = 0, 0.0
    for j in range(first, last):
        g = page.group[page.labels[j]]
        penalty -= group_penalty(totals, size, g, totals[g, COUNT])
        totals[g, COUNT] += sign / (last - first)
        penalty += group_penalty(totals, size, g, totals[g, COUNT])
        broken += _count(tallies, np.int64(page.labels[j]), sign)
    for f in range(FACETS, page.rows.shape[1]):
        if page.rows[row, f] >= 0:
            broken += _count(tallies, page.rows[row, f], sign)
    page.rows[row, STATE] = LISTED if sign > 0 else FREE
    return broken, penalty


@short_step
def _count(tallies: Ints, tally: Int, sign: Int) -> int:
    room, need = tallies[tally, ROOM] - (sign > 0), tallies[tally, NEED] + (sign < 0)
    tallies[tally, HELD] += sign
    tallies[tally, ROOM] -= sign
    tallies[tally, NEED] -= sign
    return sign * (TOO_MANY * (room < 0) - (need > 0))


@short_step
def has_room(page: Page, row: Int) -> bool:
    """Whether one more such row would keep every maximum."""
    kind, fits = page.rows[row, KIND], True
    for j in range(page.kinds[kind, FIRST], page.kinds[kind, LAST]):
        fits &= page.tallies[page.labels[j], ROOM] > 0
    for f in range(FACETS, page.rows.shape[1]):
        fits &= page.rows[row, f] < 0 or page.tallies[page.rows[row, f], ROOM] > 0
    return fits


@short_step
def dose_at(page: Page, g: Int, more: float) -> float:
    """The multiplier of a group's items, with `more` slots than it has."""
    slots = page.totals[g, COUNT] + page.above[g] + more
    return read(page.curve, g, max(slots, 0.0) / page.sizes[LENGTH])


@short_step
def dose_of(page: Page, kind: Int) -> float:
    first, last, dose = page.kinds[kind, FIRST], page.kinds[kind, LAST], 0.0
    for j in range(first, last):
        dose += dose_at(page, page.group[page.labels[j]], 0.0)
    return dose / (last - first)


@short_step
def tiring(page: Page, facet: Int, slots: Int) -> float:
    return page.by_slots[facet, min(slots, page.by_slots.shape[1] - 1)]


@short_step
def crowded(page: Page, slots: Int) -> float:
    return page.crowding[min(slots, len(page.crowding) - 1)] if len(page.crowding) else 1.0


@short_step
def are_alike(page: Page, one: Int, other: Int) -> bool:
    """Whether two kinds have a group in common."""
    kinds = page.kinds
    alike = kinds[one, BITS] & kinds[other, BITS] != 0
    if alike and len(page.totals) > 64:  # Groups then share bits.
        alike = False
        for j in range(kinds[one, FIRST], kinds[one, LAST]):
            for k in range(kinds[other, FIRST], kinds[other, LAST]):
                alike |= page.group[page.labels[j]] == page.group[page.labels[k]]
    return alike


@short_step
def by_facets(page: Page, row: Int, other: Int, apart: Int) -> float:
    """What two rows that are `apart` + 1 places apart do to the lower, by their facets."""
    factor = 1.0
    for f in range(1, len(page.near)):
        tally = page.rows[row, FACETS + f - 1]
        if tally >= 0 and tally == page.rows[other, FACETS + f - 1]:
            factor *= page.near[f, apart]
    return factor


@short_step
def spacing(page: Page, place: Int) -> float:
    """What its neighbours above do to the row at a place."""
    reach = page.near.shape[1]
    row, factor = page.listed[reach + place], 1.0
    for apart in range(reach):
        other = page.listed[reach + place - 1 - apart]
        if other >= 0:
            alike = are_alike(page, page.rows[row, KIND], page.rows[other, KIND])
            factor *= (page.near[0, apart] if alike else 1.0) * by_facets(page, row, other, apart)
    return factor


@short_step
def worth(page: Page) -> tuple[float, int]:
    """The list's worth before crowding, and its largest group's slots. It also sets `own`."""
    total, reach, own = 0.0, page.near.shape[1], page.own
    for place in range(page.sizes[SIZE]):
        row, own[EARNED, place] = page.listed[reach + place], 0
        if row < 0:
            continue
        alone = page.value[row] * dose_of(page, page.rows[row, KIND])
        for f in range(len(page.by_slots)):
            if page.rows[row, FACETS + f] >= 0:
                alone *= tiring(page, f, page.tallies[page.rows[row, FACETS + f], HELD])
        own[ALONE, place] = alone
        own[EARNED, place] = alone * own[WEIGHT, place] * spacing(page, place)
        total += own[EARNED, place]
    return total, largest(page.totals) if len(page.crowding) else 0
