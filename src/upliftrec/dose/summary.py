"""Describe a fitted `dose` model: its curves in click rates, and its items as vectors."""

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec.data.lists import NO_ITEM
from upliftrec.dose.clicks import ClickModel
from upliftrec.dose.preferences.users import LEVEL, PRECISION, VARIANCE
from upliftrec.dose.state import Shared, UserStates
from upliftrec.dose.terms.share import GRID, KNOTS
from upliftrec.methods.protocol import Effects

# Users and items that were rarely shown are not a random few, so part of their error is shared.
# With few segments to tell them apart, up to twice as much is. Lists and forecasts do not use it.
_EXTRAPOLATION = 0.13


def effects_of(shared: Shared, people: UserStates, lists: Ints, average: bool) -> Effects:
    """The click rate of a category's average item in the average place, by share."""
    model, response, users = shared.clicks, shared.response, people.response
    level, variance = users.interest[:, LEVEL].astype(float), users.interest[:, VARIANCE]
    quality, spread = _quality_by_group(shared)

    def base_rate(level: Floats, variance: Floats) -> Floats:
        eta, variance = level + quality, variance + spread
        if not response.bounded:
            return np.exp(eta + variance / 2) * model.typical
        return model.typical / (1 + np.exp(-eta / np.sqrt(1 + 0.35 * variance)))

    base = base_rate(level, variance)
    curves = model.curves.segments[:, :-1] @ model.curves.knots[1:].T
    if model.totals is not None:
        length = model.totals.length
        curves = curves + model.totals.crowding[model.totals.level(GRID[1:] * length, length)]
    dose = np.exp(curves[np.minimum(users.group, len(curves) - 1)])
    ctr, current, recommended = base[..., None] * dose, people.share, _shares(shared, lists)
    if average:
        ctr, current, recommended = (x.mean(0, keepdims=True) for x in (ctr, current, recommended))
        # The error of a mean of users' levels, of which unseen categories tell nothing.
        precision, prior = users.interest[:, PRECISION], np.diag(response.prior.covariance)
        known = (precision / (1 + precision * (prior + spread))).sum(0)
        items = np.bincount(
            shared.group[shared.catalog.categories.per_item().values], minlength=len(prior)
        )
        noise = 1 / (known + 1) + spread / (4 * np.maximum(items, 1))
        shared_part = _EXTRAPOLATION * (1 + 1 / len(response.prior.weights))
        error = np.sqrt(noise + shared_part**2 * (variance.mean(0) + spread))[None]
        slope = (base_rate(level + 0.01, variance).mean(0) / base.mean(0) - 1) / 0.01
        down = up = 1.96 * error * slope
    else:
        margin = 1.96 * np.sqrt(variance)
        down = np.log(base / base_rate(level - margin, 0 * variance)).clip(0)
        up = np.log(base_rate(level + margin, 0 * variance) / base).clip(0)

    below, above = _curve_margins(model)
    low = ctr * np.exp(-np.hypot(down[..., None], below))
    high = ctr * np.exp(np.hypot(up[..., None], above))
    if response.bounded:
        ctr, low, high = (np.minimum(x, 1) for x in (ctr, low, high))
    supported = np.broadcast_to(
        model.support.supported[:, 1:] & (model.slates.source != "none"), ctr.shape
    )
    return Effects(ctr, low, high, supported, current, recommended)


def _curve_margins(model: ClickModel) -> tuple[Floats, Floats]:
    """How far below and above the curves acted on the 95% bounds of every fit reach.

    Levels are pinned down at the shares in the log, so a curve's error counts from there.
    """
    curves = model.curves
    contrasts = (np.eye(KNOTS)[1:] - model.support.mix[:, None]) @ curves.knots
    apart = np.array([(x - curves.acted_on)[:-1] for x in curves.estimates.values()])
    apart = np.einsum("csw,ecw->ecs", contrasts, apart)
    margin = 1.96 * np.linalg.norm(contrasts @ curves.root[:-1], axis=2)
    return np.maximum(margin - apart.min(0), 0), np.maximum(margin + apart.max(0), 0)


def usual_dose(model: ClickModel) -> Floats:
    """Each group's multiplier in an average place, at the shares that the log gave it."""
    dose = np.exp(model.curves.acted_on[:-1] @ model.curves.knots.T)
    return (dose * model.support.mix).sum(1) * model.typical


def category_vectors(shared: Shared) -> Floats:
    """Items placed so that products are the covariance of their appeal across users."""
    response, prior = shared.response, shared.response.prior
    sizes, directions = np.linalg.eigh(prior.spread)
    categories = shared.catalog.categories
    places = (directions * np.sqrt(sizes)).astype(np.float32)[shared.group[categories.sets.values]]
    places = np.add.reduceat(places, categories.sets.indptr[:-1]) / categories.sets.lengths[:, None]
    own = response.vectors[:-1, 0, : response.rank + 1]
    return np.hstack([places[categories.set_of], own]).astype(np.float32)


def _quality_by_group(shared: Shared) -> tuple[Floats, Floats]:
    """The mean quality of each group's items, and the variance of their appeal around it."""
    members = shared.catalog.categories.per_item()
    group, weight = shared.group[members.values], 1 / members.lengths[members.rows]
    means, variances = shared.response.vectors[:-1, 0], shared.response.vectors[:-1, 1]

    def mean(values: Floats) -> Floats:
        total = np.bincount(group, weight * values[members.rows], shared.n_groups)
        return total / np.maximum(np.bincount(group, weight, shared.n_groups), 1e-9)

    quality = mean(means[:, 0])
    return quality, mean(means[:, 0] ** 2 + variances[:, 0]) - quality**2


def _shares(shared: Shared, lists: Ints) -> Floats:
    """Each group's share of each user's list."""
    user, place = np.nonzero(lists != NO_ITEM)
    members = shared.catalog.categories.take(lists[user, place]).per_item()
    cell = user[members.rows] * shared.n_groups + shared.group[members.values]
    slots = np.bincount(cell, 1 / members.lengths[members.rows], len(lists) * shared.n_groups)
    slots = slots.reshape(len(lists), shared.n_groups)
    return slots / np.maximum(slots.sum(1, keepdims=True), 1)
