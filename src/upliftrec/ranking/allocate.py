"""Fill a list for the most clicks, when each category's clicks depend on its share.

A list is worth Σ_c dose[c, k_c / n] · (the values of its items in c). With one category per item,
dynamic programming finds the best list exactly. Otherwise swaps improve on that start. Where the
largest category also costs the whole list a factor, it is the best of the lists under each cap.
"""

from typing import NamedTuple

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec._native.jit import kernel, short_step, step
from upliftrec._native.sort import SHORT_RUN, sort_rows
from upliftrec.data.lists import NO_ITEM, NONE_PINNED, Candidates
from upliftrec.ranking.list_value import (
    COLUMNS,
    COUNT,
    FEWEST,
    MOST,
    cap_groups,
    crowded_worth,
    enter,
    group_worth,
    largest,
    list_worth,
    read,
    set_bounds,
)
from upliftrec.ranking.swaps import swap

UNLIMITED = 1 << 30
NO_CROWDING = np.zeros(0)
NO_LIMITS = np.array([[0, UNLIMITED]])


class Rules(NamedTuple):
    """What lists are filled by. Groups past the last row of a table share that row."""

    curves: Floats
    """Segments by groups by even steps from share 0 to 1: the multiplier of an item's value."""
    supported: Floats
    """Groups by 2: the lowest and highest share that a list may move to."""
    slots: Ints
    """Groups by 2: the fewest and most slots. `page.fill` enforces them, from this start."""
    max_shift: int
    may_stay: bool = True
    """Whether a group may keep a larger share than is supported, if it starts with one."""
    crowding: Floats = NO_CROWDING
    """If not empty, the multiplier of a list whose largest group has 0, 1, ... n slots."""
    soft_cap: int = UNLIMITED
    """The most slots for any group, as far as the candidates and all other rules allow."""


def allocate(
    candidates: Candidates, value: Floats, group: Ints, segment: Ints, rules: Rules, n: int
) -> tuple[Ints, Floats, Bools]:
    """Each user's rows in their given order, padded with `NO_ITEM`, and the dose that each gets.

    Last come the lists that may not keep `slots` at their best: those that break one, or have
    candidates in several categories.

    `value` is each row's non-negative worth before the dose, `group` each category's group and
    `segment` each user's curves. The pinned rows, then the first rows, are the list to improve on.
    """
    sets, pinned = candidates.categories, candidates.pinned
    return _allocate(
        candidates.indptr, value, NONE_PINNED if pinned is None else pinned,
        sets.set_of, sets.sets.indptr, sets.sets.values, group, segment, *rules, n,
    )  # fmt: skip


@kernel
def _allocate(
    indptr: Ints, values: Floats, pinned: Bools, set_of: Ints, set_ptr: Ints, members: Ints,
    group: Ints, segment: Ints, curves: Floats, supported: Floats, slots: Ints, max_shift: int,
    may_stay: bool, crowding: Floats, soft_cap: int, n: int,
) -> tuple[Ints, Floats, Bools]:  # fmt: skip
    n_groups = longest = 0
    for g in group:
        n_groups = max(n_groups, g + 1)
    for user in range(len(segment)):
        longest = max(longest, indptr[user + 1] - indptr[user])
    lists, doses = np.empty((len(segment), n), np.int64), np.zeros((len(segment), n))
    lists[:], unsettled = NO_ITEM, np.empty(len(segment), np.bool_)
    totals, value = np.empty((n_groups, COLUMNS)), np.empty(longest)
    chosen, rival = np.empty(n, np.int64), np.empty(n, np.int64)
    pool, is_pinned = np.empty(longest, np.int64), np.zeros(longest, np.bool_)
    adding, bits = np.empty(longest), np.empty(longest, np.int64)
    ptr, entries = np.zeros(longest + 1, np.int64), np.empty(0, np.int32)
    by_row = np.empty((1, longest), np.int64)
    for k in range(longest):
        by_row[0, k] = k

    for user in range(len(segment)):
        first, count = indptr[user], indptr[user + 1] - indptr[user]
        size, curve = min(n, count), curves[min(segment[user], len(curves) - 1)]
        scale_values(values, pinned, first, count, size, value, is_pinned)
        _count_entries(set_of, set_ptr, first, count, ptr)
        if ptr[count] > len(entries):
            entries = np.empty(2 * ptr[count], np.int32)
        _list_entries(set_of, set_ptr, members, group, first, count, ptr, entries)

        first_rows(is_pinned, count, size, chosen)
        enter(totals, chosen, size, value, ptr, entries)
        set_bounds(totals, supported, max_shift, may_stay, soft_cap, size)
        for g in range(n_groups):
            row = min(g, len(slots) - 1)
            totals[g, FEWEST], totals[g, MOST] = slots[row, 0], slots[row, 1]

        best = list_worth(totals, curve, size)
        must_search = len(crowding) > 0 or best < 0 or soft_cap < size
        if size < count and (must_search or not _cannot_gain(curve, value, count)):
            most = size + 1
            for cap in range(size, 0 if len(crowding) else size - 1, -1):
                if cap < size and (cap >= most or crowding[cap] <= 1.005 * crowding[cap + 1]):
                    continue
                cap_groups(totals, cap)
                n_pool = _program(
                    totals, curve, size, count, value, is_pinned, ptr, entries, rival, pool
                )
                enter(totals, rival, size, value, ptr, entries)
                if cap == size and list_worth(totals, curve, size) <= best + 1e-9:
                    _copy(chosen, rival, size)
                    enter(totals, rival, size, value, ptr, entries)
                if ptr[count] > count:
                    swap(
                        totals, curve, size, value, is_pinned, ptr, entries, rival, pool[:n_pool],
                        adding, bits,
                    )  # fmt: skip
                cap_groups(totals, size)
                most, worth = largest(totals), crowded_worth(totals, curve, size, crowding)
                if cap == size or worth > best + 1e-9:
                    _copy(rival, chosen, size)
                    best = worth
            enter(totals, chosen, size, value, ptr, entries)
        sort_rows(by_row, chosen, rival, np.int64(0), size, SHORT_RUN)
        unsettled[user] = ptr[count] > count
        for g in range(n_groups):
            unsettled[user] |= not totals[g, FEWEST] <= totals[g, COUNT] <= totals[g, MOST]
        factor = crowding[largest(totals)] if len(crowding) else 1.0
        for place in range(size):
            k = chosen[place]
            lists[user, place] = first + k
            for j in range(ptr[k], ptr[k + 1]):
                dose = read(curve, np.int64(entries[j]), totals[entries[j], COUNT] / size)
                doses[user, place] += factor * dose / (ptr[k + 1] - ptr[k])
    return lists, doses, unsettled


@short_step
def _count_entries(set_of: Ints, set_ptr: Ints, first: int, count: int, ptr: Ints) -> None:
    for k in range(count):
        which = set_of[first + k]
        ptr[k + 1] = ptr[k] + set_ptr[which + 1] - set_ptr[which]


@short_step
def _list_entries(
    set_of: Ints, set_ptr: Ints, members: Ints, group: Ints, first: int, count: int, ptr: Ints,
    entries: Ints,
) -> None:  # fmt: skip
    for k in range(count):
        shift = set_ptr[set_of[first + k]] - ptr[k]
        for j in range(ptr[k], ptr[k + 1]):
            entries[j] = group[members[j + shift]]


@short_step
def scale_values(
    values: Floats, pinned: Bools, first: int, count: int, size: int, value: Floats,
    is_pinned: Bools,
) -> None:  # fmt: skip
    """Read one list's rows: values from 0 to 1, and as many pins as it has room for."""
    top, n_pinned = 1e-300, 0
    for k in range(count):
        top = min(values[first + k], 1e300) if values[first + k] > top else top
        is_pinned[k] = len(pinned) > 0 and pinned[first + k] and n_pinned < size
        n_pinned += is_pinned[k]
    for k in range(count):
        value[k] = min(values[first + k], 1e300) / top if values[first + k] > 0 else 0


@short_step
def first_rows(is_pinned: Bools, count: int, size: int, chosen: Ints) -> None:
    """The ranker's own list: the pinned rows, and the first of the others."""
    taken, free = 0, size
    for k in range(count):
        free -= is_pinned[k]
    for k in range(count):
        if taken == size:
            break
        if is_pinned[k] or free > 0:
            free -= not is_pinned[k]
            chosen[taken], taken = k, taken + 1


@short_step
def _copy(source: Ints, target: Ints, size: int) -> None:
    for k in range(size):
        target[k] = source[k]


@short_step
def _cannot_gain(curve: Floats, value: Floats, count: int) -> bool:
    """With flat curves and falling values, the first rows are the best list."""
    for dose in curve.flat:
        if dose != 1:
            return False
    falling = True
    for k in range(1, count):
        falling &= value[k] <= value[k - 1]
    return falling


@short_step
def _program(
    totals: Floats, curve: Floats, size: int, count: int, value: Floats, pinned: Bools,
    ptr: Ints, entries: Ints, chosen: Ints, pool: Ints,
) -> int:  # fmt: skip
    """The best list if each row belonged to its first group alone.

    Also lists in `pool` the rows worth trying in a swap, and returns how many they are.
    """
    n_groups = len(totals)
    # Each group's best rows, pinned ones first, and in the last column how many it has.
    best = np.empty((n_groups, size + 1), np.int32)
    for g in range(n_groups):
        best[g, size] = 0
    for row in range(count):
        g = entries[ptr[row]]
        place = best[g, size]
        best[g, size] = min(place + 1, size)
        rank = value[row] + 2 * pinned[row]
        while place > 0 and rank > value[best[g, place - 1]] + 2 * pinned[best[g, place - 1]]:
            if place < size:
                best[g, place] = best[g, place - 1]
            place -= 1
        if place < size:
            best[g, place] = row

    # table[g, s] is the most that the groups before g can make of s slots.
    table, gains = np.empty((n_groups + 1, size + 1)), np.empty((n_groups, size + 1))
    for g in range(n_groups + 1):
        for k in range(size + 1):
            table[g, k] = -1e300
    table[0, 0] = 0
    for g in range(n_groups):
        held = 0.0
        for k in range(best[g, size] + 1):
            held += value[best[g, k - 1]] if k else 0.0
            gains[g, k] = group_worth(totals, curve, size, g, np.float64(k), held)
            if k < best[g, size] and pinned[best[g, k]]:
                gains[g, k] = -1e300
            _offer(table, g, k, gains[g, k])

    left, n_pool = size, 0
    for g in range(n_groups - 1, -1, -1):
        taken = 0
        for k in range(1, min(best[g, size], left) + 1):
            if table[g, left - k] + gains[g, k] > table[g, left - taken] + gains[g, taken]:
                taken = k
        for k in range(taken):
            left -= 1
            chosen[left] = best[g, k]
        for k in range(min(best[g, size], taken + 2 if totals[g, FEWEST] == 0 else size)):
            pool[n_pool] = best[g, k]
            n_pool += 1
    return n_pool


@step
def _offer(table: Floats, g: int, slots: int, gain: float) -> None:
    shift = np.uint64(slots)  # Unsigned, so that the loop vectorises.
    for s in range(np.uint64(table.shape[1] - slots)):
        table[g + 1, s + shift] = max(table[g + 1, s + shift], table[g, s] + gain)
