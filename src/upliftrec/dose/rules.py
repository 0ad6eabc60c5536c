"""Turn the fitted curves and a caller's plan into the allocator's rules."""

import math

import numpy as np

from upliftrec.dose.state import Shared
from upliftrec.dose.terms.share import KNOTS, STEPS, basis
from upliftrec.ranking.allocate import NO_CROWDING, UNLIMITED, Rules
from upliftrec.ranking.plan import Plan
from upliftrec.ranking.rules import slot_table, soft_cap

_FINEST = 100  # Up to this many slots, tables also hold every share at which a curve bends.


def rules_for(shared: Shared, plan: Plan, own: bool) -> Rules:
    """`own` lists have no ranker's list to stay at, so they keep wholly to the supported shares.

    Each table ends with a row for categories added since the fit.
    """
    model, support, n = shared.clicks, shared.clicks.support, plan.n
    steps = math.lcm(n, STEPS) if n <= _FINEST else n
    # Curves with no slope in the log of the slots are wholly given by their knots.
    slots = np.linspace(0, n, 1 + (steps if model.curves.segments[..., KNOTS].any() else STEPS))
    curves = np.exp(np.clip(plan.strength * model.curves.segments @ basis(slots, n).T, -30, 3))
    crowding = NO_CROWDING
    if model.totals is not None and model.crowds:
        levels = model.totals.level(np.arange(n + 1), n)
        crowding = np.exp(np.maximum(plan.strength * model.totals.long_run[levels], -30))

    knots = np.column_stack([support.lowest, support.highest])
    knots = np.vstack([knots, [1, int(np.median(support.highest))]])
    supported = (knots + np.array([-0.5, 0.5])) / STEPS
    supported[(knots[:, 0] <= 1) | (knots[:, 0] > knots[:, 1]) | model.is_flat, 0] = 0
    binds = support.binds and plan.strength > 0
    if model.is_flat and not binds:
        supported[:, 1] = 1

    max_shift, cap = plan.max_shift, soft_cap(plan)
    if cap < UNLIMITED:  # A trial is there to try lists that the log does not hold.
        supported[:] = 0, 1
    elif max_shift is None and support.most_shift:
        max_shift = max(1, round(n * support.most_shift))
    limits = slot_table(plan, shared.whole_group(0 if plan.slots is None else len(plan.slots)))
    shift = UNLIMITED if max_shift is None else int(max_shift)
    return Rules(curves, supported, limits, shift, not (own and binds), crowding, cap)
