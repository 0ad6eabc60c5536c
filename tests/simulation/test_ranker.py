"""The ordinary ranker, as the logging policy and as the source of candidates."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.special import expit

import upliftrec as ur
from upliftrec.simulation import feedback_loop, history
from upliftrec.simulation import world as world_module

ROW = ["user_id", "item_id", "score"]
EXACT = {"users": 200, "ranker_noise": 0, "overlap": 0, "position_bias": 0}


def true_log_odds(world, table):
    users, items = table["user_id"].to_numpy(), table["item_id"].to_numpy()
    chance = world.truth.rates(users, items[:, None], world.day)[:, 0]
    return np.log(chance / (1 - chance))


@pytest.mark.parametrize(
    "settings",
    [{}, {"probabilities": True, "mood": 0.5, "trends": 0.5, "hidden": 0.5, "clicked_only": True}],
)
def test_a_logged_slate_is_the_top_of_that_days_candidates(settings):
    world = ur.simulate("choice", users=200, anonymous=0.2, **settings)
    for day in (0, 30, 63):
        logged = world.log.filter(pl.col("slate_id") // 200 == day).drop_nulls()
        ranked = world.later(day - world.day).candidates(10, logged["user_id"].unique())
        assert_frame_equal(logged.select(ROW), ranked, check_dtypes=False, abs_tol=1e-5)


def test_pools_are_fresh_fair_and_the_same_whoever_is_asked_about():
    world = ur.simulate("ranker", users=3000, items=130, pool=50, churn=0)
    today, tomorrow = world.candidates(), world.later(1).candidates()
    assert len(today.unique(["user_id", "item_id"])) == len(today) == 3000 * 50
    again = today.join(tomorrow, on=["user_id", "item_id"])
    assert len(again) / len(today) == pytest.approx(50 / 130, rel=0.05)
    month = pl.concat(world.later(day).candidates(users=range(50)) for day in range(100))
    assert np.bincount(month["item_id"]) / 5000 == pytest.approx(50 / 130, rel=0.12)
    assert_frame_equal(world.candidates(users=[7]), today.filter(user_id=7))


def test_scores_are_the_true_log_odds_with_mood_and_trends_plus_an_error():
    world = ur.simulate("ranker", mood=0.5, trends=0.5, eagerness=0.5, **EXACT)
    ranked = world.candidates()
    true = true_log_odds(world, ranked)
    assert ranked["score"].to_numpy() == pytest.approx(true, abs=1e-4)
    settings = world.settings.model_dump()
    chances = ur.simulate(**settings | {"probabilities": True}).candidates()
    assert chances["score"].to_numpy() == pytest.approx(expit(true), abs=1e-5)
    noisy = ur.simulate(**settings | {"ranker_noise": 0.3}).candidates()
    error = noisy["score"].to_numpy() - true_log_odds(world, noisy)
    assert error.std() == pytest.approx(0.3, rel=0.05)


def test_a_blind_ranker_misses_interests_and_nothing_else():
    world = ur.simulate("blind", trends=0.5, **EXACT)
    ranked = world.candidates()
    interest = world.truth.interest(np.arange(200), world.day)
    missed = interest[ranked["user_id"], world.truth.first[ranked["item_id"]]]
    assert ranked["score"].to_numpy() + missed == pytest.approx(
        true_log_odds(world, ranked), abs=1e-4
    )


def test_a_click_raises_its_category_and_counts_half_after_six_days():
    world = ur.simulate("ranker", reaction=0.4, **EXACT)
    [served] = world.later(-6).serve(pl.DataFrame({"user_id": 3, "item_id": 2})).iter_slices()
    ranked = world.candidates(users=[3, 4], log=served.with_columns(click=1))
    raised = (ranked["user_id"].to_numpy() == 3) & (world.truth.first[ranked["item_id"]] == 2)
    assert raised.any()
    assert ranked["score"].to_numpy() - true_log_odds(world, ranked) == pytest.approx(
        0.4 * np.log(1.5) * raised, abs=1e-4
    )


def test_each_round_logs_the_scores_of_its_candidates():
    world, logs, lists = ur.simulate("choice", users=100), [], []

    def ranker(log, today):
        logs.append(log)
        lists.append(today.candidates(10, log=log))
        return lists[-1]

    feedback_loop(world, {"ranker": ranker}, rounds=3)
    logged = logs[2].tail(2000).select(ROW)
    assert_frame_equal(logged, pl.concat(lists[:2]), check_dtypes=False, abs_tol=1e-5)


def test_a_log_through_the_rankers_own_order_is_its_log():
    world = ur.simulate("lengths", users=100, reaction=0.4, anonymous=0.2)
    log = world.log_through(lambda ranked: ranked.with_columns(given="score"))
    assert_frame_equal(log.drop("given"), world.log)
    assert log["given"].to_numpy() == pytest.approx(log["score"].to_numpy())


def test_a_world_too_large_to_hold_still_reacts_to_its_log(monkeypatch):
    monkeypatch.setattr(history, "_PART_ROWS", 160)  # A part for each user, and some are empty.
    settings = {"users": 30, "clicked_only": True, "anonymous": 0.8}
    expected = ur.simulate("choice", **settings).candidates(5, range(25))
    monkeypatch.setattr(world_module, "_HELD_ROWS", 0)
    world = ur.simulate("choice", **settings)
    assert_frame_equal(world.candidates(5, range(25)), expected)
    assert "log" not in vars(world)
