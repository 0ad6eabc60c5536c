from dataclasses import replace

import numpy as np
import pytest
from small_logs import membership
from upliftrec.dose.controls import Controls
from upliftrec.dose.likelihood import Likelihood
from upliftrec.dose.study import Specification
from upliftrec.dose.tally import Tally, supported_range
from upliftrec.ranking.knots import GRID, KNOTS

from upliftrec.data.catalog import Membership
from upliftrec.data.impressions import Impressions
from upliftrec.dose.shrinkage import smooth
from upliftrec.dose.slates import SlateDefinition, define_slates, find_slates

SETS = [[0], [1], [0, 1], [2]]
GROUPS = membership(SETS, 3)


def one_user(items, **columns):
    columns = {
        name: np.array(x, float if name == "time" else np.int32) for name, x in columns.items()
    }
    clicks = np.zeros(len(items), np.float32)
    return Impressions(np.array([0, len(items)]), np.array(items, np.int32), clicks, 4, **columns)


def test_an_item_in_two_categories_counts_half_in_each_share():
    log = one_user([0, 2, 1, 1, 3], slate=[7, 7, 7, 7, 8])
    share = find_slates(log, GROUPS, define_slates(log, 10, 1800)).share
    assert share.tolist() == [0.375, 0.375, 0.625, 0.625, 0.625, 1]


def test_windows_trail_and_break_at_a_gap():
    log = one_user([0, 0, 1, 0, 0], time=[0, 1, 2, 3, 9000])
    slates = find_slates(log, GROUPS, SlateDefinition("windows", 2, 1800))
    assert slates.share.tolist() == [0.5, 1, 0.5, 0.5, 0.5]
    assert slates.length.tolist() == [1, 2, 2, 2, 1]


@pytest.mark.parametrize(
    ("columns", "source"),
    [
        ({}, "none"),
        ({"slate": [0, 0, 0, 1, 1, 1]}, "slate_id"),
        ({"slate": range(6), "time": [0, 0, 0, 5, 5, 5]}, "timestamps"),
        ({"time": [0, 1, 2, 9000, 9001, 9002]}, "visits"),
        ({"time": [0, 1, 9000, 9001, 9002, 9003]}, "windows"),
        ({"time": range(0, 60_000, 10_000)}, "none"),
    ],
)
def test_slates_come_from_the_best_source_that_the_log_has(columns, source):
    log = one_user([0] * 6, **columns)
    assert define_slates(log, 10, 1800).source == source
    assert define_slates(replace(log, kind="rating"), 10, 1800).source == "none"


def test_the_sparse_sums_equal_a_dense_conditional_poisson_model():
    rng = np.random.default_rng(0)
    users, each = 6, 24
    size = users * each
    log = Impressions(
        np.arange(users + 1) * each,
        rng.integers(4, size=size, dtype=np.int32),
        (rng.random(size) < 0.4).astype(np.float32),
        4,
        slate=np.arange(size, dtype=np.int32) // 4,
        position=np.arange(size, dtype=np.int32) % 4,
    )
    recipe = Specification(GROUPS, SlateDefinition("slate_id", 10, 1800), Controls.lay_out(log))
    weights, quality = rng.normal(0, 0.3, 3 * KNOTS + 4), rng.uniform(0.5, 2, 4)
    sums = recipe.design(log).sums(weights, quality)

    portion = np.array([[s.count(g) / len(s) for g in range(3)] for s in SETS])[log.item]
    share = portion.reshape(-1, 4, 3).mean(1).repeat(4, 0)
    hats = np.maximum(1 - abs(share[..., None] - GRID) * 10, 0) * portion[..., None]
    x = np.hstack([hats.reshape(size, -1), np.eye(4)[log.position]])
    rate = quality[log.item] * np.exp(x @ weights)
    curvature, by_user = 0, np.zeros((users, x.shape[1]))
    for user, item in np.ndindex(users, 4):
        rows = (log.user == user) & (log.item == item)
        if log.outcome[rows].sum():
            mean = rate[rows] / rate[rows].sum() * log.outcome[rows].sum()
            centred = x[rows] - np.average(x[rows], 0, mean)
            curvature += (centred.T * mean) @ centred
            by_user[user] += (log.outcome[rows] - mean) @ x[rows]
    assert sums.gradient == pytest.approx(by_user.sum(0), abs=1e-4)
    assert sums.curvature == pytest.approx(curvature, abs=1e-4)
    assert sums.scatter == pytest.approx(by_user.T @ by_user, abs=1e-4)


def evidence_for(truth, rng, weight=400):
    centring = np.eye(KNOTS) - 1 / KNOTS
    information = weight * np.kron(np.eye(len(truth)), centring)
    noise = information @ rng.normal(size=truth.size) / np.sqrt(weight)
    return Likelihood(information @ truth.ravel() + noise, information, information)


def test_the_gates_open_on_noise_about_as_often_as_they_claim():
    rng = np.random.default_rng(0)
    fits = [smooth(evidence_for(np.zeros((3, KNOTS)), rng), 0.1) for _ in range(200)]
    assert 0.05 < np.mean([fit.overall_p < 0.1 for fit in fits]) < 0.16
    assert 0.02 < np.mean([fit.differences_p < 0.1 for fit in fits]) < 0.16
    assert all(f.curves.any() == (min(f.overall_p, f.differences_p) < 0.1) for f in fits)


def test_categories_share_one_curve_unless_they_differ():
    rng = np.random.default_rng(1)
    alike = smooth(evidence_for(np.outer([-1, -1, -1], GRID), rng), 0.01).curves
    assert np.ptp(alike, 0).max() < 1e-9
    assert alike[0, -1] - alike[0, 0] == pytest.approx(-1, abs=0.15)
    apart = smooth(evidence_for(np.outer([-2, -1, 1], GRID), rng), 0.01).curves
    assert apart[:, -1] - apart[:, 0] == pytest.approx([-2, -1, 1], abs=0.25)


@pytest.mark.parametrize(
    ("slates", "highest"),
    [
        ([0, 9000, 6000, 2000, 400, 80, 21, 0, 0, 0, 0], 6),
        ([0, 9000, 6000, 4900, 0, 0, 0, 0, 0, 0, 100], 3),
        ([0, 9000, 6000, 4900, 0, 0, 0, 0, 100, 0, 0], 3),
        ([0, 9000, 6000, 4900, 0, 0, 0, 0, 0, 0, 1000], 10),
    ],
)
def test_a_thinning_tail_is_supported_and_a_rare_island_is_not(slates, highest):
    table = np.array([slates], float)
    assert [x[0] for x in supported_range(Tally(table, table, table, 20_000))] == [1, highest]


def test_equal_combinations_merge():
    merged = Membership.merged(membership([[0, 1], [1, 0], [2], [0, 1, 1]], 3))
    assert len(merged.sets) == 3
    assert merged.set_of[0] == merged.set_of[1]
