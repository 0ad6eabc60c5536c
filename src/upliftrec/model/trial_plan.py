"""Before a trial: how many users and days it needs, and the most that it may cost."""

import math
from numbers import Real

import numpy as np

from upliftrec._native.arrays import Floats
from upliftrec.data.arms import ARMS, MODEL, RANKER, Arm
from upliftrec.data.lists import NO_ITEM
from upliftrec.data.tables import Source
from upliftrec.errors import InputError
from upliftrec.methods.change import Comparison
from upliftrec.methods.trial import TrialPlan
from upliftrec.methods.verdict import Verdict
from upliftrec.model.arms import as_served
from upliftrec.model.compare import comparer
from upliftrec.model.inventory import Inventory
from upliftrec.model.state import State
from upliftrec.model.traffic import Period
from upliftrec.model.trial_reading import GAIN_LEVEL
from upliftrec.ranking.plan import Plan
from upliftrec.spelling import spelled
from upliftrec.stats.lift import Lift, lift_found, users_needed
from upliftrec.stats.tails import critical_z

USUAL_LIFT = 0.05
"""What a trial is sized for when no gain is predicted."""
_TEST = len(ARMS), critical_z(GAIN_LEVEL / (len(ARMS) - 1))


def plan_trial(
    state: State,
    inventory: Inventory,
    plan: Plan,
    candidates: Source | None = None,
    lift: float | None = None,
) -> TrialPlan:
    """`plan` and `candidates` are those that the trial will be served with."""
    if lift is not None and not (isinstance(lift, Real) and 1e-4 <= lift <= 10):
        raise InputError(
            f"{spelled('lift')} is the gain to size the trial for, from 0.0001 to 10, "
            f"not {lift!r}. Write 0.05 for 5%."
        )
    compare = comparer(state, inventory, plan, candidates)

    def tried(arm: Arm) -> tuple[float, Verdict | None]:
        method, own = as_served(state, state.method, plan.having(arm=arm))
        lists = compare(method, own).lists
        verdict = judged.verdict if (judged := method.judge(lists, "")) else None
        return _most_cost(lists, method.worth(lists), verdict.gain if verdict else None), verdict

    arms = {arm: tried(arm) for arm in ARMS if arm != RANKER}
    if lift is None:
        verdict = arms[MODEL][1]
        is_gain = verdict is not None and verdict.kind == "gain"
        lift = verdict.gain.value if is_gain and verdict and verdict.gain else USUAL_LIFT
    costs: dict[str, float] = {RANKER: 0.0, **{arm: cost for arm, (cost, _) in arms.items()}}
    return _sized(state.shared.traffic, float(lift), costs)


def _most_cost(lists: Comparison, worth: Floats | None, forecast: Lift | None) -> float:
    """The loss if shares change nobody's clicks, or the worst of the forecast if that is more.

    Where the method cannot value items, those that the arm brings in are taken to earn nothing.
    """
    if worth is None:
        before, after = np.count_nonzero(lists.before != NO_ITEM), lists.kept().sum()
    else:
        before, after = (worth[x[x != NO_ITEM]].sum() for x in (lists.before, lists.after))
    return float(max(0, 1 - after / before if before else 0, -forecast.low if forecast else 0))


def _sized(periods: tuple[Period, ...], lift: float, costs: dict[str, float]) -> TrialPlan:
    """Over the shortest period that has users enough, or else the longest."""
    plan = TrialPlan(lift, None, None, 1.0, None, False, costs)
    for period in periods:
        users = users_needed(period.spread, lift, *_TEST) or 1
        digits = 1 - math.floor(math.log10(users / period.users))
        share = min(math.ceil(users / period.users * 10**digits) / 10**digits, 1.0)
        found = lift_found(period.spread, share * period.users, *_TEST)
        plan = TrialPlan(lift, users, period.days, share, found, users <= period.users, costs)
        if plan.enough:
            break
    return plan
