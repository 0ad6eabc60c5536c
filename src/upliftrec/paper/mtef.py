"""Add each group's marginal effect to the ranker's scores (the paper's Eq. 8 and 9)."""

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec._native.jit import kernel
from upliftrec.data.lists import NO_ITEM, Candidates, Lists
from upliftrec.errors import InputError
from upliftrec.paper.adrf import Curves
from upliftrec.paper.propensity import discretize
from upliftrec.ranking.policies.greedy import relevance_of


def marginal_effects(
    curves: Curves, shares: Floats, *, step: int = 1, null_effect: float = 0.0
) -> Floats:
    """Users by groups: the change in click rate per bin, from `shares` to `step` bins above.

    It is `null_effect` where either bin is unsupported, or the upper one is past a full list.
    """
    bins = curves.ctr.shape[2] - 1
    now = discretize(shares, bins)[..., None]
    both = np.concatenate([now, now + step], axis=2)
    inside = np.minimum(both, bins)
    known = (np.take_along_axis(curves.supported, inside, 2) & (both <= bins)).all(2)
    ctr = np.take_along_axis(curves.ctr, inside, 2).astype(np.float64)
    return np.where(known, (ctr[..., 1] - ctr[..., 0]) / step, null_effect)


def mtef_lists(
    candidates: Candidates, effects: Floats, *, weight: float, n: int, rescale: bool = False
) -> Lists:
    """Each user's `n` best rows by `mtef_scores`."""
    return best_rows(candidates, mtef_scores(candidates, effects, weight, rescale), n)


def mtef_scores(
    candidates: Candidates, effects: Floats, weight: float, rescale: bool = False
) -> Floats:
    """Each row's score plus `weight` times its groups' mean effect.

    `weight` assumes scores in [0, 1], so a user with any score outside has theirs mapped onto it.
    With `rescale`, every user has.
    """
    groups, n_users = candidates.categories, len(candidates.indptr) - 1
    if effects.shape != (n_users, groups.n_categories):
        raise InputError(
            f"The effects have shape {effects.shape}. Give one row for each of the {n_users} users "
            f"and one column for each of the {groups.n_categories} groups."
        )
    sets = groups.set_of, groups.sets.indptr, groups.sets.values
    return _adjust(candidates.indptr, candidates.score, rescale, *sets, weight * effects)


def best_rows(candidates: Candidates, value: Floats, n: int) -> Lists:
    """Each user's pinned rows and then those of highest `value`, in order of value."""
    n_users = len(candidates.indptr) - 1
    pinned = np.zeros(len(value), bool) if candidates.pinned is None else candidates.pinned
    lists = Lists(np.full((n_users, n), NO_ITEM), np.full((n_users, n), -np.inf))
    _choose(candidates.indptr, value, pinned, *lists)
    return lists


@kernel
def _adjust(
    indptr: Ints,
    score: Floats,
    rescale: bool,
    set_of: Ints,
    set_indptr: Ints,
    set_groups: Ints,
    bonus: Floats,
) -> Floats:
    value = np.empty(len(score))
    for user in range(len(bonus)):
        start, stop = indptr[user], indptr[user + 1]
        if start == stop:
            continue
        base = relevance_of(score[start:stop], rescale or score[start] > 1 or score[stop - 1] < 0)
        for row in range(start, stop):
            first, last = set_indptr[set_of[row]], set_indptr[set_of[row] + 1]
            total = 0.0
            for k in range(first, last):
                total += bonus[user, set_groups[k]]
            value[row] = base[row - start] + total / (last - first)
    return value


@kernel
def _choose(indptr: Ints, values: Floats, pinned: Bools, rows: Ints, best: Floats) -> None:
    n = rows.shape[1]
    for user in range(len(rows)):
        start, stop = indptr[user], indptr[user + 1]
        # An insertion sort: of the other rows into the places left free, then of the pinned ones.
        row_at, value_at = rows[user], best[user]
        free = n - min(n, pinned[start:stop].sum())
        count = 0
        for want_pinned, size in ((False, free), (True, n)):
            for row in range(start, stop):
                if pinned[row] != want_pinned or size == 0:
                    continue
                value = values[row]
                if count == size and value <= value_at[size - 1]:
                    continue
                count = min(count + 1, size)
                at = count - 1
                while at and (
                    value_at[at - 1] < value or (value_at[at - 1] == value and row_at[at - 1] > row)
                ):
                    row_at[at], value_at[at] = row_at[at - 1], value_at[at - 1]
                    at -= 1
                row_at[at], value_at[at] = row, value
