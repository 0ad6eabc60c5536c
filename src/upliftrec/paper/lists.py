"""From curves and candidates to lists, by either of the paper's rules."""

import numpy as np

from upliftrec._native.arrays import Floats
from upliftrec.data.catalog import Membership
from upliftrec.data.lists import NO_ITEM, Candidates, Lists, list_shares
from upliftrec.data.ragged import owners
from upliftrec.errors import InputError
from upliftrec.paper.adrf import Curves
from upliftrec.paper.knapsack import best_slots, fill_slots
from upliftrec.paper.mtef import best_rows, marginal_effects, mtef_scores
from upliftrec.paper.settings import AdrfSettings, MtefSettings
from upliftrec.ranking.places import at_places
from upliftrec.ranking.plan import Plan
from upliftrec.ranking.rules import is_limited, within_limits


def check_plan(plan: Plan) -> None:
    """Refuse what has no meaning under the paper's rules."""
    if plan.explore:
        raise InputError(
            "explore acts on the uncertainty of each interest, which mtef and adrf do not "
            "estimate. Go without, or fit the dose method."
        )


def choose(
    candidates: Candidates,
    groups: Membership,
    curves: Curves,
    plan: Plan,
    settings: MtefSettings | AdrfSettings,
    rescale: bool,
) -> Lists:
    """The candidates' `groups` are those of `curves`, and a last one for new categories."""
    return at_places(_in_order(candidates, groups, curves, plan, settings, rescale), candidates)


def _in_order(
    candidates: Candidates, groups: Membership, curves: Curves, plan: Plan,
    settings: MtefSettings | AdrfSettings, rescale: bool,
) -> Lists:  # fmt: skip
    grouped = candidates._replace(categories=groups)
    shares = list_shares(grouped, plan.n)
    if isinstance(settings, AdrfSettings):
        lists = fill_slots(grouped, _slots(shares, curves, plan, settings), n=plan.n)
        return _nearest_allowed(lists, candidates, plan) if is_limited(plan) else lists
    effects = np.full(shares.shape, settings.null_effect)
    effects[:, :-1] = marginal_effects(
        curves, shares[:, :-1], step=settings.step, null_effect=settings.null_effect
    )
    value = mtef_scores(grouped, effects, settings.weight * plan.strength, rescale)
    if not is_limited(plan):
        return best_rows(candidates, value, plan.n)
    rows = within_limits(candidates, value, plan)
    score = np.append(value, -np.inf)[rows]
    return Lists(rows, score).reordered(np.argsort(-score, 1, kind="stable"))


def _nearest_allowed(lists: Lists, candidates: Candidates, plan: Plan) -> Lists:
    """Keep as many of the listed rows as the limits allow, and then the ranker's best."""
    user = owners(candidates.indptr)
    place = np.arange(len(user)) - candidates.indptr[user]
    value = 1 / (plan.n + place + 1)
    value[lists.index[lists.index != NO_ITEM]] += 1
    rows = within_limits(candidates, value, plan)
    return Lists(rows, np.append(candidates.score, -np.inf)[rows])


def _slots(shares: Floats, curves: Curves, plan: Plan, settings: AdrfSettings) -> Floats:
    """The knapsack's shares, or the part of the way to them that the plan allows."""
    if plan.strength == 0 or plan.max_shift == 0:
        return np.zeros(shares.shape)
    shift = settings.max_shift
    if plan.max_shift is not None:
        shift = -(-plan.max_shift * settings.bins // plan.n)
    ctr = np.zeros((*shares.shape, settings.bins + 1))
    ctr[:, :-1] = np.where(curves.supported, curves.ctr, settings.null_ctr)
    shifts = np.append(np.full(shares.shape[1] - 1, shift), 0)  # New categories keep their share.
    move = best_slots(ctr, shares, max_shift=shifts) / settings.bins - shares
    way = np.full((len(shares), 1), min(plan.strength, 1.0))
    if plan.max_shift is not None:
        furthest = np.abs(move).max(1, keepdims=True) * plan.n
        way = np.minimum(way, plan.max_shift / np.maximum(furthest, 1e-9))
    return shares + way * move
