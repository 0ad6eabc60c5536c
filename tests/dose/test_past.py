"""Repeats and boredom: counts and traces by hand, then the model against the simulated truth."""

from collections import Counter

import numpy as np
import polars as pl
import pytest
from dose_worlds import clicks, fit, fitted, unchanged, world
from drawn_logs import SLATES, USERS, draw_categories, model_of, table

import upliftrec as ur
from upliftrec.data.catalog import Membership
from upliftrec.data.impressions import Impressions
from upliftrec.data.lists import Candidates
from upliftrec.dose import recency, showings
from upliftrec.dose.recency import Clock
from upliftrec.dose.slates import SlateDefinition, find_slates
from upliftrec.simulation import deploy

BY_ID = SlateDefinition("slate_id", 10, 0.0)
BORED = {"users": 1500, "uneven": 0, "boredom_hours": 32}
DAY = 86_400


def log_of(item, outcome, slate, indptr=None, **more):
    return Impressions(
        np.array([0, len(item)] if indptr is None else indptr),
        np.array(item, np.int32),
        np.array(outcome, np.float32),
        max(item) + 1,
        slate=np.array(slate, np.int32),
        **more,
    )


def test_showings_count_earlier_slates_and_only_what_was_viewed():
    viewed = np.array([1, 1, 1, 0, 1, 1, 1], bool)
    log = log_of([5, 2, 5, 2, 5, 5, 2], [0, 0, 1, 0, 0, 0, 0], [0, 0, 1, 1, 2, 2, 2], viewed=viewed)
    counts, kept = showings.advance(log, log.slate)
    assert counts.tolist() == [[0, 0], [0, 0], [1, 0], [1, 0], [1, 1], [1, 1], [1, 0]]
    assert kept[0].tolist() == [4, 4, 10, 10, 10, 11]


@pytest.mark.parametrize("seed", range(5))
def test_showings_in_two_parts_equal_a_plain_count_up_to_the_cap(seed):
    rng = np.random.default_rng(seed)
    item, outcome = rng.integers(7, size=600), rng.random(600) < 0.2
    log = log_of(item, outcome, np.arange(600), [0, 400, 400, 600])
    early = np.arange(600) % 400 < 150
    first = showings.advance(part := log.filter(early), part.slate)[1]
    both = showings.advance(part := log.filter(~early), part.slate, first, np.array([0, 1, 2, -1]))
    asked = np.tile(np.arange(-1, 8, dtype=np.int32), 4)
    found = showings.counts_of(
        both[1], np.arange(4), Candidates(np.arange(5) * 9, asked, None, None)
    )
    plain = Counter(zip(log.user.tolist(), item.tolist(), outcome.tolist(), strict=True))
    expected = [
        [min(plain[user, code, click], showings.MOST) for click in (False, True)]
        for user in range(4)
        for code in range(-1, 8)
    ]
    assert found.tolist() == expected and found.max() == showings.MOST


def test_traces_by_hand():
    # Two slates of two rows, one half-life apart. Items 0 and 1 are in categories 0 and 1.
    log = log_of([0, 0, 0, 1], [1, 0, 0, 0], [0, 0, 1, 1], time=np.array([50.0, 50, 150, 150]))
    slates = find_slates(log, Membership.single(np.arange(2), 2), BY_ID)
    clock, traces = Clock(100.0, 100.0, 2, 150.0), recency.blank(1, 2)
    share, clicked = clock.advance(log, slates, traces)
    assert share == pytest.approx([0, 0, 0.5 / 1.5, 0])
    assert clicked == pytest.approx(np.log1p([0, 0, 0.5, 0]))
    # Slots now stand at 1 and 0.5, and the next visit is expected one half-life later.
    one = np.zeros(1, int)
    assert clock.features(traces, one, None)[0, 0] == pytest.approx([0.5 / 1.75, 0.25 / 1.75])
    assert clock.features(traces, one, 150.0)[0, 0] == pytest.approx([1 / 2.5, 0.5 / 2.5])
    assert clock.features(traces, one, 1e6).max() < 1e-9


def gain(simulated, model, remember=True):
    def serve(candidates, recent, today):
        return model.rerank(candidates, recent=recent if remember else None)

    return deploy(simulated, serve, 4)["clicks"].sum() / deploy(simulated, visits=4)["clicks"].sum()


def test_repeats_are_measured_apart_and_lists_gain_most_with_recent():
    simulated, model = fitted("repeats")
    curves = model.effects(of="repeats").filter(x=3)
    assert curves["acted_on"].all()
    passed, clicked = (curves.filter(series=x) for x in ("passed over", "clicked before"))
    assert passed["multiplier"].item() == pytest.approx(4**-0.6, abs=0.06)
    assert clicked["high"].item() < passed["multiplier"].item()
    assert gain(simulated, model) > gain(simulated, model, remember=False) > 1.05
    assert model.verdict(simulated.candidates(60)).kind == "gain"


def test_recommend_moves_on_and_is_the_best_by_predict():
    simulated, model = fitted("repeats")
    first = model.recommend(exclude="none")
    shown = simulated.serve(first).with_columns(click=0)
    again = model.recommend(recent=shown, exclude="none")
    assert len(again.join(first, ["user_id", "item_id"])) < 0.6 * len(first)
    stale = model.recommend(strength=0, exclude="none")
    assert simulated.clicks(first).sum() > 1.03 * simulated.clicks(stale).sum()
    # With room for any share, the list is the ten best by `predict`.
    every = model.predict({"user_id": [3] * 300, "item_id": range(300)})
    best = every.sort("prediction")["item_id"][-1]
    assert best in first.filter(user_id=3)["item_id"]


def test_users_who_come_back_to_what_they_clicked_are_predicted_but_lists_stand():
    simulated, model = fitted("ranker", repeats_clicked=-1.5)
    assert unchanged(simulated, model)
    recent = {"user_id": [-1], "item_id": [7], "click": [1]}
    pairs = {"user_id": [-1, -1], "item_id": [7, 8]}
    before, after = (model.predict(pairs, recent=x)["prediction"] for x in (None, recent))
    assert after[0] / before[0] > 1.5 * after[1] / before[1]


def test_a_click_may_cancel_a_discount_but_promotes_nothing():
    model = fitted("ranker", repeats=0.6, repeats_clicked=-1.5)[1]

    def first(clicked, values):
        recent = {"item_id": [7] * len(clicked), "click": clicked, "slate_id": range(len(clicked))}
        return model.rerank_one(-1, [7, 8], values, n=1, score_kind="value", recent=recent).item_ids

    assert first([0], [1, 0.9]) == 8 and first([0, 1], [1, 0.9]) == 7 and first([1], [0.9, 1]) == 8


def test_boredom_and_its_half_life_are_learned_and_lists_gain():
    simulated, model = fitted("boredom", **BORED)
    assert 16 < clicks(model).memory.clock.half_life / 3600 < 64
    assert model.effects(of="boredom").filter(series="recent share")["acted_on"].all()
    assert any("bored" in note for note in model.notes)
    assert gain(simulated, model) > 1.02


@pytest.mark.parametrize("half_life", [0.5, 4])
def test_a_half_life_far_from_the_usual_one_is_learned(half_life):
    rng = np.random.default_rng(0)
    category = draw_categories(rng, rng.normal(0, 1, (USERS, SLATES, 4)))
    ago = np.subtract.outer(np.arange(SLATES), np.arange(SLATES))
    left = np.tril(0.5 ** (ago / half_life), -1)
    recent = left @ np.eye(4)[category].mean(2) / (left.sum(1, keepdims=True) + 1)
    chance = 0.5 * np.exp(-4 * np.take_along_axis(recent, category, 2))
    clock = clicks(model_of(table(rng, category, chance))).memory.clock
    assert 0.6 < clock.half_life / half_life < 1.7


def test_lists_leave_a_boring_category_early_for_the_sake_of_later_visits():
    simulated, model = fitted("boredom", **BORED)
    alone = simulated.items.filter(pl.len().over("item_id") == 1)
    seen, other = (alone.filter(category=x)["item_id"].to_list() for x in ("c0", "c1"))
    recent = {"user_id": [-1] * 10, "item_id": seen[1:11], "click": [0] * 10}
    recent |= {"slate_id": [0] * 10, "timestamp": [simulated.time] * 10}
    pair, options = [seen[0], other[0]], {"recent": recent, "at": simulated.time}
    now, rested = (
        model.predict({"user_id": [-1, -1], "item_id": pair}, **options | when)["prediction"][0]
        for when in ({}, {"at": simulated.time + 300 * DAY})
    )
    for cost, chosen in ((1.25, other[0]), (1.75, seen[0])):
        values = [1, (now / rested) ** cost]
        found = model.rerank_one(-1, pair, values, n=1, score_kind="value", **options)
        assert found.item_ids.tolist() == [chosen]


def test_boredom_is_forgotten_by_the_time_that_at_gives():
    simulated, model = fitted("boredom", **BORED)
    candidates = simulated.candidates(40)
    soon, late = (model.rerank(candidates, at=simulated.time + x * DAY) for x in (0, 300))
    moved = [(x["original_rank"] > 10).mean() for x in (soon, late)]
    assert moved[0] > 0.05 and moved[1] < moved[0] / 2


def test_without_times_boredom_fades_by_slates():
    simulated = world("boredom", **BORED)
    model = fit(simulated, simulated.log.drop("timestamp"))
    assert 0.6 < clicks(model).memory.clock.half_life < 3 and clicks(model).memory.bores
    candidates = simulated.candidates(40)
    assert model.rerank(candidates, at=2e9).equals(model.rerank(candidates))


def test_recent_clicks_bore_unless_the_ranker_may_have_faked_it():
    real = fitted("ranker", users=1500, boredom_clicks=0.8)[1]
    assert clicks(real).memory.weights["recent clicks"].item() < -0.3
    simulated, faked = fitted("ranker", users=1500, reaction=1.0)
    assert clicks(faked).estimates["recent clicks"].z < -3 and unchanged(simulated, faked)


def test_weak_repeats_behind_a_good_ranker_without_a_score_lose_nothing():
    simulated, model = fitted("ranker", users=2500, repeats=0.15, log_score=False)
    assert clicks(model).remembers and clicks(model).decline > 0.1
    assert gain(simulated, model) > 0.998


def test_a_model_keeps_nothing_that_it_does_not_act_on():
    simulated, model = fitted("ranker")
    assert unchanged(simulated, model) and model.state.method.people.showings is None
    assert not model.effects(of="repeats")["acted_on"].any()


def test_a_users_state_stops_growing_with_their_history():
    def size(slates):
        simulated = ur.simulate(
            "repeats", users=40, items=60, pool=30, slates=slates, uneven=0, churn=0
        )
        people = fit(simulated).state.method.people
        return people.showings.lengths.max(), people.traces[0].size

    assert size(400)[0] <= 60 * 2 * showings.MOST < 4000 and size(400)[1] == size(40)[1]


def test_explain_shows_the_discount_of_each_item():
    simulated, model = fitted("repeats")
    user = simulated.log["user_id"].mode().min()
    table = model.explain(user, simulated.candidates(60))
    before, after = (table[f"repeats_{x}"].explode().drop_nulls() for x in ("before", "after"))
    assert before.mean() < after.mean() <= 1


@pytest.mark.parametrize(("preset", "settings"), [("repeats", {}), ("boredom", BORED)])
def test_one_request_a_batch_and_a_saved_model_agree(preset, settings, tmp_path):
    simulated, model = fitted(preset, **settings)
    model.save(tmp_path / "model")
    recent, later = simulated.visit(model.rerank(simulated.candidates(40)))
    candidates = later.candidates(40).filter(pl.col("user_id") < 25)
    lists = ur.load(tmp_path / "model").rerank(candidates, recent=recent)
    assert not lists.equals(model.rerank(candidates))
    for (user,), own in candidates.group_by("user_id"):
        rows = recent.filter(user_id=user).to_dict(as_series=False)
        one = model.rerank_one(user, own["item_id"], own["score"], recent=rows)
        assert one.item_ids.tolist() == lists.filter(user_id=user)["item_id"].to_list()


def test_taste_that_repeats_reveal_is_predicted_but_changes_no_list():
    rng = np.random.default_rng(0)
    liked, item = rng.random((300, 60)) < 0.2, rng.random((300, 8, 60)).argsort(2)[..., :10]
    user, slate, _ = np.indices(item.shape).reshape(3, -1)
    click = rng.random(len(user)) < np.where(liked[user, item.ravel()], 0.8, 0.05)
    log = {"user_id": user, "item_id": item.ravel(), "click": click, "slate_id": slate}
    model = ur.UpliftRec().fit(ur.Log(log, {"item_id": range(60), "category": list("abc") * 20}))
    user, item = np.indices(liked.shape).reshape(2, -1)
    found = model.predict({"user_id": user, "item_id": item})["prediction"].to_numpy()
    assert found[liked.ravel()].mean() > 1.7 * found[~liked.ravel()].mean()
    lists = model.rerank({"user_id": user, "item_id": item, "score": rng.random(len(user))})
    assert (lists["rank"] == lists["original_rank"]).all()
