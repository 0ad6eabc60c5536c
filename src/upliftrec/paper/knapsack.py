"""Share a list's slots between groups for the most clicks (the paper's Eq. 7)."""

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec._native.jit import kernel
from upliftrec.data.lists import NO_ITEM, Candidates, Lists
from upliftrec.errors import InputError


def largest_remainder(weights: Floats | Ints, total: int) -> Ints:
    """Whole numbers in proportion to each row of `weights`, which add up to `total`.

    Ties go to the first column, and so does the whole of a row without weight.

    >>> largest_remainder(np.array([[1, 1, 1], [0, 3, 7]]), 4).tolist()
    [[2, 1, 1], [0, 1, 3]]
    """
    weights = np.array(weights, np.float64)
    weights[~weights.any(1), 0] = 1
    exact = weights * (total / weights.sum(1, keepdims=True))
    whole = (exact + 1e-9).astype(np.int64)
    place = np.argsort((whole - exact).round(9), axis=1, kind="stable").argsort(axis=1)
    return whole + (place < total - whole.sum(1, keepdims=True))


def best_slots(ctr: Floats, shares: Floats, *, max_shift: int | Ints) -> Ints:
    """Users by groups: the K slots that maximise the sum of slots times `ctr` at those slots.

    `ctr` is users by groups by bins 0 to K. Each group stays within `max_shift` slots, its own or
    a common one, of `shares` rounded by largest remainder. Of equal optima, the nearest wins.

    >>> best_slots(np.array([[[0, 0.9, 0.1], [0, 0.5, 0.4]]]), np.array([[1, 0]]), max_shift=1)
    array([[1, 1]])
    """
    ctr = np.ascontiguousarray(ctr, np.float64)
    if ctr.ndim != 3 or ctr.shape[:2] != np.shape(shares) or not np.isfinite(ctr).all():
        raise InputError(
            f"The click rates have shape {ctr.shape} and the shares {np.shape(shares)}. "
            "Give finite rates as users by groups by bins, and shares as users by groups."
        )
    if np.min(max_shift) < 0 or not np.all(np.asarray(shares) >= 0):
        raise InputError("Neither max_shift nor a share can be negative. Give 0 or more.")
    slots = largest_remainder(shares, ctr.shape[2] - 1)
    _solve(ctr, np.zeros(ctr.shape[1], np.int64) + max_shift, slots)
    return slots


def fill_slots(candidates: Candidates, slots: Ints | Floats, *, n: int) -> Lists:
    """Lists of `n` rows, in the ranker's order, shared between groups in proportion to `slots`.

    Pinned rows come first. Places that a group cannot fill go to the best remaining rows, and so
    do all those of a user without slots.
    """
    groups, n_users = candidates.categories, len(candidates.indptr) - 1
    if slots.shape != (n_users, groups.n_categories):
        raise InputError(
            f"The slots have shape {slots.shape}. Give one row for each of the {n_users} users "
            f"and one column for each of the {groups.n_categories} groups."
        )
    room = (largest_remainder(slots, n) * slots.any(1, keepdims=True)).astype(np.float64)
    taken = np.zeros(len(candidates.item), bool)
    pinned = taken.copy() if candidates.pinned is None else candidates.pinned
    rows = np.full((n_users, n), NO_ITEM)
    sets = groups.set_of, groups.sets.indptr, groups.sets.values
    _fill(candidates.indptr, pinned, *sets, room, taken, rows)
    return Lists(rows, np.append(candidates.score, -np.inf)[rows])


@kernel
def _solve(ctr: Floats, max_shift: Ints, slots: Ints) -> None:
    """Replace each user's reference `slots` by the best ones."""
    n_groups, width = ctr.shape[1:]
    best = np.empty((n_groups + 1, width))  # Of the first c groups, with exactly k slots.
    choice = np.zeros((n_groups, width), np.int64)
    for user in range(len(ctr)):
        best[:] = -np.inf
        best[0, 0] = 0
        for group in range(n_groups):
            start, shift = slots[user, group], max_shift[group]
            for own in range(max(start - shift, 0), min(start + shift + 1, width)):
                gain = own * ctr[user, group, own] - 1e-12 * abs(own - start)
                for used in range(own, width):
                    if best[group, used - own] + gain > best[group + 1, used]:
                        best[group + 1, used] = best[group, used - own] + gain
                        choice[group, used] = own
        left = width - 1
        for group in range(n_groups - 1, -1, -1):
            slots[user, group] = choice[group, left]
            left -= choice[group, left]


@kernel
def _fill(
    indptr: Ints,
    pinned: Bools,
    set_of: Ints,
    set_indptr: Ints,
    set_groups: Ints,
    room: Floats,
    taken: Bools,
    rows: Ints,
) -> None:
    n = rows.shape[1]
    for user in range(len(rows)):
        count = 0
        for turn in range(3):  # The pinned rows, then those that fit, then any.
            for row in range(indptr[user], indptr[user + 1]):
                if count == n:
                    break
                if taken[row] or (turn == 0 and not pinned[row]):
                    continue
                own = set_groups[set_indptr[set_of[row]] : set_indptr[set_of[row] + 1]]
                part, fits = 1 / len(own), 0.0
                for group in own:
                    fits += max(min(room[user, group], part), 0.0)
                    room[user, group] -= part
                # A row in several groups is taken if more than half of it fits.
                if turn == 1 and fits < 0.5 + 1e-9:
                    for group in own:
                        room[user, group] += part
                else:
                    taken[row] = True
                    count += 1
        count = 0
        for row in range(indptr[user], indptr[user + 1]):
            if taken[row]:
                rows[user, count] = row
                count += 1
