"""What the fit does to each block of users. On a cluster these functions run on the executors."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from upliftrec._native.arrays import Floats
from upliftrec.data.catalog import Membership
from upliftrec.data.impressions import Impressions
from upliftrec.dose.curves import Curves, Measured, measure
from upliftrec.dose.preferences.interest import Prior, exposure_bands
from upliftrec.dose.preferences.training import Block
from upliftrec.dose.preferences.users import Users
from upliftrec.dose.ranker import ScoreScale
from upliftrec.dose.state import UserStates
from upliftrec.dose.study import SampleFit
from upliftrec.dose.weights import RowWeights, exposure

_CLEAR_REACTION = 3.5  # Standard errors. Losing the hint to a false alarm costs a few percent.


@dataclass
class UserBlock(Block):
    log: Impressions
    response: Users | None = None
    """Set aside while `users` holds the levels beside the ranker's score."""


class Census(NamedTuple):
    shown: Floats
    latest: list[float]


def census(log: Impressions) -> Census:
    latest = 0.0 if log.time is None else float(log.time.max(initial=-np.inf))
    return Census(np.bincount(log.item, minlength=log.n_items).astype(float), [latest])


def begin(
    reading: RowWeights, groups: Membership, curves: Curves, prior: Prior, log: Impressions
) -> UserBlock:
    # A ranker that reacts to this log's clicks only echoes them, and they must not count twice.
    reaction, bands = curves.checks.get("next_slate"), None
    if log.kind == "rating" or (reaction is not None and abs(reaction.statistic) < _CLEAR_REACTION):
        impressions = exposure(log, groups) * np.diff(log.indptr)[:, None]
        bands = exposure_bands(impressions, curves.usual_share)
    users = Users.unseen(prior, log.n_users, bands)
    return UserBlock(reading.rows(log, groups, curves), users, None, log)


def measure_dose(found: SampleFit, n_kinds: int, usual_rate: Floats, block: UserBlock) -> Measured:
    return measure(block.log, block.users.group, n_kinds, found, usual_rate)


def apply_curves(groups: Membership, curves: Curves, block: UserBlock) -> None:
    multiplier = curves.multiplier(block.log, groups, block.users.group)
    block.rows = block.rows._replace(multiplier=multiplier)


def step_aside(scale: ScoreScale, prior: Prior, block: UserBlock) -> None:
    block.response, block.users = block.users, Users.unseen(prior, block.log.n_users)
    block.rows = scale.adjust(block.rows, block.log)


def people(groups: Membership, beside_ranker: bool, block: UserBlock) -> UserStates:
    share = exposure(block.log, groups)
    return UserStates(block.response or block.users, share, block.users if beside_ranker else None)
