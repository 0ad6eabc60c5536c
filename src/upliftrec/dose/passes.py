"""What the fit of preferences does to each block of users, on threads or on executors."""

import numpy as np

from upliftrec._native.arrays import Ints
from upliftrec.data.catalog import Membership
from upliftrec.data.impressions import Impressions
from upliftrec.dose import history, recency, showings
from upliftrec.dose.clicks import ClickModel
from upliftrec.dose.freshness.model import Ageing
from upliftrec.dose.preferences.interest import Prior, exposure_bands
from upliftrec.dose.preferences.training import UserBlock
from upliftrec.dose.preferences.users import Users
from upliftrec.dose.slates import find_slates
from upliftrec.dose.state import UserStates
from upliftrec.dose.weights import RowWeights, exposure

_CLEAR_REACTION = 3.5  # Standard errors. Losing the hint to a false alarm costs a few percent.


def begin(
    weights: RowWeights, groups: Membership, facets: Ints | None, model: ClickModel, prior: Prior,
    ageing: Ageing | None, log: Impressions,
) -> UserBlock:  # fmt: skip
    # A ranker that reacts to this log's clicks only echoes them, and they must not count twice.
    reaction, bands = model.estimates.get("reaction"), None
    if log.kind == "rating" or (reaction is not None and reaction.z < _CLEAR_REACTION):
        impressions = exposure(log, groups) * np.diff(log.indptr)[:, None]
        bands = exposure_bands(impressions, model.support.usual_share)
    users = Users.unseen(prior, log.n_users, bands)
    rows = weights.rows(log, groups, facets, model)
    if ageing is not None and log.time is not None:
        rows = rows._replace(offset=ageing.shift(log.item, log.time).astype(np.float32))
    return UserBlock(rows, users, None, log)


def people(groups: Membership, model: ClickModel, block: UserBlock) -> UserStates:
    log, size = block.log, (block.log.n_users, model.n_categories)
    past = traces = shown = None
    if model.ranker is not None:
        model.baseline.advance(log, groups, model.slates, past := history.blank(*size))
    if model.memory is not None and (model.keeps_traces or model.keeps_showings):
        slates = find_slates(log, groups, model.slates)
        if model.keeps_traces:
            model.memory.clock.advance(log, slates, traces := recency.blank(*size))
        if model.keeps_showings:
            shown = showings.advance(log, slates.stop)[1]
    return UserStates(block.users, exposure(log, groups), past, traces, shown)
