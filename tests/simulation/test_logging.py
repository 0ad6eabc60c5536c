"""What a log holds: which slates, how long, whose, and with what rewards."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import upliftrec as ur

both_policies = pytest.mark.parametrize("policy", ["mix", "ranker"])


@both_policies
def test_a_log_of_clicked_slates_is_the_whole_log_less_the_others(policy):
    whole, clicked = (
        ur.simulate(users=100, policy=policy, rarity=1, clicked_only=only) for only in (False, True)
    )
    has_click = pl.col("click").max().over("slate_id") == 1
    assert 0 < len(clicked.log) < len(whole.log)
    assert_frame_equal(clicked.log, whole.log.filter(has_click))
    lists = whole.candidates(3)
    assert_frame_equal(clicked.serve(lists), whole.serve(lists).filter(has_click))


@both_policies
def test_lengths_are_mixed_evenly_and_clicks_follow_the_list_as_cut(policy):
    world = ur.simulate(users=3000, slates=1, uneven=0, policy=policy, slate_lengths=[4, 10, 30])
    slates = world.log.group_by("slate_id").agg(
        pl.len(), pl.n_unique("item_id"), pl.max("position")
    )
    counts = dict(slates["len"].value_counts().rows())
    assert counts == pytest.approx({4: 1000, 10: 1000, 30: 1000}, rel=0.08)
    assert slates["len"].to_list() == slates["item_id"].to_list() == slates["position"].to_list()
    for rows in world.log.with_columns(n=pl.len().over("slate_id")).partition_by("n"):
        true = world.later(-1).clicks(rows.select("user_id", "item_id")).sum()
        assert rows["click"].sum() == pytest.approx(true, abs=3.5 * true**0.5)


@both_policies
def test_anonymous_visits_lose_their_user_and_nothing_else(policy):
    known, world = (ur.simulate(users=300, policy=policy, anonymous=x) for x in (0, 0.3))
    assert_frame_equal(world.log.drop("user_id"), known.log.drop("user_id"))
    assert (world.log["user_id"] == known.log["user_id"]).all()
    lost = world.log.group_by("slate_id").agg(pl.col("user_id").is_null().mean())["user_id"]
    assert set(lost) == {0, 1}
    assert lost.mean() == pytest.approx(0.3, abs=0.025)
    served = world.serve(world.candidates(2).with_columns(arm=1))
    assert served["arm"].sum() == 600
    assert 100 < served["user_id"].null_count() < 260


@pytest.mark.parametrize(
    ("settings", "law"),
    [
        ({"reward": "lognormal"}, stats.lognorm(2, scale=30 / np.exp(2))),
        ({"reward": "lognormal", "reward_sigma": 1}, stats.lognorm(1, scale=30 / np.exp(0.5))),
        ({"reward": "pareto", "reward_tail": 1.5}, stats.pareto(1.5, scale=10)),
    ],
)
def test_heavy_tailed_amounts_follow_their_law_whatever_the_user_and_item(settings, law):
    world = ur.simulate(users=300, **settings)
    assert_frame_equal(world.log.drop("reward"), ur.simulate(users=300).log)
    assert world.log.filter(click=0)["reward"].sum() == 0
    paid = world.log.filter(click=1)
    assert stats.kstest(paid["reward"], law.cdf).pvalue > 0.001
    for name in ("user_id", "item_id"):
        assert stats.kruskal(*paid.group_by(name).agg("reward")["reward"]).pvalue > 0.001
    true = world.score(world.candidates(10))
    assert true["reward"].to_numpy() == pytest.approx(law.mean() * true["clicks"].to_numpy())


def test_amounts_with_no_spread_are_constant():
    log = ur.simulate("heavy_tails", users=20, reward_sigma=0).log
    assert (log["reward"] == 30 * log["click"]).all()


@pytest.mark.parametrize(
    ("preset", "users", "each"), [("one_visit", 20_000, 1), ("few_users", 10, 500)]
)
def test_the_shortest_and_longest_histories(preset, users, each):
    world = ur.simulate(preset)
    visits = world.log.group_by("user_id").agg(pl.n_unique("slate_id"))["slate_id"]
    assert visits.to_list() == [each] * users
    assert (world.clicks(world.candidates(10)) > 0).all()
