"""The worth of a list, kept group by group.

Row r of the candidates has the groups `entries[ptr[r]:ptr[r + 1]]`, and counts equally in each.
"""

import numpy as np

from upliftrec._native.arrays import Floats, Int, Ints
from upliftrec._native.jit import short_step

# Rules are penalties in tiers, so where they conflict the weaker gives way and a list still exists.
_SPREAD, _SHIFT, _TOO_FEW, _TOO_MANY = 4.0, 1e2, 1e5, 1e8
SLACK = 1e-6
COLUMNS = 10
COUNT, VALUE, _LOW, _HIGH, _UNCAPPED, _THIN, _SOFT, FEWEST, MOST, WORTH = range(COLUMNS)
"""Columns of the totals, which have a row per group."""


@short_step
def read(curves: Floats, row: Int, share: float) -> float:
    """A row of `curves` at `share`. Rows past the last are read from the last."""
    steps = curves.shape[1] - 1
    knot = min(int(share * steps + 1e-4), steps - 1)
    at, part = np.uint64(min(np.int64(row), np.int64(len(curves) - 1))), share * steps - knot
    return (1 - part) * curves[at, np.uint64(knot)] + part * curves[at, np.uint64(knot + 1)]


@short_step
def set_bounds(
    totals: Floats, supported: Floats, max_shift: int, may_stay: bool, soft_cap: int, size: int
) -> None:
    """Bounds around the list in `totals`. One slot is always safe."""
    for g in range(len(totals)):
        now, row = totals[g, COUNT], min(g, len(supported) - 1)
        highest = max(np.floor(supported[row, 1] * size + SLACK), now * may_stay, 1)
        totals[g, _LOW] = now - max_shift
        highest = max(highest, now - max_shift)
        totals[g, _HIGH] = totals[g, _UNCAPPED] = min(now + max_shift, highest)
        totals[g, _THIN] = min(now, np.ceil(supported[row, 0] * size - SLACK))
        totals[g, _SOFT] = soft_cap


@short_step
def cap_groups(totals: Floats, cap: int) -> None:
    """Lower every group's bound to `cap`, or with the list's size, restore it."""
    for g in range(len(totals)):
        totals[g, _HIGH] = min(totals[g, _UNCAPPED], cap)


@short_step
def largest(totals: Floats) -> int:
    """The slots of the largest group, rounded."""
    most = 0.0
    for g in range(len(totals)):
        most = max(most, totals[g, COUNT])
    return int(most + 0.499)


@short_step
def crowded_worth(totals: Floats, curve: Floats, size: int, crowding: Floats) -> float:
    worth = list_worth(totals, curve, size)
    return worth * crowding[largest(totals)] if len(crowding) and worth > 0 else worth


@short_step
def group_worth(
    totals: Floats, curve: Floats, size: int, g: Int, count: float, value: float
) -> float:
    """What group g adds to the list when it holds `count` slots of this total value."""
    worth = value * read(curve, g, count / size) - group_penalty(totals, size, g, count)
    if totals[g, FEWEST] - count > SLACK:
        worth -= _TOO_FEW * size * (totals[g, FEWEST] - count)
    if count - totals[g, MOST] > SLACK:
        worth -= _TOO_MANY * size * (count - totals[g, MOST])
    return worth


@short_step
def group_penalty(totals: Floats, size: int, g: Int, count: float) -> float:
    """What it costs that `count` slots lie beyond group g's bounds."""
    penalty, excess = 0.0, count - totals[g, _SOFT]
    if excess > SLACK:  # The square shares out evenly whatever excess cannot be avoided.
        penalty += _SPREAD * excess * (size + excess)
    shifted = max(totals[g, _LOW] - count, count - totals[g, _HIGH])
    shifted = max(shifted, min(totals[g, _THIN] - count, count))
    if shifted > SLACK:
        penalty += _SHIFT * size * shifted
    return penalty


@short_step
def list_worth(totals: Floats, curve: Floats, size: int) -> float:
    total = 0.0
    for g in range(len(totals)):
        total += group_worth(totals, curve, size, g, totals[g, COUNT], totals[g, VALUE])
    return total


@short_step
def move(totals: Floats, row: int, sign: float, value: Floats, ptr: Ints, entries: Ints) -> None:
    """Put a row on the list (sign 1) or take it off (sign -1)."""
    portion = sign / (ptr[row + 1] - ptr[row])
    for j in range(ptr[row], ptr[row + 1]):
        totals[entries[j], COUNT] += portion
        totals[entries[j], VALUE] += portion * value[row]


@short_step
def enter(totals: Floats, rows: Ints, size: int, value: Floats, ptr: Ints, entries: Ints) -> None:
    for g in range(len(totals)):
        totals[g, COUNT] = totals[g, VALUE] = 0
    for k in range(size):
        move(totals, rows[k], 1.0, value, ptr, entries)
