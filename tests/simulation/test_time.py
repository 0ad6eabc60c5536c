"""Repeats, boredom and freshness, against the same world without them."""

import numpy as np
import polars as pl
import pytest
from scipy.special import logit

import upliftrec as ur
from upliftrec.simulation import deploy, feedback_loop

SMALL = {"users": 60, "items": 120, "slates": 6, "churn": 0, "overlap": 0, "position_bias": 0}
SMALL |= {"dose": "flat"}
TIRING = {"repeats": 0.6, "repeats_clicked": -0.4, "boredom": 2.0, "boredom_clicks": 0.3}
HOUR = 3600


def log_odds(world, items):
    """Of each user's click on their one item."""
    return logit(world.clicks({"user_id": range(len(items)), "item_id": items}))


def by_hand(world, rows, items):
    """What `TIRING` takes off, from the rows that users saw."""
    category, lost = world.truth.first, np.zeros(len(items))
    for user, item, click, time in rows.select("user_id", "item_id", "click", "timestamp").rows():
        if category[item] == category[items[user]]:
            days = world.time // (24 * HOUR) - time // (24 * HOUR)
            lost[user] += (2.0 / 10 + 0.3 * click) * 0.5 ** (days / 4)
    for user, item in enumerate(items):
        clicks = rows.filter(user_id=user, item_id=item)["click"]
        lost[user] += 0.6 * np.log1p((clicks == 0).sum()) - 0.4 * np.log1p(clicks.sum())
    return lost


def test_users_tire_as_the_settings_say_during_the_log_and_after():
    world, plain = ur.simulate(**SMALL, **TIRING), ur.simulate(**SMALL)
    last = world.log.group_by("user_id").last().sort("user_id")
    assert 0 < last["click"].sum() < 60
    items = last["item_id"].to_numpy()
    lost = log_odds(plain, items) - log_odds(world, items)
    assert lost == pytest.approx(by_hand(world, world.log, items), abs=1e-4)

    rows, then = world.visit(world.log.group_by("user_id").tail(10).select("user_id", "item_id"))
    wanted = by_hand(then, pl.concat([world.log, rows]), items)
    assert log_odds(plain, items) - log_odds(then, items) == pytest.approx(wanted, abs=1e-4)
    assert log_odds(plain, items) - log_odds(world, items) == pytest.approx(lost)


def test_the_log_shows_what_users_tire_of():
    def again_over_first(**settings):
        log = ur.simulate(**SMALL | {"users": 500}, **settings).log.sort("timestamp")
        is_first = pl.struct("user_id", "item_id").is_first_distinct()
        return log.filter(~is_first)["click"].mean() / log.filter(is_first)["click"].mean()

    assert again_over_first(repeats=2, repeats_clicked=2) < 0.5 * again_over_first()


def test_users_remember_visits_that_were_not_logged():
    whole, part = (ur.simulate(**SMALL, **TIRING, clicked_only=x) for x in (False, True))
    assert len(part.log) < len(whole.log)
    assert np.array_equal(*(x.clicks(whole.candidates(10)) for x in (whole, part)))


def test_the_best_lists_know_the_past():
    world, plain = ur.simulate(**SMALL, **TIRING), ur.simulate(**SMALL)
    best, naive = (world.clicks(x.best_lists(log=world.log)) for x in (world, plain))
    assert (best >= naive - 1e-6).all()
    assert best.sum() > 1.02 * naive.sum()


def test_novelty_halves_on_time_and_items_live_as_long_as_set():
    news = {"users": 5, "item_drift": 0, "position_bias": 0}
    world, plain = ur.simulate("news", **news), ur.simulate("news", **news, novelty=0)
    newest = world.catalog["item_id"].to_numpy()[-5:]
    extra = [log_odds(world.later(k), newest) - log_odds(plain.later(k), newest) for k in (0, 4, 8)]
    assert np.array(extra) == pytest.approx(np.outer([3, 1.5, 0.75], np.ones(5)), abs=1e-4)
    assert world.later(8).time - world.time == 24 * HOUR
    alive = [newest[-1] in world.later(k).catalog["item_id"] for k in (-1, 0, 23, 24)]
    assert alive == [False, True, True, False]
    assert world.time - 8.2 * 24 * HOUR < world.log["timestamp"].min()
    assert world.log["timestamp"].max() < world.time
    with pytest.raises(ur.InputError, match="retired"):
        world.later(99).candidates()
    with pytest.raises(ur.InputError, match="alive at once"):
        ur.simulate("news", items=100)


def test_appeal_drifts_at_the_set_spread_and_pace():
    truth = ur.simulate(users=5, items=4000, item_drift=0.7).truth
    now, soon, late = (truth.fresh(day) for day in (30, 31, 50))
    assert [now.std(), late.std()] == pytest.approx([0.7, 0.7], abs=0.03)
    assert np.corrcoef(now, soon)[0, 1] > 0.95
    assert abs(np.corrcoef(now, late)[0, 1]) < 0.05


@pytest.mark.parametrize("policy", ["mix", "ranker"])
def test_only_a_stale_ranker_misses_the_drift(policy):
    plain = ur.simulate(**SMALL, policy=policy)
    fresh, stale = (
        ur.simulate(**SMALL, policy=policy, item_drift=1, stale_ranker=x).candidates(
            10, log=plain.log
        )
        for x in (False, True)
    )
    assert stale["item_id"].equals(plain.candidates(10)["item_id"])
    assert not fresh["item_id"].equals(stale["item_id"])


def test_a_deployment_passes_each_visit_back_and_users_remember_it():
    world, given = ur.simulate("repeats", users=100, slates=4, pool=400, churn=0), []

    def top(candidates, recent, today):
        given.append((0 if recent is None else len(recent), today.time - world.time))
        return candidates.group_by("user_id", maintain_order=True).head(10)

    served = deploy(world, top, visits=3)
    assert given == [(0, 0), (1000, 96 * HOUR), (2000, 192 * HOUR)]
    assert served.equals(deploy(world, visits=3))
    assert (served["clicks"].diff().drop_nulls() < 0).all()
    loop = feedback_loop(world, {"top": lambda log, today: today.candidates(10, log=log)}, 3)
    assert loop["clicks"].equals(served["clicks"])
