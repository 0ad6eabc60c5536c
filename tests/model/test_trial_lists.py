"""Who gets which arm, and what each arm's lists are."""

from collections import Counter

import numpy as np
import polars as pl
import pytest
from scipy import stats
from small_models import METHODS, candidates, fitted, world

import upliftrec as ur
from upliftrec.data.arms import ARMS, MODEL, OUTSIDE, RANKER
from upliftrec.model.arms import arm_of

TIGHTEST, FIFTH = "model-max-10%-per-category", "model-max-20%-per-category"


def offered(**counts):
    """New items of the named categories, best first."""
    names = [name for name, count in counts.items() for _ in range(count)]
    ids = [f"{name}-{k}" for k, name in enumerate(names)]
    return {"item_ids": ids, "scores": np.linspace(1, 0.1, len(ids)), "categories": names}


def slots(method, counts, **options):
    return Counter(fitted(method).rerank_one(0, **offered(**counts), **options).categories)


def test_arms_are_even_and_a_larger_share_moves_nobody():
    small, large = ([arm_of(user, share) for user in range(14_000)] for share in (0.1, 0.5))
    assert all(x in (OUTSIDE, y) for x, y in zip(small, large, strict=True))
    assert small.count(OUTSIDE) / 14_000 == pytest.approx(0.9, abs=0.01)
    for arms in (small, large):
        assert stats.chisquare([arms.count(arm) for arm in ARMS]).pvalue > 0.01


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("options", [{}, {"n": 4, "seed": 5, "jitter": 0.5}, {"pinned": [3]}])
def test_each_user_gets_the_list_of_their_arm(method, options):
    model, table = fitted(method), world().candidates(30).filter(pl.col("user_id") < 40)
    for call, given in ((model.rerank, table), (model.recommend, range(40))):
        lists = call(given, trial=0.8, **options)
        assert set(lists["trial"]) == {*ARMS, OUTSIDE}
        for (arm,), own in lists.group_by("trial"):
            users = own["user_id"].unique().to_list()
            assert {arm_of(user, 0.8) for user in users} == {arm}
            alone = call(given, arm=None if arm == OUTSIDE else arm, **options)
            assert own.drop("trial").equals(alone.filter(pl.col("user_id").is_in(users)))


def test_one_request_agrees_with_the_batch():
    recent = world().serve(fitted().rerank(candidates()))
    lists = fitted().rerank(candidates(), trial=0.9, recent=recent)
    for (user,), own in candidates().group_by("user_id"):
        one = fitted().rerank_one(str(user), own["item_id"], own["score"], recent=recent, trial=0.9)
        listed = lists.filter(user_id=user)
        assert (one.item_ids.tolist(), one.trial) == (
            listed["item_id"].to_list(),
            listed["trial"][0],
        )
    assert fitted().rerank_one(0, [1], [0.5]).trial == OUTSIDE


def test_the_ranker_and_the_model_are_what_they_say():
    lists = {arm: fitted().rerank(candidates(), arm=arm) for arm in (RANKER, MODEL)}
    assert lists[RANKER]["rank"].equals(lists[RANKER]["original_rank"])
    assert lists[MODEL].equals(fitted().rerank(candidates()))
    assert not lists[MODEL].equals(lists[RANKER])


def test_strength_0_spares_only_the_users_outside():
    quiet, full = (fitted().rerank(candidates(), trial=0.5, strength=x) for x in (0, 1))
    is_out = pl.col("trial") == OUTSIDE
    assert quiet.filter(~is_out).equals(full.filter(~is_out))
    assert quiet.filter(is_out)["rank"].equals(quiet.filter(is_out)["original_rank"])
    assert slots("dose", {"c0": 10, "c1": 9}, arm=TIGHTEST, strength=0) == {"c0": 10}


def test_visitors_stay_outside():
    table = candidates().with_columns(slate_id="user_id", user_id=pl.lit(None, pl.Int64))
    lists = fitted().rerank(table, trial=1)
    assert set(lists["trial"]) == {OUTSIDE} and lists.drop("trial").equals(fitted().rerank(table))


@pytest.mark.parametrize("method", METHODS)
def test_a_cap_spreads_a_list_as_far_as_it_can(method):
    plenty = dict.fromkeys(["c0", "c1", "c2", "c3", "c4"], 10)
    assert set(slots(method, plenty, arm=FIFTH).values()) == {2}
    assert max(slots(method, plenty, arm=FIFTH, n=6).values()) == 2  # 1.2 is rounded up.
    assert slots(method, {"c0": 20, "c1": 2, "c2": 1}, arm=TIGHTEST) == {"c0": 7, "c1": 2, "c2": 1}
    even = slots(method, {"c0": 20, "c1": 20, "c2": 20}, arm=TIGHTEST)
    assert sorted(even.values()) == [3, 3, 4]


@pytest.mark.parametrize("method", METHODS)
def test_a_callers_limits_come_before_a_cap(method):
    plenty = dict.fromkeys(["c0", "c1", "c2", "c3", "c4"], 10)
    assert slots(method, plenty, arm=TIGHTEST, max_shift=2)["c0"] == 8
    assert slots(method, plenty, arm=TIGHTEST, min_slots={"c3": 6})["c3"] == 6
    assert slots(method, plenty, arm=TIGHTEST, pinned=[f"c0-{k}" for k in range(6)])["c0"] == 6
    limited = slots(method, plenty, arm=TIGHTEST, max_slots={"c1": 0, "c2": 1})
    assert limited == {"c0": 3, "c2": 1, "c3": 3, "c4": 3}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trial": 10}, "trial"),
        ({"arm": "best"}, "model-max-10%-per-category"),
        ({"trial": 1, "policy": "mmr"}, "assign users yourself"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ur.InputError, match=message):
        fitted().rerank(candidates(), **options)
