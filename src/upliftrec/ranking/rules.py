"""Hold lists to per-category limits, whatever rule values their items."""

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec.data.catalog import extend_groups
from upliftrec.data.lists import NO_ITEM, Candidates, Plan
from upliftrec.data.ragged import owners
from upliftrec.ranking.allocate import UNLIMITED, Rules, allocate
from upliftrec.ranking.knots import KNOTS, STEPS


def is_limited(plan: Plan) -> bool:
    return plan.min_slots is not None or plan.max_slots is not None or plan.max_shift is not None


def within_limits(candidates: Candidates, value: Floats, plan: Plan) -> Ints:
    """Each user's rows of most total `value` that the plan allows, in the candidates' order."""
    n_users, n_categories = len(candidates.indptr) - 1, candidates.categories.n_categories
    shift = UNLIMITED if plan.max_shift is None else plan.max_shift
    flat = Rules(np.ones((1, 1, KNOTS)), np.array([[1, STEPS]]), _slots(plan, n_categories), shift)
    user, lowest = owners(candidates.indptr), np.full(n_users, np.inf)
    np.minimum.at(lowest, user, value)
    categories, kind = np.arange(n_categories, dtype=np.int32), np.zeros(n_users, np.int32)
    return allocate(candidates, value - lowest[user], categories, kind, flat, plan.n)[0]


def at_a_limit(rows: Ints, candidates: Candidates, group: Ints, plan: Plan) -> Bools:
    """The candidates whose group has a category with no slot to gain, or none to lose."""
    categories, count = candidates.categories, candidates.categories.n_categories
    fewest, most = _slots(plan, count).T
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


def _slots(plan: Plan, n_categories: int) -> Ints:
    slots = np.tile([0, UNLIMITED], (n_categories, 1))
    for column, limit in enumerate((plan.min_slots, plan.max_slots)):
        if limit is not None:
            slots[: len(limit), column] = limit
    return slots
