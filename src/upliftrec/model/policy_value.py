"""What a model is expected to change and to gain, against its backend or given candidates."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from upliftrec.data.impressions import Impressions
from upliftrec.data.lists import Plan
from upliftrec.data.tables import Source
from upliftrec.data.training import Training
from upliftrec.dose.diagnose import AGAINST_BACKEND
from upliftrec.dose.fitting import fit
from upliftrec.dose.forecast import forecast
from upliftrec.dose.method import Dose
from upliftrec.dose.settings import DoseSettings
from upliftrec.dose.verdict import judge
from upliftrec.methods.change import Change
from upliftrec.methods.verdict import BETWEEN_USERS, Verdict
from upliftrec.model.compare import compare
from upliftrec.model.inventory import Inventory
from upliftrec.model.options import ListOptions
from upliftrec.model.state import State


class PolicyValue(NamedTuple):
    verdict: Verdict
    change: Change
    against: str
    """The lists that would be replaced, in words."""
    referee: Dose | None
    """The model behind the verdict: this one, or for the paper's methods one fitted on the log."""


def policy_value(
    state: State,
    inventory: Inventory,
    options: ListOptions,
    candidates: Source | None = None,
    log: Impressions | None = None,
) -> PolicyValue:
    """`log` is in the model's codes. The paper's methods have no verdict without it."""
    method = state.method
    against = AGAINST_BACKEND if candidates is None else "your ranker's top {n}"
    against = against.format(n=options.n)
    referee = method if isinstance(method, Dose) else _fit_referee(state, log)
    stored = None if referee is None else referee.shared.diagnostics
    as_fitted = candidates is None and options.n == Plan().n and inventory.catalog is method.catalog
    if referee is method and stored is not None and as_fitted:
        predicted, change = stored.forecast, stored.forecast.change
    else:
        lists = compare(state, inventory, options, candidates).lists
        if referee is not method:
            effects = method.effects(lists.users, state.users.clicked)
            change = Change.of(lists, method.group, effects.current_share, effects.ctr.mean(2))
        if referee is None or stored is None:
            return PolicyValue(BETWEEN_USERS, change, against, None)
        predicted = forecast(referee, stored.trials, lists)
        change = predicted.change if referee is method else change
    assert referee is not None
    verdict = judge(referee.shared, stored.trials, predicted, against)
    return PolicyValue(verdict, change, against, referee)


def _fit_referee(state: State, log: Impressions | None) -> Dose | None:
    if log is None or not np.ptp(log.outcome):
        return None
    catalog = replace(state.method.catalog, categorised=True)
    return fit(Training(log, catalog, state.shared.seed), DoseSettings.model_validate({}))
