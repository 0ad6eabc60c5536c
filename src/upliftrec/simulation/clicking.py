"""How the appeal of a slate's items becomes clicks. Arrays are slates by slots."""

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec.simulation.settings import WorldSettings

NESTING = 0.65
"""Under nested choice, k equal items of one category weigh as much as k to this power would."""


def rate(settings: WorldSettings, appeal: Floats) -> Floats:
    """The chance of a click on an item at the top of a slate, with no rival."""
    odds = np.exp(appeal)
    return odds.clip(max=1) if settings.multiplicative else odds / (1 + odds)


def chances(settings: WorldSettings, appeal: Floats, live: Bools, category: Ints) -> Floats:
    """The chance of a click on each slot. Slots that are not `live` draw none."""
    place = np.arange(1, appeal.shape[1] + 1, dtype=np.float32) ** -settings.position_bias
    if settings.clicking in ("independent", "cascade"):
        alone = rate(settings, appeal) * place * live
        if settings.clicking == "cascade":
            alone[:, 1:] *= np.cumprod(1 - alone[:, :-1], 1)
        return alone
    weight = np.exp(appeal, dtype=np.float64) * place * live
    if settings.clicking == "nested":
        weight **= 1 / NESTING
        nest = np.arange(len(appeal))[:, None] * (category.max(initial=0) + 1) + category
        total = np.bincount(nest.ravel(), weight.ravel())[nest]
        weight *= np.where(total > 0, total, 1) ** (NESTING - 1)
    return weight / (1 + weight.sum(1, keepdims=True))


def sample(settings: WorldSettings, chance: Floats, rng: np.random.Generator) -> Bools:
    """Clicks with those chances. Unless they are independent, a slate has at most one."""
    if settings.clicking == "independent":
        return rng.random(chance.shape, np.float32) < chance
    chosen = (chance.cumsum(1) <= rng.random((len(chance), 1))).sum(1, keepdims=True)
    return np.arange(chance.shape[1]) == chosen


def worth(settings: WorldSettings, appeal: Floats) -> Floats:
    """What one category's items, on the last axis, add to a slate without position bias.

    A slate's expected clicks rise with the sum of this over its categories.
    """
    if settings.clicking == "independent":
        return rate(settings, appeal).sum(-1)
    if settings.clicking == "cascade":
        return -np.log1p(-rate(settings, appeal).clip(max=1 - 1e-6)).sum(-1)
    power = NESTING if settings.clicking == "nested" else 1
    return np.exp(appeal / power).sum(-1) ** power
