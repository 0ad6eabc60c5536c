"""Users with thousands of rows each: a few of them, or more than fit in the sample."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

import upliftrec as ur
from upliftrec._native.blocks import LocalBlocks
from upliftrec.data.catalog import Catalog, Membership
from upliftrec.data.impressions import Impressions
from upliftrec.data.lists import Candidates
from upliftrec.data.sampling import choose_users, latest_slates, sample_users
from upliftrec.dose.preferences.interest import exposure_bands
from upliftrec.dose.preferences.scoring import predict
from upliftrec.dose.preferences.sweep import curvature_along
from upliftrec.dose.preferences.training import Block, Trainer
from upliftrec.dose.preferences.users import Rows, Users


def train(seed, users, rows, items, *, eagerness=0.0, taste=0.0, bounded=True):
    """Predicted and true rates, users by items, after `rows` random impressions for each user."""
    rng, n = np.random.default_rng(seed), 3
    groups = Membership.single(np.arange(items) % n, n)
    level = rng.normal(-1.5, eagerness, (users, 1)) + rng.normal(0, 0.1, (users, n))
    liking = taste * rng.normal(size=(users, 4)) @ rng.normal(size=(4, items))
    truth = expit(level[:, groups.set_of] + rng.normal(0, 0.4, items) + liking)
    favour = np.exp(rng.normal(0, 0.5, (users, n)))[:, groups.set_of]
    item = np.concatenate([rng.choice(items, rows, p=x / x.sum()) for x in favour]).astype(np.int32)
    user, ones = np.arange(users).repeat(rows), np.ones(len(item), np.float32)
    clicks = (rng.random(len(item)) < truth[user, item]).astype(np.float32)
    held_out = (rng.random(truth.shape) < 0.1)[user, item]

    shown, rate = np.bincount(item, minlength=items).astype(float), np.full(n, clicks.mean())
    trainer = Trainer.start(Catalog.plain(groups), groups, shown, rate, bounded, bounded)
    counts = np.bincount(user * n + groups.set_of[item]).reshape(users, n)
    states = Users.unseen(trainer.prior, users, exposure_bands(counts, counts.mean(0) / rows))
    log = Rows(np.arange(users + 1) * rows, item, clicks, ones, ones, held_out)
    blocks = LocalBlocks([Block(log, states, None)])
    trainer.learn_interests(blocks, 12, seed)
    trainer.learn_taste(blocks, 16, seed)
    response = trainer.finish(blocks)

    every = np.tile(np.arange(items, dtype=np.int32), users)
    pairs = Candidates(np.arange(users + 1) * items, every, 0.0 * every, groups.take(every))
    rates = predict(response, states, np.arange(users), pairs, np.arange(n, dtype=np.int32))
    return rates.reshape(truth.shape), truth


@pytest.mark.parametrize("bounded", [True, False])
@pytest.mark.parametrize("users", [1, 2, 3, 10, 40])
def test_few_users_whose_levels_move_together_get_their_own_rates(users, bounded):
    for seed in range(11, 16):
        rates, truth = train(seed, users, 5000, 300, eagerness=1.0, bounded=bounded)
        assert rates.mean(1) == pytest.approx(truth.mean(1), abs=0.03)  # Over 4 errors.


@pytest.mark.parametrize("users", [3, 10, 40])
def test_items_seen_by_few_users_do_not_overshoot(users):
    for seed in range(11, 19):
        rates, truth = train(seed, users, 10_000, 60, taste=0.7)
        assert np.std(rates - truth) < np.std(truth - truth.mean(1, keepdims=True))


@pytest.mark.parametrize("hold_out", [False, True])
def test_the_curvature_along_a_step_equals_that_of_the_full_hessian(hold_out):
    rng = np.random.default_rng(11)
    item, held = rng.integers(4, size=30, dtype=np.int32), rng.random(30) < 0.3
    residuals, taste, change = (rng.random(x, np.float32) for x in [(30, 2), (3, 2, 16), (4, 16)])
    ones = np.ones(30, np.float32)
    rows = Rows(np.array([0, 10, 20, 30]), item, ones, ones, ones, held)
    weights = np.eye(4)[item].T * residuals[:, 1] * ~(held & hold_out)
    design = taste[:, 0].repeat(10, 0)
    expected = [x @ (design.T * w) @ design @ x for x, w in zip(change, weights, strict=True)]
    found = curvature_along(rows, hold_out, residuals, taste, change)
    assert found == pytest.approx(expected, rel=1e-4)


def test_a_sample_of_long_histories_holds_many_users():
    users, most = choose_users(np.full(2000, 5000), 500_000, seed=0)
    assert (len(users), most) == (2000, 250)
    users, most = choose_users(np.full(50_000, 5000), 500_000, seed=0)
    assert (len(users), most) == (3125, 160)


def test_a_sample_cuts_no_more_than_it_must():
    users, most = choose_users(np.full(10, 100_000), 500_000, seed=0)
    assert (len(users), most) == (10, 50_000)
    # Where most histories are short, only a user who would crowd the others out is cut.
    assert choose_users(np.r_[np.full(50_000, 20), 1_000_000], 500_000, seed=0)[1] == 2500


@pytest.mark.parametrize("column", ["slate", "time"])
def test_histories_are_cut_between_slates(column):
    slates = [[0, 0, 1, 1, 1, 2, 2], [2, 2], [], [3, 4, 4, 4], [5] * 7, []]
    indptr = np.cumsum([0, *map(len, slates)])
    log = Impressions(indptr, np.arange(20, dtype=np.int32), np.zeros(20, np.float32), 20)
    cut = latest_slates(replace(log, **{column: np.concatenate(slates)}), 3)
    assert cut.item.tolist() == [2, 3, 4, 5, 6, 7, 8, 10, 11, 12, 17, 18, 19]
    assert np.diff(cut.indptr).tolist() == [5, 2, 0, 3, 3, 0]
    assert np.diff(latest_slates(log, 3).indptr).tolist() == [3, 2, 0, 3, 3, 0]


def test_users_with_long_histories_get_their_segments():
    world = ur.simulate(users=600, slates=100, items=300, seed=11)
    log = ur.Log(world.log, items=world.items)
    sample = sample_users(log.impressions, 250_000, seed=0)
    assert sample.n_users == 600
    assert (np.diff(sample.indptr) % 10 == 0).all()
    model = ur.UpliftRec(sample_rows=250_000, taste_passes=0).fit(log)
    assert len(model.state.method.shared.response.prior.weights) >= 4
