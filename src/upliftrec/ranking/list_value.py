"""The worth of a list, kept group by group.

Row r of the candidates has the groups `entries[ptr[r]:ptr[r + 1]]`, and counts equally in each.
"""

import numpy as np

from upliftrec._native.arrays import Floats, Int, Ints
from upliftrec._native.jit import step
from upliftrec.ranking.knots import STEPS, read

# Rules are penalties in tiers, so where they conflict the weaker gives way and a list still exists.
_SHIFT, _TOO_FEW, _TOO_MANY = 1e2, 1e5, 1e8
SLACK = 1e-6
COUNT, VALUE, _LOW, _HIGH, _THIN, FEWEST, MOST, WORTH = range(8)
"""Columns of the totals, which have a row per group."""


@step
def set_bounds(totals: Floats, supported: Ints, slots: Ints, max_shift: int, size: int) -> None:
    """Bounds around the list in `totals`. It may stay where it is, and one slot is always safe."""
    for g in range(len(totals)):
        now, row = totals[g, COUNT], min(g, len(supported) - 1)
        highest = np.floor((supported[row, 1] + 0.5) * size / STEPS)
        lowest = np.ceil((supported[row, 0] - 0.5) * size / STEPS) if supported[row, 0] > 1 else 0
        totals[g, _LOW] = now - max_shift
        totals[g, _HIGH] = min(now + max_shift, max(now, highest, 1))
        totals[g, _THIN] = min(now, lowest) if supported[row, 0] <= supported[row, 1] else 0
        row = min(g, len(slots) - 1)
        totals[g, FEWEST], totals[g, MOST] = slots[row, 0], slots[row, 1]


@step
def group_worth(
    totals: Floats, curve: Floats, size: int, g: Int, count: float, value: float
) -> float:
    """What group g adds to the list when it holds `count` slots of this total value."""
    worth = value * read(curve, g, count / size)
    shifted = max(totals[g, _LOW] - count, count - totals[g, _HIGH])
    shifted = max(shifted, min(totals[g, _THIN] - count, count))
    if shifted > SLACK:
        worth -= _SHIFT * size * shifted
    if totals[g, FEWEST] - count > SLACK:
        worth -= _TOO_FEW * size * (totals[g, FEWEST] - count)
    if count - totals[g, MOST] > SLACK:
        worth -= _TOO_MANY * size * (count - totals[g, MOST])
    return worth


@step
def list_worth(totals: Floats, curve: Floats, size: int) -> float:
    total = 0.0
    for g in range(len(totals)):
        total += group_worth(totals, curve, size, g, totals[g, COUNT], totals[g, VALUE])
    return total


@step
def move(totals: Floats, row: int, sign: float, value: Floats, ptr: Ints, entries: Ints) -> None:
    """Put a row on the list (sign 1) or take it off (sign -1)."""
    portion = sign / (ptr[row + 1] - ptr[row])
    for j in range(ptr[row], ptr[row + 1]):
        totals[entries[j], COUNT] += portion
        totals[entries[j], VALUE] += portion * value[row]


@step
def enter(totals: Floats, rows: Ints, size: int, value: Floats, ptr: Ints, entries: Ints) -> None:
    for g in range(len(totals)):
        totals[g, COUNT] = totals[g, VALUE] = 0
    for k in range(size):
        move(totals, rows[k], 1.0, value, ptr, entries)
