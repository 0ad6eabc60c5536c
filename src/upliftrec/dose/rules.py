"""Turn the fitted curves and a caller's plan into the allocator's rules."""

import numpy as np

from upliftrec._native.arrays import Ints
from upliftrec.data.lists import Plan
from upliftrec.dose.state import Shared
from upliftrec.errors import InputError
from upliftrec.ranking.allocate import UNLIMITED, Rules
from upliftrec.ranking.knots import STEPS


def rules_for(shared: Shared, plan: Plan) -> Rules:
    """Each table ends with a row for categories added since the fit, which follow the average."""
    curves = shared.curves
    log_curves = np.concatenate([curves.acted_on, curves.acted_on.mean(1, keepdims=True)], 1)
    supported = np.column_stack([curves.lowest, curves.highest]).astype(np.int64)
    supported = np.vstack([supported, [1, int(np.median(curves.highest))]])
    if not log_curves.any():  # No share is relied on, so none is out of bounds.
        supported[:] = 1, STEPS
    max_shift = plan.max_shift
    if max_shift is None:
        max_shift = max(1, round(plan.n / 10)) if curves.doubt else UNLIMITED
    return Rules(
        np.exp(np.clip(plan.strength * log_curves, -30, 3)),
        supported,
        _slots(shared, plan),
        int(max_shift),
    )


def _slots(shared: Shared, plan: Plan) -> Ints:
    given = [limit for limit in (plan.min_slots, plan.max_slots) if limit is not None]
    group = shared.whole_group(max(map(len, given), default=0))
    slots = np.tile([0, UNLIMITED], (group.max() + 2, 1))
    for column, limit in enumerate((plan.min_slots, plan.max_slots)):
        if limit is None:
            continue
        binding = np.flatnonzero(limit < plan.n if column else limit > 0)
        if (np.bincount(group)[group[binding]] > 1).any():
            raise InputError(
                "A slot limit names a category that shares its group with others. Limits need "
                "categories of their own: merge rare ones, or fit with a larger max_categories."
            )
        slots[group[binding], column] = limit[binding]
    return slots
