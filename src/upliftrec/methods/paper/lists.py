"""From curves and candidates to lists, by either of the paper's rules."""

import numpy as np

from upliftrec.core.arrays import Floats
from upliftrec.core.errors import InputError
from upliftrec.core.lists import Candidates, Lists, Plan
from upliftrec.effects.adrf import Curves
from upliftrec.methods.paper.settings import AdrfSettings, MtefSettings
from upliftrec.policies.knapsack import best_slots, fill_slots
from upliftrec.policies.mtef import marginal_effects, mtef_lists
from upliftrec.policies.shares import list_shares


def check_plan(plan: Plan, settings: MtefSettings | AdrfSettings) -> None:
    """Refuse what the paper's rules cannot honour."""
    name = "mtef" if isinstance(settings, MtefSettings) else "adrf"
    asked = {
        "per-category limits": plan.min_slots is not None or plan.max_slots is not None,
        "explore": plan.explore != 0,
        "max_shift": plan.max_shift is not None and name == "mtef",
    }
    for option, given in asked.items():
        if given:
            raise InputError(
                f"The {name} method cannot honour {option}. Go without, or fit the dose method."
            )


def choose(
    candidates: Candidates,
    curves: Curves,
    plan: Plan,
    settings: MtefSettings | AdrfSettings,
    rescale: bool,
) -> Lists:
    """The candidates' groups are those of `curves`, and a last one for new categories."""
    shares = list_shares(candidates, plan.n)
    if isinstance(settings, AdrfSettings):
        return fill_slots(candidates, _slots(shares, curves, plan, settings), n=plan.n)
    effects = np.full(shares.shape, settings.null_effect)
    effects[:, :-1] = marginal_effects(
        curves, shares[:, :-1], step=settings.step, null_effect=settings.null_effect
    )
    weight = settings.weight * plan.strength
    return mtef_lists(candidates, effects, weight=weight, n=plan.n, rescale=rescale)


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
