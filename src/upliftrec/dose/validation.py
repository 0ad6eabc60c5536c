"""Try a fit on rows, users and days that it is not shown."""

from dataclasses import replace

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec.data.catalog import Membership
from upliftrec.data.impressions import Impressions
from upliftrec.data.lists import Candidates
from upliftrec.dose.curves import measure
from upliftrec.dose.diagnostics import CalibrationSlopes, SplitSample
from upliftrec.dose.forecast_values import slant_terms
from upliftrec.dose.likelihood import Likelihood, row_noise
from upliftrec.dose.preferences.scoring import predict, row_means
from upliftrec.dose.preferences.users import LEVEL, TASTE
from upliftrec.dose.shrinkage import ungated
from upliftrec.dose.slates import Slates
from upliftrec.dose.state import Shared, UserStates
from upliftrec.dose.study import SampleFit
from upliftrec.ranking.knots import nearest_knot
from upliftrec.stats.calibration import Calibration, misfit
from upliftrec.stats.lift import user_spread

_HELD_OUT = 0.25
_PLAUSIBLE_SLANT = 0.3
_TEST_DAYS, _DAY = 14, 86_400


def calibrate(
    shared: Shared, blank: UserStates, log: Impressions, groups: Membership, seed: int
) -> tuple[Calibration | None, CalibrationSlopes]:
    """Learn each user without some of their items, and predict those."""
    draws = np.random.default_rng(seed).random(1 << 16)
    held = draws[(log.user * np.int64(40_503) + log.item) % len(draws)] < _HELD_OUT
    viewed = np.ones(len(log), bool) if log.viewed is None else log.viewed
    # Rows that count as unviewed teach nothing, but still set their slate's shares.
    people = shared.fold_in(replace(log, viewed=viewed & ~held), blank, shared.catalog)
    held &= viewed
    test, users = log.filter(held), np.arange(log.n_users)
    categories = shared.catalog.categories.take(test.item)
    rows = Candidates(test.indptr, test.item, np.zeros(len(test)), categories)
    read = shared.reading.rows(log, groups, shared.curves, people.response.group)
    outcome, multiplier = read.outcome[held].astype(float), read.multiplier[held]
    rate = predict(shared.response, people.response, users, rows, shared.group)

    # The items were fitted on every row, so each row's own pull on its item is taken back.
    response, taste = shared.response, people.response.taste[test.user, TASTE]
    variances = response.vectors[test.item, 1]
    miss = (outcome - rate * multiplier) / response.noise
    room = 1 - rate if response.bounded else 1
    pull = (np.einsum("rk,rk,rk->r", variances, taste, taste) * miss * room).clip(-1, 1)
    rate = rate / (1 + room * np.expm1(pull))
    terms = slant_terms(shared, people, users, rows, rate)
    terms[:, 1] -= (variances[:, 0] * miss * room).clip(-1, 1)

    expected = rate * multiplier + 1e-30
    weights, covariance = misfit(outcome, expected, terms, _PLAUSIBLE_SLANT)
    missed_error = 0.0
    if shared.ranker is not None and people.beside_ranker is not None and test.score is not None:
        level = shared.ranker.trust * people.beside_ranker.interest[:, LEVEL]
        missed = row_means(level, test.indptr, categories, shared.group)
        worth, mean = shared.ranker.scale(test.score), level.mean(1)[test.user]
        terms = np.column_stack([missed - mean, mean, worth])
        excess, variance = misfit(outcome, multiplier * np.exp(worth + missed), terms, 0.5)
        missed_error = float(np.sqrt(excess[0] ** 2 + variance[0, 0]))
    usual_rate = float(expected @ rate / max(expected.sum(), 1e-30))
    slant = CalibrationSlopes(weights, np.linalg.cholesky(covariance), usual_rate, missed_error)
    return Calibration.of(expected, outcome, test.user), slant


def partitions(log: Impressions, slates: Slates, seed: int) -> dict[str, Bools]:
    """The rows that each replica is tried on."""
    parts = {"held-out users": (np.random.default_rng(seed).random(log.n_users) < 0.5)[log.user]}
    if log.time is not None:
        began = log.time[slates.start]
        parts["latest days"] = began > np.quantile(began, 2 / 3)
    return {name: rows for name, rows in parts.items() if 0.1 < rows.mean() < 0.9}


def replicate(
    study: SampleFit, log: Impressions, later: Bools, usual_rate: Floats | None
) -> SplitSample | None:
    """With `usual_rate`, both parts are read through the jitter coin."""

    def evidence(part: Impressions) -> Likelihood:
        measured = measure(part, np.zeros(part.n_users, int), 1, study, usual_rate)
        if measured.coins is not None:
            return measured.coins.in_units(row_noise(measured.sums))
        return study.estimate.evidence(measured.sums, np.arange(study.recipe.n_curve_weights))

    curves = ungated(evidence(log.filter(~later)))
    multiple, error = evidence(log.filter(later)).multiple_of(curves.ravel())
    trust = study.trust if usual_rate is None else 1.0
    return SplitSample(trust * curves, multiple, error) if np.isfinite(error) else None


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
    rows = np.diff(log.indptr).astype(float)
    outcome = np.bincount(log.user, log.outcome, log.n_users).astype(float)
    return user_spread(outcome[rows > 0], rows[rows > 0])
