"""Each way of clicking, and each effect on clicks, against its definition."""

from itertools import combinations, permutations

import numpy as np
import polars as pl
import pytest

import upliftrec as ur
from upliftrec.simulation import WorldSettings, clicking

WAYS = ["independent", "choice", "nested", "cascade"]
PLAIN = {"churn": 0, "overlap": 0, "position_bias": 0}


def of_categories(world, *counts):
    """Items of the first categories, so many of each."""
    own = [np.flatnonzero(world.truth.first == c)[:k] for c, k in enumerate(counts)]
    return np.concatenate(own)


def rates(world, items):
    users = np.arange(world.settings.users)
    return world.truth.rates(users, np.tile(items, (len(users), 1)), world.day)


def log_odds(chance):
    return np.log(chance / (1 - chance))


@pytest.mark.parametrize(
    ("way", "expected"),
    [
        ("independent", [1 / 2, 2 / 3 / 2, 3 / 4 / 3, 0]),
        ("choice", [1 / 4, 1 / 4, 1 / 4, 0]),
        ("nested", np.array([2**0.65 / 2, 1, 2**0.65 / 2, 0]) / (2 + 2**0.65)),
        ("cascade", [1 / 2, 1 / 2 * 1 / 3, 1 / 2 * 2 / 3 * 1 / 4, 0]),
    ],
)
def test_chances_by_hand(way, expected):
    settings = WorldSettings(clicking=way, position_bias=1)
    live, category = np.array([[True, True, True, False]]), np.array([[0, 1, 0, 2]])
    chances = clicking.chances(settings, np.log([[1, 2, 3, 9]]), live, category)
    assert chances[0] == pytest.approx(expected)


@pytest.mark.parametrize("policy", ["mix", "ranker"])
@pytest.mark.parametrize("way", WAYS)
def test_sampled_clicks_match_the_truth_slot_by_slot(way, policy):
    effects = {"mood": 0.6, "trends": 0.6, "eagerness": 0.8, "monotony": 0.5, "context": True}
    world = ur.simulate(users=2000, slates=1, items=200, clicking=way, policy=policy, **effects)
    lists = world.candidates(6)
    rows = pl.concat(world.serve(lists, seed).with_columns(seed=seed) for seed in range(25))
    slots = lists["item_id"].to_numpy().reshape(-1, 6)
    true = world.truth.clicks(np.arange(2000), slots, world.day)
    assert true.sum(1) == pytest.approx(world.clicks(lists))
    seen = np.bincount(rows["position"] - 1, rows["click"])
    assert (abs(seen - 25 * true.sum(0)) < 4 * np.sqrt(seen)).all()
    most = rows.group_by("seed", "slate_id").agg(pl.sum("click"))["click"].max()
    assert (most == 1) == (way != "independent")


def test_a_cascade_views_down_to_its_click_and_logs_every_item():
    log = ur.simulate("cascade", users=100, log_viewed=True).log
    above = (pl.col("click").cum_sum() - pl.col("click")).over("slate_id")
    assert log.select((pl.col("viewed") == 1 - above).all()).item()
    assert 0 < log["viewed"].mean() < 1
    assert ur.simulate("cascade", users=100).log.equals(log.drop("viewed"))


@pytest.mark.parametrize("effects", [{}, {"dose_by": "slots"}, {"monotony": 0.6, "dose": "flat"}])
@pytest.mark.parametrize("way", WAYS)
def test_best_lists_are_exact_without_position_bias(way, effects):
    sizes = {"users": 15, "items": 14, "categories": 3, "slates": 1, "slate_length": 1}
    world = ur.simulate(clicking=way, trends=0.4, monotony_share=0.5, **sizes, **PLAIN, **effects)
    every = np.array(list(combinations(range(14), 4)))
    best = [
        world.truth.clicks(np.full(len(every), user), every, world.day).sum(1).max()
        for user in range(15)
    ]
    assert world.clicks(world.best_lists(4, log=world.log.clear())) == pytest.approx(best, rel=1e-5)


@pytest.mark.parametrize("way", WAYS)
def test_best_lists_are_close_with_position_bias_and_overlap(way):
    sizes = {"users": 15, "items": 10, "categories": 3, "slates": 1, "slate_length": 1}
    world = ur.simulate(clicking=way, churn=0, overlap=0.4, position_bias=0.5, **sizes)
    every = np.array(list(permutations(range(10), 4)))
    best = sum(
        world.truth.clicks(np.full(len(every), user), every, world.day).sum(1).max()
        for user in range(15)
    )
    found = world.clicks(world.best_lists(4, log=world.log.clear())).sum()
    assert 0.975 * best <= found <= best * (1 + 1e-6)


@pytest.mark.parametrize("effects", [{}, {"dose_by": "slots"}, {"monotony": 0.6}])
@pytest.mark.parametrize("way", WAYS)
def test_curves_are_the_top_chance_among_equal_items(way, effects):
    world = ur.simulate(
        users=1, categories=10, uneven=0, dose="flat", clicking=way, churn=0, overlap=0, **effects
    )
    truth = world.truth
    truth.quality[:], truth.traits[:], truth._interest[:] = 0, 0, 0
    truth._log_dose[:] = np.linspace(0, -1, truth._log_dose.shape[2])
    top = [rates(world, of_categories(world, k, *[1] * (10 - k)))[0, 0] for k in range(1, 11)]
    assert world.curves().filter(category="c0")["ctr"].to_list() == pytest.approx(top, rel=1e-5)


@pytest.mark.parametrize("way", WAYS)
def test_without_a_dose_only_substitutes_bend_the_curve(way):
    dose = ur.simulate(users=20, dose="flat", clicking=way).curves().filter(category="c0")["dose"]
    assert (dose[1:] < 0.9).all() if way == "nested" else np.allclose(dose, 1)


@pytest.mark.parametrize("by", ["share", "slots"])
def test_fatigue_follows_either_share_or_slots(by):
    world = ur.simulate(users=5, dose_by=by, **PLAIN)
    short, same_share, same_slots, crowded = (
        rates(world, of_categories(world, *counts))[:, 0]
        for counts in [(2, 2), (15, 15), (2, 28), (25, 5)]
    )
    assert np.allclose(short, same_share) == (by == "share")
    assert np.allclose(short, same_slots) == (by == "slots")
    assert (crowded < same_share).all()


def test_monotony_costs_every_item_once_a_category_passes_the_limit():
    calm, bored = (ur.simulate(users=5, monotony=x, **PLAIN) for x in (0, 0.7))
    for counts, lost in [((4, 4, 2), 0), ((5, 3, 2), 0.7)]:
        items = of_categories(calm, *counts)
        change = log_odds(rates(calm, items)) - log_odds(rates(bored, items))
        assert change == pytest.approx(lost, abs=1e-4)


def shift(day=0, **settings):
    """Users by categories: the log-odds that the settings add to a click."""
    base = {"users": 2000, "dose": "flat", "policy": "ranker"} | PLAIN
    plain, other = ur.simulate(**base), ur.simulate(**base | settings).later(day)
    items = np.arange(8)  # Item c is in category c.
    return log_odds(rates(other, items)) - log_odds(rates(plain, items))


def test_rarity_lowers_all_odds_alike():
    assert shift(rarity=4) == pytest.approx(-4, abs=1e-4)
    assert ur.simulate("purchases").log["click"].mean() < 0.01


def test_eagerness_is_a_lasting_level_for_each_user():
    today = shift(eagerness=0.8)
    assert today == pytest.approx(np.tile(shift(9, eagerness=0.8)[:, :1], 8), abs=1e-3)
    assert today.std() == pytest.approx(0.8, rel=0.05)


def test_trends_are_shared_by_all_users_and_last_a_few_days():
    assert np.ptp(shift(trends=0.5), axis=0).max() < 1e-3
    truth = ur.simulate(users=1, trends=0.5).truth
    days = np.array([truth.passing(np.arange(1), day)[0] for day in range(500)])
    assert shift(trends=0.5)[0] == pytest.approx(days[truth.settings.days], abs=1e-3)
    assert days.std() == pytest.approx(0.5, rel=0.05)
    lagged = [np.corrcoef(days[lag:].ravel(), days[:-lag].ravel())[0, 1] for lag in (1, 3)]
    assert lagged == pytest.approx([2 / 3, 0], abs=0.07)


def test_a_mood_is_new_for_each_user_category_and_day():
    today, tomorrow = shift(mood=0.5), shift(1, mood=0.5)
    assert np.cov(np.hstack([today, tomorrow]).T) == pytest.approx(0.25 * np.eye(16), abs=0.03)
