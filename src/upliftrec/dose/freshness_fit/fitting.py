"""Fit freshness: beyond the preference model for `recommend`, and beyond a score for `rerank`."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from upliftrec._native.arrays import Floats
from upliftrec._native.blocks import Blocks
from upliftrec.data.catalog import Membership
from upliftrec.data.lists import Candidates
from upliftrec.dose.clicks import ClickModel
from upliftrec.dose.evidence import support_for
from upliftrec.dose.freshness.lives import Lives
from upliftrec.dose.freshness.model import KNOTS, Ageing, Drift, Freshness
from upliftrec.dose.freshness_fit import age, drift
from upliftrec.dose.freshness_fit.tally import Showings, Tally, tally, telling_rows
from upliftrec.dose.preferences.model import Response
from upliftrec.dose.preferences.scoring import predict
from upliftrec.dose.preferences.training import UserBlock
from upliftrec.dose.terms.interests import Category
from upliftrec.dose.terms.score import Score

_MOST_AGE_ROUNDS, _SETTLED = 10, 0.02
_DRIFT_ROUNDS = 2
_FEWEST_NEW = 20  # With fewer items, errors that are clustered by item cannot be trusted.
_FOREVER = 1e30
_HIGHEST_RATE = 0.9


def fit_freshness(
    blocks: Blocks[UserBlock], lives: Lives, groups: Membership, model: ClickModel,
    response: Response, significance: float,
) -> tuple[Freshness, Freshness]:  # fmt: skip
    """All of the items' freshness, and the part of it that the logged score misses."""
    if not len(lives.followed):
        return Freshness(), Freshness()
    read, level = partial(_read, lives, groups, model, response), np.zeros(len(lives.followed))
    first = blocks.sum(lambda x: {k: tally(level, None, None, y) for k, y in enumerate(read(x))})
    kept = cache(lambda: blocks.map(read))  # Most logs need no second look, and so hold no copy.

    def count(side: int, fit: age.AgeFit | None, path: Floats | None) -> Tally:
        if fit is None and path is None:
            return first[side]
        levels, curves = (level, None) if fit is None else (fit.levels, fit.curves)
        return kept().sum(lambda both: tally(levels, curves, path, both[side]))

    quality = response.vectors[lives.followed, 0, 0].astype(float)
    own = _fit(partial(count, 0), lives, quality, significance)
    if own.drift is not None and response.bounded:
        usual = response.prior.mean.mean() + response.vectors[own.drift.items, 0, 0]
        own = replace(own, drift=_on_odds(own.drift, 1 / (1 + np.exp(-usual))))
    if model.ranker is None:
        return own, Freshness()
    missed = _fit(partial(count, 1), lives, level, significance)
    if missed.ageing is not None:  # What a ranker offers for the first time is hardly dead.
        born = np.where(lives.shown > 0, lives.born, np.inf)
        missed = replace(missed, ageing=replace(missed.ageing, born=born))
    return own, missed


def _on_odds(drifting: Drift, rate: Floats) -> Drift:
    """Drift is measured on rates. The same move is larger on the odds of an item with this rate."""
    move, rate = drifting.parts.sum(1, float) + 1e-9, np.minimum(rate, _HIGHEST_RATE)
    now = np.minimum(rate * np.exp(move), _HIGHEST_RATE)
    stretch = 1 + np.log((1 - rate) / (1 - now)) / move
    return replace(drifting, parts=(drifting.parts * stretch[:, None]).astype(np.float32))


def _read(
    lives: Lives, groups: Membership, model: ClickModel, response: Response, block: UserBlock
) -> list[Showings]:
    """The block's rows as the preference model expects them, and then as the score does."""
    rows = model.rows(block.log, groups)
    kept, slate = telling_rows(rows, model, lives)
    log, scale = rows.log.filter(kept), block.rows.multiplier[kept]
    shown = Candidates(log.indptr, log.item, np.zeros(0), groups.take(log.item))
    users, group = np.arange(log.n_users), np.arange(groups.n_categories, dtype=np.int32)
    rate = predict(response, block.users, users, shown, group)
    odds = rate / (1 + 1e-9 - rate) if response.bounded else rate
    own = Showings.of(lives, log, slate, scale, odds, response.bounded)
    if model.ranker is None:
        return [own]
    weights = {name: model.ranker.acted_on[name] for name in (Score.name, Category.name)}
    odds = rows.weights_from(model.spec.log_weight(rows, weights))[kept]
    return [own, replace(own, odds=odds, bounded=False)]


def _fit(
    count: Callable[[age.AgeFit | None, Floats | None], Tally],
    lives: Lives,
    quality: Floats,
    significance: float,
) -> Freshness:
    """`count` tallies the log under a fit of age and a path of drift.

    `quality` holds the levels of the followed items that their rows' odds include.
    """
    is_new, scale, counts = lives.is_new[lives.followed], lives.scale, count(None, None)
    fit = age.AgeFit(np.zeros((2, KNOTS)), 0 * quality).stepped(counts, is_new, scale, quality)
    ageing = None
    if part := float(support_for(age.evidence(counts, is_new), significance)):
        counts = count(fit, None)
        for _ in range(_MOST_AGE_ROUNDS):
            before, fit = fit, fit.stepped(counts, is_new, scale, quality)
            counts = count(fit, None)
            if np.ptp(fit.curves - before.curves) < _SETTLED:
                break
        ageing = Ageing(scale, fit.centred(part), lives.born, lives.is_new)

    curve = fit.curve(scale, part) if part or is_new.sum() >= _FEWEST_NEW else None
    known = Freshness(float(lives.last.max()), len(lives.last), scale.unit / 6, curve, ageing)
    at_large, changed = drift.established(counts, significance)
    parts = np.maximum(at_large, changed)
    if not parts.any():
        return known
    life = lives.quantile(lives.span, 0.5, lives.followed)
    spans, dispersion = lives.span[lives.followed] / life, counts.dispersion[:, None]
    found = drift.follow(counts.by_period / dispersion, spans, changed)
    for _ in range(_DRIFT_ROUNDS):  # When one item falls, the rest of its slates seem to rise.
        path = parts[:, None] * found.path
        by_period = count(None if ageing is None else fit, path).by_period / dispersion
        by_period[1] /= np.exp(path)
        found = drift.follow(by_period, spans, changed)
    items = lives.followed[parts > 0]
    moves = (parts[:, None] * found.parts)[parts > 0].astype(np.float32)
    timescales = np.append(life * drift.PACES, _FOREVER)
    drifting = Drift(
        items, lives.last[items], moves, timescales, life * found.pace if at_large else None
    )
    return replace(known, drift=drifting)
