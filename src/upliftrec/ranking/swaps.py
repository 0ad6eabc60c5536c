"""Improve a list by swapping one row at a time, for items in several categories."""

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec._native.jit import short_step
from upliftrec.ranking.list_value import COUNT, VALUE, WORTH, group_worth, move


@short_step
def _change(
    totals: Floats, curve: Floats, size: int, row: int, sign: float, value: Floats,
    ptr: Ints, entries: Ints,
) -> float:  # fmt: skip
    """What `move` would do to the list's worth."""
    change, portion = 0.0, sign / (ptr[row + 1] - ptr[row])
    for j in range(ptr[row], ptr[row + 1]):
        g, part = np.int64(entries[j]), 0.0
        for other in range(ptr[row], ptr[row + 1]):  # A group that stands twice counts once.
            if entries[other] == g:
                part += portion if other >= j else -np.inf * sign
        if part * sign > 0:
            count, held = totals[g, COUNT], totals[g, VALUE]
            change += group_worth(totals, curve, size, g, count + part, held + part * value[row])
            change -= totals[g, WORTH]
    return change


@short_step
def _settle(
    totals: Floats, curve: Floats, size: int, row: int, sign: float, value: Floats,
    ptr: Ints, entries: Ints,
) -> int:  # fmt: skip
    """`move`, keeping each group's worth up to date. Returns the row's groups as bits."""
    move(totals, row, sign, value, ptr, entries)
    bits = 0
    for j in range(ptr[row], ptr[row + 1]):
        g = np.int64(entries[j])
        totals[g, WORTH] = group_worth(totals, curve, size, g, totals[g, COUNT], totals[g, VALUE])
        bits |= 1 << (entries[j] & 63)
    return bits


@short_step
def swap(
    totals: Floats, curve: Floats, size: int, value: Floats, pinned: Bools, ptr: Ints,
    entries: Ints, chosen: Ints, pool: Ints, adding: Floats, bits: Ints,
) -> None:  # fmt: skip
    """Swap each chosen row for the pool's best replacement, until none gains."""
    for g in range(len(totals)):
        totals[g, WORTH] = group_worth(totals, curve, size, g, totals[g, COUNT], totals[g, VALUE])
    n_pool = 0
    for row in pool:
        taken = False
        for k in range(size):
            taken |= chosen[k] == row
        if not taken:
            pool[n_pool], bits[n_pool] = row, 0
            for j in range(ptr[row], ptr[row + 1]):
                bits[n_pool] |= 1 << (entries[j] & 63)
            adding[n_pool] = _change(totals, curve, size, row, 1.0, value, ptr, entries)
            n_pool += 1

    unchanged, k = 0, 0
    for _ in range(6 * size):
        unchanged, k = unchanged + 1, k - 1 if k else size - 1
        if unchanged > size:
            break
        row = chosen[k]
        if pinned[row]:
            continue
        to_beat, into = 1e-7 - _change(totals, curve, size, row, -1.0, value, ptr, entries), -1
        left = _settle(totals, curve, size, row, -1.0, value, ptr, entries)
        for p in range(n_pool):
            change = adding[p]
            if bits[p] & left:  # Only rows that share a group interact.
                change = _change(totals, curve, size, pool[p], 1.0, value, ptr, entries)
            if change > to_beat:
                to_beat, into = change, p
        if into >= 0:
            chosen[k], pool[into], bits[into], unchanged = pool[into], row, left, 0
        touched = left | _settle(totals, curve, size, chosen[k], 1.0, value, ptr, entries)
        for p in range(n_pool if into >= 0 else 0):
            if bits[p] & touched:
                adding[p] = _change(totals, curve, size, pool[p], 1.0, value, ptr, entries)
