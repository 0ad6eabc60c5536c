"""Turn the fitted curves and a caller's plan into the allocator's rules."""

import numpy as np

from upliftrec.dose.state import Shared
from upliftrec.ranking.allocate import UNLIMITED, Rules
from upliftrec.ranking.knots import STEPS
from upliftrec.ranking.plan import Plan
from upliftrec.ranking.rules import slot_table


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
        slot_table(plan, shared.whole_group(0 if plan.slots is None else len(plan.slots))),
        int(max_shift),
    )
