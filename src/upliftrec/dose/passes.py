"""What the fit of preferences does to each block of users, on threads or on executors."""

from dataclasses import dataclass

import numpy as np

from upliftrec.data.catalog import Membership
from upliftrec.data.impressions import Impressions
from upliftrec.dose import history
from upliftrec.dose.clicks import ClickModel
from upliftrec.dose.preferences.interest import Prior, exposure_bands
from upliftrec.dose.preferences.training import Block
from upliftrec.dose.preferences.users import Users
from upliftrec.dose.state import UserStates
from upliftrec.dose.weights import RowWeights, exposure

_CLEAR_REACTION = 3.5  # Standard errors. Losing the hint to a false alarm costs a few percent.


@dataclass
class UserBlock(Block):
    log: Impressions


def begin(
    weights: RowWeights, groups: Membership, model: ClickModel, prior: Prior, log: Impressions
) -> UserBlock:
    # A ranker that reacts to this log's clicks only echoes them, and they must not count twice.
    reaction, bands = model.estimates.get("reaction"), None
    if log.kind == "rating" or (reaction is not None and reaction.z < _CLEAR_REACTION):
        impressions = exposure(log, groups) * np.diff(log.indptr)[:, None]
        bands = exposure_bands(impressions, model.support.usual_share)
    users = Users.unseen(prior, log.n_users, bands)
    return UserBlock(weights.rows(log, groups, model), users, None, log)


def people(groups: Membership, model: ClickModel, block: UserBlock) -> UserStates:
    log, past = block.log, None
    if model.ranker is not None:
        past = model.advance(log, groups, history.blank(log.n_users, model.n_categories))
    return UserStates(block.users, exposure(log, groups), past)
