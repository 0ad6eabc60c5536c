"""Try a fit on rows, users and days that it is not shown."""

from dataclasses import replace

import numpy as np

from upliftrec.backends.response.scoring import predict, row_means
from upliftrec.backends.response.users import LEVEL, TASTE
from upliftrec.core.arrays import Bools, Floats, Ints
from upliftrec.core.catalog import Membership
from upliftrec.core.impressions import Impressions
from upliftrec.core.lists import Candidates
from upliftrec.core.ragged import offsets
from upliftrec.effects.dose.curves import measure
from upliftrec.effects.dose.evidence import Evidence
from upliftrec.effects.dose.knots import nearest_knot
from upliftrec.effects.dose.slates import Slates
from upliftrec.effects.dose.smoothing import smooth
from upliftrec.effects.dose.study import Study
from upliftrec.methods.dose.diagnostics import Replica
from upliftrec.methods.dose.state import People, Shared
from upliftrec.stats.calibration import Calibration, slopes
from upliftrec.stats.lift import user_spread

_HELD_OUT = 0.2
_TEST_DAYS, _DAY = 14, 86_400


def expected(
    shared: Shared, people: People, log: Impressions, groups: Membership, rows: Bools
) -> tuple[Floats, Floats]:
    """For the chosen rows: the expected outcome before share and place, and their multiplier."""
    item = log.item[rows]
    shown = Candidates(
        offsets(rows)[log.indptr], item, np.zeros(len(item)), shared.catalog.categories.take(item)
    )
    users = people.response
    rate = predict(shared.response, users, np.arange(log.n_users), shown, shared.group)
    return rate, shared.curves.multiplier(log, groups, users.group)[rows]


def calibrate(
    shared: Shared, blank: People, log: Impressions, groups: Membership, seed: int
) -> tuple[Calibration | None, float]:
    """Learn each user without some of their items, and predict those. Also `missed_error`."""
    draws = np.random.default_rng(seed).random(1 << 16)
    held = draws[(log.user * np.int64(40_503) + log.item) % len(draws)] < _HELD_OUT
    viewed = np.ones(len(log), bool) if log.viewed is None else log.viewed
    # Rows that count as unviewed teach nothing, but still set their slate's shares.
    people = shared.fold_in(replace(log, viewed=viewed & ~held), blank, shared.catalog)
    held &= viewed
    rate, multiplier = expected(shared, people, log, groups, held)
    user, item, outcome = log.user[held], log.item[held], log.outcome[held].astype(float)

    # The items were fitted on every row, so each row's own pull on its item is taken back.
    response = shared.response
    taste = people.response.taste[user, TASTE]
    pull = np.einsum("rk,rk->r", response.vectors[item, 1], taste * taste) / response.noise
    pull *= (outcome - rate * multiplier) * (1 - rate if response.bounded else 1)
    odds = (rate / np.maximum(1 - rate, 1e-9) if response.bounded else rate) / np.exp(
        pull.clip(-1, 1)
    )
    rate = odds / (1 + odds) if response.bounded else odds
    calibration = Calibration.of(rate * multiplier, outcome, user)

    if calibration is None or shared.ranker is None or people.beside_ranker is None:
        return calibration, 0.5
    assert log.score is not None
    level = shared.ranker.trust * people.beside_ranker.interest[:, LEVEL]
    categories, mean = shared.catalog.categories.take(item), level.mean(1)[user]
    missed = row_means(level, offsets(held)[log.indptr], categories, shared.group) - mean
    terms = [missed, mean, shared.ranker.scale(log.score[held]), np.log(multiplier + 1e-9)]
    slope, error = slopes(outcome, np.column_stack(terms))
    return calibration, float(np.hypot(slope[0] - 1, error[0]))


def partitions(log: Impressions, slates: Slates, seed: int) -> dict[str, Bools]:
    """The rows that each replica is tried on."""
    parts = {"held-out users": (np.random.default_rng(seed).random(log.n_users) < 0.5)[log.user]}
    if log.time is not None:
        began = log.time[slates.start]
        parts["latest days"] = began > np.quantile(began, 2 / 3)
    return {name: rows for name, rows in parts.items() if 0.1 < rows.mean() < 0.9}


def replicate(
    study: Study, log: Impressions, later: Bools, usual_rate: Floats | None, significance: float
) -> Replica | None:
    """With `usual_rate`, both parts are read through the jitter coin."""

    def evidence(part: Impressions) -> Evidence:
        measured = measure(part, np.zeros(part.n_users, int), 1, study, usual_rate)
        wanted = np.arange(study.recipe.n_curve_weights)
        return measured.coins or study.estimate.evidence(measured.sums, wanted)

    curves = smooth(evidence(log.filter(~later)), significance).ungated
    multiple, error = evidence(log.filter(later)).multiple_of(curves.ravel())
    trust = study.trust if usual_rate is None else 1.0
    return Replica(trust * curves, multiple, error) if np.isfinite(error) else None


def informative(log: Impressions, slates: Slates, groups: Membership) -> tuple[int, float]:
    """The rows that can show an effect within a user, and how evenly users contribute them."""
    first = slates.categories.indptr[:-1]
    cell = log.user.astype(np.int64) * groups.n_categories + slates.categories.values[first]
    knot = nearest_knot(slates.share[first]).astype(float)
    count, total, squares, outcome = (
        np.bincount(cell, x) for x in (None, knot, knot**2, log.outcome)
    )
    telling = ((count * squares > total**2) & (outcome > 0))[cell]
    rows: Ints = np.bincount(log.user[telling], minlength=log.n_users)
    return int(rows.sum()), float(rows.sum() ** 2 / max(rows @ rows, 1) / log.n_users)


def spread_in_a_test(log: Impressions) -> tuple[float, int | None]:
    """How users' rates vary over the log's last two weeks, or else over all of it."""
    if log.time is not None and np.ptp(log.time) > _TEST_DAYS * _DAY:
        recent = log.filter(log.time > log.time.max() - _TEST_DAYS * _DAY)
        if np.count_nonzero(np.diff(recent.indptr)) >= 30 and recent.outcome.any():
            return _spread(recent), _TEST_DAYS
    return _spread(log), None


def _spread(log: Impressions) -> float:
    rows = np.diff(log.indptr)
    return user_spread(np.bincount(log.user, log.outcome, log.n_users)[rows > 0], rows[rows > 0])
