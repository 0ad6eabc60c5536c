"""What a model is expected to change and to gain, against its backend or given candidates."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from upliftrec.backends.protocol import Training
from upliftrec.core.impressions import Impressions
from upliftrec.core.lists import Plan
from upliftrec.io.tables import Source
from upliftrec.methods import dose
from upliftrec.methods.change import Change
from upliftrec.methods.dose.diagnose import AGAINST_BACKEND
from upliftrec.methods.dose.forecast import forecast
from upliftrec.methods.dose.method import Dose
from upliftrec.methods.dose.verdict import judge
from upliftrec.methods.verdict import BETWEEN_USERS, Verdict
from upliftrec.model.compare import compare
from upliftrec.model.serving import Serving
from upliftrec.model.shelf import Shelf
from upliftrec.model.state import State


class Outlook(NamedTuple):
    verdict: Verdict
    change: Change
    against: str
    """The lists that would be replaced, in words."""
    referee: Dose | None
    """The model behind the verdict: this one, or for the paper's methods one fitted on the log."""


def outlook(
    state: State,
    shelf: Shelf,
    options: Serving,
    candidates: Source | None = None,
    log: Impressions | None = None,
) -> Outlook:
    """`log` is in the model's codes. The paper's methods have no verdict without it."""
    method = state.method
    against = AGAINST_BACKEND if candidates is None else "your ranker's top {n}"
    against = against.format(n=options.n)
    referee = method if isinstance(method, Dose) else _fit_referee(state, log)
    stored = None if referee is None else referee.shared.diagnostics
    as_fitted = candidates is None and options.n == Plan().n and shelf.catalog is method.catalog
    if referee is method and stored is not None and as_fitted:
        predicted, change = stored.forecast, stored.forecast.change
    else:
        lists = compare(state, shelf, options, candidates).lists
        if referee is not method:
            effects = method.effects(lists.users, state.users.clicked)
            change = Change.of(lists, method.group, effects.current_share, effects.ctr.mean(2))
        if referee is None or stored is None:
            return Outlook(BETWEEN_USERS, change, against, None)
        predicted = forecast(referee, stored.trials, lists)
        change = predicted.change if referee is method else change
    assert referee is not None
    verdict = judge(referee.shared, stored.trials, predicted, against)
    return Outlook(verdict, change, against, referee)


def _fit_referee(state: State, log: Impressions | None) -> Dose | None:
    if log is None or not np.ptp(log.outcome):
        return None
    catalog = replace(state.method.catalog, categorised=True)
    return dose.fit(Training(log, catalog, state.shared.seed), dose.DoseSettings.model_validate({}))
