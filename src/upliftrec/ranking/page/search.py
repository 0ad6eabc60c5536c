"""Improve each list until no row can be replaced or moved for the better, within its rules."""

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Int, Ints
from upliftrec._native.hashtable import find_slot, slots_for
from upliftrec._native.jit import kernel, short_step
from upliftrec._native.sort import SHORT_RUN, best_first, sort_rows, workspace
from upliftrec.data.lists import NO_ITEM
from upliftrec.ranking.allocate import UNLIMITED, first_rows, scale_values
from upliftrec.ranking.list_value import COLUMNS, COUNT, set_bounds
from upliftrec.ranking.page.moves import reorder, replace
from upliftrec.ranking.page.repair import (
    fits_another,
    listed_first,
    most_rows,
    narrow_first,
    repair,
    slots_wanted,
)
from upliftrec.ranking.page.tables import (
    ACTIVE,
    BITS,
    FACETS,
    FIRST,
    FREE,
    HEAD,
    HELD,
    KIND,
    LAST,
    LENGTH,
    NEED,
    NEXT,
    PINNED,
    PLACE,
    ROOM,
    SIZE,
    SPARE,
    STATE,
    WEIGHT,
    Page,
    crowded,
    dose_of,
    put,
    worth,
)
from upliftrec.ranking.places import seat

_MOST_SWEEPS = 8

Rows = tuple[Ints, Ints, Ints]
"""Each list's run of rows, each row's set of categories, and rows by facets."""
Sets = tuple[Ints, Ints, Ints]
"""Each set's run of categories, those categories, and each category's group."""
Bounds = tuple[Floats, int, bool, int]
"""The `supported`, `max_shift`, `may_stay` and `soft_cap` of `Rules`."""


@kernel
def search(
    lists: Ints, doses: Floats, wanted: Bools, values: Floats, pinned: Bools, place: Ints,
    own: Rows, above: Rows, window: int, sets: Sets, limits: tuple[Ints, Ints], segment: Ints,
    curves: Floats, crowding: Floats, bounds: Bounds, effects: tuple[Floats, Floats, float],
) -> None:  # fmt: skip
    """Change the `wanted` of the allocator's lists and doses in place, as `page.fill` describes."""
    (set_ptr, labels, group), (by_slots, near, falloff), n = sets, effects, lists.shape[1]
    n_groups = longest = 0
    for g in group:
        n_groups = max(n_groups, g + 1)
    for k in range(len(segment)):
        longest = max(longest, own[0][k + 1] - own[0][k] + above[0][k + 1] - above[0][k])
    n_facets = own[2].shape[1]
    keys = np.empty(longest * (n_facets + 1), np.int64)
    slots = np.empty(slots_for(len(keys)), np.int32)
    value, is_pinned = np.empty(longest), np.empty(longest, np.bool_)
    rows, kinds = np.empty((longest, FACETS + n_facets), np.int64), np.empty((longest, 4), np.int64)
    tallies = np.empty((len(group) + len(keys), 4), np.int64)
    totals, on_top, earned = np.empty((n_groups, COLUMNS)), np.empty(n_groups), np.empty((3, n))
    listed, sizes = np.empty(near.shape[1] + n, np.int64), np.empty(3, np.int64)
    work, scratch = workspace(longest), np.empty((4, max(longest, n)), np.int64)
    for k in range(len(segment)):
        if not wanted[k]:
            continue
        first, count = own[0][k], own[0][k + 1] - own[0][k]
        scale_values(values, pinned, first, count, min(n, count), value, is_pinned)
        by_value = best_first(value[:count], keys[:0], work)
        for p in range(n):
            earned[WEIGHT, p] = (above[0][k + 1] - above[0][k] + p + 1) ** -falloff
        _fill(
            value, rows, kinds, labels, group, tallies, totals, on_top, listed, earned, sizes,
            curves[min(segment[k], len(curves) - 1)], crowding, by_slots, near,
            k, own, above, window, set_ptr, limits, slots, keys, by_value, is_pinned, place,
            bounds, scratch, lists[k], doses[k],
        )  # fmt: skip


@short_step
def _fill(
    value: Floats, rows: Ints, kinds: Ints, labels: Ints, group: Ints, tallies: Ints,
    totals: Floats, on_top: Floats, listed: Ints, earned: Floats, sizes: Ints, curve: Floats,
    crowding: Floats, by_slots: Floats, near: Floats,
    k: Int, own: Rows, above: Rows, window: Int, set_ptr: Ints, limits: tuple[Ints, Ints],
    slots: Ints, keys: Ints, by_value: Ints, is_pinned: Bools, place: Ints, bounds: Bounds,
    scratch: Ints, found: Ints, doses: Floats,
) -> None:  # fmt: skip
    """One list. The page is put together here, so that it borrows its tables."""
    page = Page(
        value, rows, kinds, labels, group, tallies, totals, on_top, listed, earned, sizes, curve,
        crowding, by_slots, near,
    )  # fmt: skip
    first, count, reach = own[0][k], len(by_value), near.shape[1]
    n_above = _describe(page, k, own, above, set_ptr, limits, slots, keys, by_value)
    n_pins = _settle(page, count, n_above, window, is_pinned)
    wanted = slots_wanted(page)
    size = n_pins + most_rows(page, count, len(found) - n_pins)
    for p in range(n_pins if len(place) else 0):
        rows[listed[reach + p], PLACE] = place[first + listed[reach + p]]
    _bound(page, count, size, is_pinned, bounds, scratch[0])

    start, length = scratch[0], 0
    for row in found:
        if row != NO_ITEM and not is_pinned[row - first] and n_pins + length < size:
            start[length], length = row - first, length + 1
    room, is_repaired = size - n_pins, False
    while True:
        sizes[SIZE], sizes[LENGTH], broken = size, size + min(n_above, window), wanted
        for p in range(length):
            listed[reach + n_pins + p] = start[p]
            broken += put(page, start[p], 1)[0]
        listed[reach + n_pins + length : reach + size] = -1
        _in_order(page, scratch)
        broken += _improve(page, n_pins + length < size)
        # Improving a repaired list that is short may make room for one more row.
        if not (size < n_pins + room and fits_another(page, count) if is_repaired else broken):
            break
        order = scratch[1, : listed_first(page, by_value, scratch[1])]
        for row in order[: size - n_pins]:
            put(page, row, -1)
        for _ in range(2):
            length = repair(page, order, room, wanted, start, scratch[2])
            if length == room or is_repaired or not narrow_first(page, order, scratch[2]):
                break
        if is_repaired and n_pins + length <= size:
            room = length
        size, is_repaired = n_pins + length, True
        _list_pins(page, count)

    if not reach:
        _in_order(page, scratch)
    factor = crowded(page, worth(page)[1])
    for p in range(len(found)):
        found[p] = first + listed[reach + p] if p < size else NO_ITEM
        doses[p] = factor * dose_of(page, rows[listed[reach + p], KIND]) if p < size else 0


@short_step
def _describe(
    page: Page, k: Int, own: Rows, above: Rows, set_ptr: Ints, limits: tuple[Ints, Ints],
    slots: Ints, keys: Ints, by_value: Ints,
) -> int:  # fmt: skip
    """Fill in the rows, their kinds and their tallies. Returns how many rows lie above."""
    rows, kinds, (by_label, by_facet) = page.rows, page.kinds, limits
    count, n_facets, n_labels = len(by_value), rows.shape[1] - FACETS, len(page.group)
    n_above, n_keys, n_kinds = above[0][k + 1] - above[0][k], 0, 0
    slots = slots[: slots_for((count + n_above) * (n_facets + 1))]
    slots[:] = -1
    for row in range(count + n_above):
        source = own[0][k] + row if row < count else above[0][k] + row - count
        rows[row, PLACE] = -1
        rows[row, KIND], rows[row, STATE] = (
            own[1][source] if row < count else above[1][source],
            FREE,
        )
        for f in range(n_facets):
            rows[row, FACETS + f] = own[2][source, f] if row < count else above[2][source, f]
    for row in range(count + n_above):
        for f in range(n_facets + 1):
            code = rows[row, FACETS + f if f < n_facets else KIND]
            if code < 0:
                continue
            slot = find_slot(slots, keys, code * (n_facets + 1) + f)
            if slots[slot] < 0:
                slots[slot], keys[n_keys], n_keys = n_keys, code * (n_facets + 1) + f, n_keys + 1
                most = by_facet[f] if f < len(by_facet) else UNLIMITED
                _start_tally(page.tallies, n_labels + n_keys - 1, 0, most)
                if f == n_facets:  # A set's tally only remembers its kind.
                    page.tallies[n_labels + n_keys - 1, HELD], n_kinds = n_kinds, n_kinds + 1
                    _start_kind(page, n_kinds - 1, set_ptr[code], set_ptr[code + 1], by_label)
            tally = n_labels + slots[slot]
            if f < n_facets:
                rows[row, FACETS + f] = tally
            else:
                rows[row, KIND] = page.tallies[tally, HELD]
    for rank in range(count - 1, -1, -1):
        row = by_value[rank]
        rows[row, NEXT], kinds[rows[row, KIND], HEAD] = kinds[rows[row, KIND], HEAD], row
    page.sizes[ACTIVE] = n_kinds
    return n_above


@short_step
def _start_kind(page: Page, kind: Int, first: Int, last: Int, by_label: Ints) -> None:
    kinds = page.kinds
    kinds[kind, FIRST], kinds[kind, LAST], kinds[kind, BITS], kinds[kind, HEAD] = first, last, 0, -1
    for label in page.labels[first:last]:
        kinds[kind, BITS] |= 1 << (page.group[label] & 63)
        limit = min(label, len(by_label) - 1)
        _start_tally(page.tallies, np.int64(label), by_label[limit, 0], by_label[limit, 1])


@short_step
def _start_tally(tallies: Ints, tally: Int, fewest: Int, most: Int) -> None:
    tallies[tally, HELD] = tallies[tally, SPARE] = 0
    tallies[tally, NEED], tallies[tally, ROOM] = fewest, most


@short_step
def _settle(page: Page, count: Int, n_above: Int, window: Int, is_pinned: Bools) -> int:
    """Count in what cannot change: the rows above, and the pins. Returns how many pins."""
    totals, tallies, reach = page.totals, page.tallies, page.near.shape[1]
    totals[:], page.above[:], page.listed[:reach], page.sizes[SIZE] = 0, 0, -1, 1
    for row in range(count + n_above - 1, -1, -1):
        apart = count + n_above - 1 - row
        if row < count and not is_pinned[row]:
            continue
        put(page, row, 1)
        page.rows[row, STATE] = PINNED
        if row >= count and apart < reach:
            page.listed[reach - 1 - apart] = row
        kind = page.rows[row, KIND]
        first, last = page.kinds[kind, FIRST], page.kinds[kind, LAST]
        for j in range(first, last if row >= count else first):
            g = page.group[page.labels[j]]
            totals[g, COUNT] -= 1 / (last - first)
            page.above[g] += (apart < window) / (last - first)
        for tally in page.rows[row, FACETS:]:
            if tally >= 0 and row >= count and apart >= window:
                tallies[tally, HELD] -= 1
    return _list_pins(page, count)


@short_step
def _list_pins(page: Page, count: Int) -> int:
    n_pins, reach = 0, page.near.shape[1]
    for row in range(count):
        if page.rows[row, STATE] == PINNED:
            page.listed[reach + n_pins], n_pins = row, n_pins + 1
    return n_pins


@short_step
def _bound(
    page: Page, count: int, size: int, is_pinned: Bools, bounds: Bounds, chosen: Ints
) -> None:
    """Set each group's bounds around the ranker's own list, as the allocator does."""
    first_rows(is_pinned, count, size, chosen)
    for sign in (1, -1):
        for row in chosen[:size]:
            if not is_pinned[row]:
                put(page, row, sign)
        if sign > 0:
            set_bounds(page.totals, bounds[0], bounds[1], bounds[2], bounds[3], size)


@short_step
def _in_order(page: Page, scratch: Ints) -> None:
    """The ranker's order, after any empty places, with pins at their places."""
    size, listed = page.sizes[SIZE], page.listed[page.near.shape[1] :]
    rows, wanted, order = scratch[1], scratch[2], scratch[3]
    for p in range(size):
        rows[p], order[p] = listed[p], p
    sort_rows(scratch[1:2], order, wanted, np.int64(0), size, SHORT_RUN)
    for p in range(size):
        listed[p] = rows[order[p]]
    for p in range(size):
        rows[p], wanted[p] = listed[p], page.rows[listed[p], PLACE] if listed[p] >= 0 else -1
    seat(wanted, size, order)
    for p in range(size):
        listed[p] = rows[order[p]]


@short_step
def _improve(page: Page, is_empty: bool) -> int:
    """Sweep up the list until a whole round changes nothing. Returns the change in broken rules.

    An empty list is first filled from the top.
    """
    size, reach = page.sizes[SIZE], page.near.shape[1]
    broken, unchanged, now, is_ordered = 0, 0, 0.0, False
    for turn in range(-size * is_empty, _MOST_SWEEPS * size):
        place = size + turn if turn < 0 else size - 1 - turn % size
        is_due = reach > 0 and not is_ordered and (place == size - 1 or unchanged >= size)
        for _ in range(_MOST_SWEEPS if not turn or (turn > 0 and is_due) else 0):
            total, most = worth(page)
            now, is_ordered = total * crowded(page, most), True
            if not reach or not reorder(page):
                break
            unchanged = 0
        if unchanged >= size:
            break
        row, unchanged = page.listed[reach + place], unchanged + (turn >= 0)
        if row < 0 or page.rows[row, STATE] != PINNED:
            changed, fewer, now = replace(page, place, now)
            if changed:
                broken, unchanged, is_ordered = broken + fewer, 1 * (turn >= 0), False
    return broken
