"""Hold lists to per-category limits, whatever rule values their items."""

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec.data.arms import MOST_PERCENT
from upliftrec.data.lists import Candidates
from upliftrec.data.ragged import owners
from upliftrec.ranking.allocate import NO_LIMITS, UNLIMITED, Rules
from upliftrec.ranking.page.fill import fill
from upliftrec.ranking.plan import Plan


def is_limited(plan: Plan) -> bool:
    limits = plan.slots, plan.per, plan.max_shift
    return any(x is not None for x in limits) or soft_cap(plan) < UNLIMITED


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
    unplaced = candidates._replace(place=None)
    return fill(unplaced, value - lowest[user], categories, kind, flat, plan).index


def slot_table(plan: Plan, group: Ints) -> Ints:
    """The fewest and most slots of each group, and last of any later one, as `Rules` holds them.

    `group` is each category's. The limits of categories that share a group are left out.
    """
    table = NO_LIMITS.repeat(group.max() + 2, 0)
    if plan.slots is None:
        return table
    limited = group[: len(plan.slots)]
    is_alone = np.bincount(group)[limited] == 1
    table[limited[is_alone]] = plan.slots[is_alone]
    return table
