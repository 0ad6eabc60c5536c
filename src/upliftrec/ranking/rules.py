"""Hold lists to per-category limits, whatever rule values their items."""

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec.data.arms import MOST_PERCENT
from upliftrec.data.catalog import extend_groups
from upliftrec.data.lists import NO_ITEM, Candidates
from upliftrec.data.ragged import owners
from upliftrec.errors import InputError
from upliftrec.ranking.allocate import UNLIMITED, Rules, allocate
from upliftrec.ranking.plan import Plan


def is_limited(plan: Plan) -> bool:
    return plan.slots is not None or plan.max_shift is not None or soft_cap(plan) < UNLIMITED


def soft_cap(plan: Plan) -> int:
    """The slots that the plan's arm lets one category have, as `Rules` holds them."""
    percent = MOST_PERCENT.get(plan.arm) if plan.arm and plan.strength else None
    return UNLIMITED if percent is None else -(-plan.n * percent // 100)


def within_limits(candidates: Candidates, value: Floats, plan: Plan) -> Ints:
    """Each user's rows of most total `value` that the plan allows, in the candidates' order."""
    n_users, n_categories = len(candidates.indptr) - 1, candidates.categories.n_categories
    shift = UNLIMITED if plan.max_shift is None else plan.max_shift
    user, lowest = owners(candidates.indptr), np.full(n_users, np.inf)
    np.minimum.at(lowest, user, value)
    categories, kind = np.arange(n_categories, dtype=np.int32), np.zeros(n_users, np.int32)
    limits = slot_table(plan, categories)
    flat = Rules(np.ones((1, 1, 2)), np.array([[0.0, 1.0]]), limits, shift, soft_cap=soft_cap(plan))
    return allocate(candidates, value - lowest[user], categories, kind, flat, plan.n)[0]


def at_a_limit(rows: Ints, candidates: Candidates, group: Ints, plan: Plan) -> Bools:
    """The candidates whose group has a category with no slot to gain, or none to lose."""
    categories, count = candidates.categories, candidates.categories.n_categories
    fewest, most = slot_table(plan, np.arange(count))[:-1].T
    own = categories.take(rows[rows != NO_ITEM]).per_item()
    cell = np.nonzero(rows != NO_ITEM)[0][own.rows] * count + own.values
    cell, entry = np.unique(cell, return_inverse=True)
    held, (user, category) = np.bincount(entry, 1 / own.lengths[own.rows]), np.divmod(cell, count)
    is_tight = held + 1 > most[category] + 1e-6
    is_tight |= (fewest[category] > 0) & (held - 1 < fewest[category] - 1e-6)
    whole = extend_groups(group, count)
    first = whole[categories.sets.values[categories.sets.indptr[categories.set_of]]]
    cells = owners(candidates.indptr).astype(np.int64) * count + first
    tight = (user * count + whole[category])[is_tight]
    return np.isin(cells, tight, kind="sort") | np.isin(first, whole[most == 0])


def slot_table(plan: Plan, group: Ints) -> Ints:
    """The fewest and most slots of each group, and last of any later one, as `Rules` holds them.

    `group` is each category's. A limit that binds needs a category with a group to itself.
    """
    table = np.tile([0, UNLIMITED], (group.max() + 2, 1))
    if plan.slots is None:
        return table
    limited = group[: len(plan.slots)]
    is_alone = np.bincount(group)[limited] == 1
    fewest, most = plan.slots[~is_alone].T
    if (fewest > 0).any() or (most < plan.n).any():
        raise InputError(
            "A slot limit names a category that shares its group with others. Limits need "
            "categories of their own: merge rare ones, or fit with a larger max_categories."
        )
    table[limited[is_alone]] = plan.slots[is_alone]
    return table
