from dataclasses import replace

import numpy as np
import pytest

import upliftrec as ur
from upliftrec._native.blocks import LocalBlocks
from upliftrec.data.catalog import Membership
from upliftrec.data.impressions import Impressions
from upliftrec.dose.rewards import Amounts

USERS, ROWS, ITEMS = 400, 100, 50
SIZE = USERS * ROWS
GROUPS = Membership.single(np.arange(ITEMS) % 5, 5)
ITEM = np.random.default_rng(0).integers(ITEMS, size=SIZE, dtype=np.int32)


def log_of(rewards):
    return Impressions(np.arange(USERS + 1) * ROWS, ITEM, np.float32(rewards), ITEMS, "reward")


def learn(log):
    return Amounts.of(LocalBlocks([log]), GROUPS)


def shrunk(rewards):
    log = log_of(rewards)
    return learn(log).shrink(log).outcome


def item_means(rewards):
    return np.bincount(ITEM, rewards) / np.bincount(ITEM)


@pytest.fixture
def rng():
    return np.random.default_rng(11)


@pytest.fixture
def varied(rng):
    """Heavy-tailed amounts that differ by user and item, on a third of the rows."""
    level = rng.normal(size=ITEMS)[ITEM] + rng.normal(size=USERS).repeat(ROWS)
    return log_of(rng.lognormal(level, 2) * (rng.random(SIZE) < 1 / 3))


@pytest.mark.parametrize("tail", ["lognormal", "pareto"])
def test_unrelated_heavy_tails_become_mild_and_favour_no_item(rng, tail):
    for _ in range(10):
        rewards = rng.lognormal(0, 2, SIZE) if tail == "lognormal" else 1 + rng.pareto(1.3, SIZE)
        after = shrunk(rewards)
        assert after.mean() == pytest.approx(rewards.mean(), rel=1e-4)
        assert after.std() < 0.6 * after.mean()
        assert item_means(after) == pytest.approx(rewards.mean(), rel=0.1)


@pytest.mark.parametrize("shape", [1, 2, 8])
def test_mild_rewards_are_left_nearly_alone(rng, shape):
    rewards = rng.gamma(shape, rng.lognormal(0, 0.5, ITEMS)[ITEM])
    assert np.abs(shrunk(rewards) - rewards).mean() < 0.02 * rewards.mean()


def test_one_glitch_does_not_flatten_mild_rewards(rng):
    rewards = rng.gamma(4, 1, SIZE)
    rewards[0] = 1e5
    after = shrunk(rewards)
    assert after[0] < 10 * after.mean()
    assert np.polyfit(np.log(rewards[1:]), np.log(after[1:]), 1)[0] > 0.95


def test_real_differences_between_items_and_users_survive_a_heavy_tail(rng):
    item, user = rng.normal(size=ITEMS), rng.normal(size=USERS)
    after = np.log(shrunk(rng.lognormal(item[ITEM] + user.repeat(ROWS), 2)))
    assert np.polyfit(item, item_means(after), 1)[0] == pytest.approx(1, abs=0.1)
    assert np.polyfit(user, after.reshape(USERS, -1).mean(1), 1)[0] == pytest.approx(1, abs=0.1)


def test_items_keep_the_worth_of_rare_large_amounts(rng):
    rewards = np.where(rng.random(SIZE) < 0.05 * (ITEM < 10), 50.0, 1.0)
    means = item_means(shrunk(rewards))
    assert means[:10].mean() / means[10:].mean() == pytest.approx(1 + 0.05 * 49, rel=0.15)


@pytest.mark.parametrize("amount", [0, 1, 30])
def test_constant_amounts_are_unchanged(rng, amount):
    rewards = amount * (rng.random(SIZE) < 0.1)
    assert shrunk(rewards) == pytest.approx(rewards, rel=1e-6)


def test_a_single_reward_is_unchanged():
    rewards = 7.0 * (np.arange(SIZE) == 5)
    assert shrunk(rewards) == pytest.approx(rewards)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_unit_does_not_matter(varied, unit):
    after = shrunk(varied.outcome)
    assert ((after > 0) == (varied.outcome > 0)).all()
    np.testing.assert_allclose(shrunk(unit * varied.outcome) / unit, after, rtol=1e-4)


def test_the_cut_into_blocks_does_not_matter(varied):
    parts = [varied.users_between(*ends) for ends in [(0, 1), (1, 150), (150, USERS)]]
    amounts = Amounts.of(LocalBlocks(parts), GROUPS)
    amounts.check()
    after = np.concatenate([amounts.shrink(part).outcome for part in parts])
    np.testing.assert_allclose(after, shrunk(varied.outcome), rtol=1e-5)


def test_new_items_are_shrunk_toward_the_usual_amount(rng):
    log = log_of(rng.lognormal(0, 2, SIZE))
    amounts, recent = learn(log), log.users_between(0, 3)
    new = replace(recent, item=recent.item + ITEMS, n_items=2 * ITEMS)
    assert amounts.shrink(new).outcome == pytest.approx(amounts.shrink(recent).outcome, rel=0.1)
    assert not len(amounts.shrink(log.users_between(0, 0)))


def test_lists_from_heavy_tails_earn_nearly_what_constant_amounts_give():
    def earned(**settings):
        world = ur.simulate("heavy_tails", seed=11, **settings)
        log = ur.Log(world.log, items=world.items, reward="reward")
        return world.score(ur.UpliftRec().fit(log).recommend(items=world.catalog))["reward"].mean()

    assert min(earned(), earned(reward="pareto")) > 0.95 * earned(reward_sigma=0)
