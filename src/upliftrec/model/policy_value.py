"""What a model is expected to change and to gain, against its backend or given candidates."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from upliftrec.data.impressions import Impressions
from upliftrec.data.tables import Source
from upliftrec.data.training import Training
from upliftrec.methods.change import Change, Comparison
from upliftrec.methods.protocol import DEFAULT_METHOD, Method, find_method
from upliftrec.methods.verdict import BETWEEN_USERS, Verdict
from upliftrec.model.arms import as_served
from upliftrec.model.compare import comparer
from upliftrec.model.inventory import Inventory
from upliftrec.model.state import State
from upliftrec.ranking.plan import Plan


class PolicyValue(NamedTuple):
    verdict: Verdict
    change: Change
    against: str
    """The lists that would be replaced, in words."""
    referee: Method | None
    """The model behind the verdict: this one, or if it cannot judge, one fitted on the log."""


def policy_value(
    state: State,
    inventory: Inventory,
    plan: Plan,
    candidates: Source | None = None,
    log: Impressions | None = None,
) -> PolicyValue:
    """`log` is in the model's codes. The paper's methods have no verdict without it."""
    trial, compare = state.shared.trial, comparer(state, inventory, plan, candidates)
    against = f"{_whose(state, candidates)} top {plan.n}"

    def predicted(plan: Plan) -> PolicyValue:
        method, plan = as_served(state, state.method, plan)
        return _predicted(state, method, compare(method, plan).lists, against, log)

    value = predicted(plan)
    if trial is None or plan.arm is not None:
        return value
    same = trial.measured == trial.served
    forecast = (value if same else predicted(plan.having(arm=trial.measured))).verdict
    return value._replace(verdict=forecast.measured_by(trial))


def _whose(state: State, candidates: Source | None) -> str:
    if candidates is not None:
        return "your ranker's"
    is_own = state.shared.backend is None and state.shared.method == DEFAULT_METHOD
    return "this model's own plain" if is_own else "the underlying recommender's"


def _predicted(
    state: State, method: Method, lists: Comparison, against: str, log: Impressions | None
) -> PolicyValue:
    if own := method.judge(lists, against):
        return PolicyValue(*own, against, method)
    effects = method.effects(lists.users, state.users.clicked)
    change = Change.of(lists, method.group, effects.current_share, effects.ctr.mean(2))
    referee = _fit_referee(state, log)
    if referee is None or (theirs := referee.judge(lists, against)) is None:
        return PolicyValue(BETWEEN_USERS, change, against, None)
    return PolicyValue(theirs.verdict, change, against, referee)


def _fit_referee(state: State, log: Impressions | None) -> Method | None:
    if log is None or not np.ptp(log.outcome):
        return None
    catalog = replace(state.method.catalog, categorised=True)
    default = find_method(DEFAULT_METHOD)
    return default.fit(Training(log, catalog, state.shared.seed), default.settings(), None)
