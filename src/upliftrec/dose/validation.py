"""What a sample of users says of a fit: how its predictions hold up, and how much data it had."""

from dataclasses import replace

import numpy as np

from upliftrec.data.catalog import Membership
from upliftrec.data.impressions import Impressions
from upliftrec.data.lists import Candidates
from upliftrec.dose.census import Census
from upliftrec.dose.folding import fold_in
from upliftrec.dose.preferences.scoring import predict, shifted
from upliftrec.dose.preferences.users import TASTE
from upliftrec.dose.rows import SlateRows
from upliftrec.dose.state import Shared, UserStates, Validation
from upliftrec.dose.support import nearest_knot
from upliftrec.stats.calibration import Calibration
from upliftrec.stats.lift import user_spread

_HELD_OUT = 0.25
_TEST_DAYS, _DAY = 14, 86_400


def validate(
    shared: Shared,
    blank: UserStates,
    log: Impressions,
    groups: Membership,
    census: Census,
    seed: int,
) -> Validation:
    """`blank` has a row for each user of `log`, who have yet to be learned from it."""
    part, most = census.thinning(shared.settings.sample_rows)
    rows, users = _informative(shared.clicks.rows(log.latest(most), groups))
    calibration, used = _calibrate(shared, blank, log, groups, seed), round(part * rows)
    return Validation(
        calibration, *_spread_in_a_test(log), census.n_users, len(log), used, part * users
    )


def _calibrate(
    shared: Shared, blank: UserStates, log: Impressions, groups: Membership, seed: int
) -> Calibration | None:
    """Learn each user without some of their items, and predict those."""
    draws = np.random.default_rng(seed).random(1 << 16)
    held = draws[(log.user.astype(np.int64) * 40_503 + log.item) % len(draws)] < _HELD_OUT
    viewed = np.ones(len(log), bool) if log.viewed is None else log.viewed
    # Rows that count as unviewed teach nothing, but still set their slate's shares.
    users, taught = np.arange(log.n_users), replace(log, viewed=viewed & ~held, score=None)
    people = fold_in(shared, blank, users, taught, shared.catalog)
    held &= viewed
    test = log.filter(held)
    rows = Candidates(
        test.indptr, test.item, np.zeros(len(test)), shared.catalog.categories.take(test.item)
    )
    read = shared.weights.rows(
        log, groups, shared.catalog.facets, shared.clicks, people.response.group
    )
    outcome, multiplier = read.outcome[held].astype(float), read.multiplier[held]
    rate = predict(shared.response, people.response, users, rows, shared.group)
    rate = shifted(rate, shared.freshness.as_logged(test.item, test.time), shared.response.bounded)

    # The items were fitted on every row, so each row's own influence on its item is taken back.
    response, taste = shared.response, people.response.taste[test.user, TASTE]
    variances = response.vectors[test.item, 1]
    miss = (outcome - rate * multiplier) / response.noise
    room = 1 - rate if response.bounded else 1
    influence = (np.einsum("rk,rk,rk->r", variances, taste, taste) * miss * room).clip(-1, 1)
    rate = rate / (1 + room * np.expm1(influence))
    return Calibration.of(rate * multiplier + 1e-30, outcome, test.user)


def _informative(read: SlateRows) -> tuple[int, float]:
    """The rows used that can show an effect within a user, and how evenly users contribute them."""
    log, slates, used = read.log, read.slates, read.informative
    first = slates.categories.indptr[:-1]
    cell = log.user.astype(np.int64) * slates.n_categories + slates.categories.values[first]
    knot = nearest_knot(slates.share[first]).astype(float)
    count, total, squares, outcome = (
        np.bincount(cell, x * used) for x in (1.0, knot, knot**2, log.outcome)
    )
    telling = used & ((count * squares > total**2) & (outcome > 0))[cell]
    rows = np.bincount(log.user[telling], minlength=log.n_users)
    return int(rows.sum()), float(rows.sum() ** 2 / max(rows @ rows, 1) / log.n_users)


def _spread_in_a_test(log: Impressions) -> tuple[float, int | None]:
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
