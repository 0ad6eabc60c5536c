"""Hold lists to per-category limits, whatever rule values their items."""

import numpy as np

from upliftrec.core.arrays import Bools, Floats, Ints
from upliftrec.core.lists import NO_ITEM, Candidates, Plan
from upliftrec.core.ragged import owners
from upliftrec.effects.dose.knots import KNOTS, STEPS
from upliftrec.policies.allocate import UNLIMITED, Rules, allocate
from upliftrec.policies.shares import shares_of


def is_limited(plan: Plan) -> bool:
    return any(x is not None for x in (plan.min_slots, plan.max_slots, plan.max_shift))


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
    categories = candidates.categories
    fewest, most = _slots(plan, categories.n_categories).T
    held = shares_of(rows, categories) * (rows != NO_ITEM).sum(1, keepdims=True)
    is_tight = (held + 1 > most + 1e-6) | ((fewest > 0) & (held - 1 < fewest - 1e-6))
    whole = np.r_[group, group.max() + 1 + np.arange(categories.n_categories - len(group))]
    user, category = np.nonzero(is_tight)
    of_group = np.zeros((len(rows), whole.max() + 1), bool)
    of_group[user, whole[category]] = True
    first = categories.sets.values[categories.sets.indptr[categories.set_of]]
    return of_group[owners(candidates.indptr), whole[first]]


def _slots(plan: Plan, n_categories: int) -> Ints:
    slots = np.tile([0, UNLIMITED], (n_categories, 1))
    for column, limit in enumerate((plan.min_slots, plan.max_slots)):
        if limit is not None:
            slots[: len(limit), column] = limit
    return slots
