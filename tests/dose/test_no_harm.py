"""Logs that feign an effect leave a ranker's lists alone, and real effects are still found."""

import numpy as np
import polars as pl
import pytest
from dose_worlds import clicks, fit, fitted, kept, unchanged, world
from drawn_logs import LENGTH, SLATES, USERS, draw_categories, model_of, slots_of, table

from upliftrec.dose import crowding, regression, study
from upliftrec.dose.terms.base import SEQUENTIAL, WITHIN

FLAT, FATIGUE = {"dose": "flat"}, {"dose": "fatigue"}


def named(value):
    return ",".join(f"{k}={x}" for k, x in value.items()) if isinstance(value, dict) else None


@pytest.mark.parametrize(
    ("preset", "settings"),
    [
        ("default", FLAT | {"position_bias": 0.7}),
        ("reacting", {}),
        ("drift", {}),
        ("leaving", {}),
        ("leaving", {"log_viewed": True}),
        ("scrolling", {}),
        ("mood", {}),
        ("best_first", {"log_score": True}),
        ("ranker", {}),
        ("trends", {}),
        ("cascade", {}),
        ("clicked_only", {}),
        ("eager", {}),
        ("purchases", {}),
        ("lengths", FLAT),
        ("one_visit", FLAT | {"users": 6000}),
        ("few_users", FLAT | {"users": 10}),
    ],
    ids=named,
)
def test_with_no_effect_the_lists_come_back_unchanged(preset, settings):
    flat, model = fitted(preset, **settings)
    assert unchanged(flat, model)
    assert "unchanged" in model.notes[-1]


@pytest.mark.parametrize(
    ("preset", "settings", "least"),
    [
        ("ranker", FATIGUE, 1.15),
        ("choice", {}, 1.15),
        ("reacting", FATIGUE, 1.15),
        ("leaving", FATIGUE, 1.15),
        ("clicked_only", FATIGUE, 1.15),
        ("best_first", FATIGUE | {"log_position": False}, 1.15),
        ("lengths", {}, 1.1),
        ("one_visit", {"users": 6000}, 1.15),
        ("few_users", {"users": 10}, 1.08),
        ("nested", {}, 1.015),
        ("blind", {}, 1.12),
        ("monotony", {}, 1.3),
    ],
    ids=named,
)
def test_a_real_effect_gains_clicks(preset, settings, least):
    assert kept(*fitted(preset, **settings)) > least


def test_a_reacting_ranker_fools_the_fit_within_users_but_not_the_sequential_one():
    flat, model = fitted("choice", **FLAT)
    assert clicks(model).estimates[WITHIN].z < -4 and "reaction" in clicks(model).findings
    assert unchanged(flat, model)


@pytest.mark.parametrize("settings", [{}, {"log_position": False}], ids=named)
def test_filling_best_first_fools_both_fits_but_stays_within_the_selection_bound(settings):
    flat, model = fitted("best_first", **settings)
    assert max(clicks(model).estimates[name].z for name in (SEQUENTIAL, WITHIN)) < -3
    assert unchanged(flat, model)


def test_real_neighbours_do_not_hide_that_categories_are_filled_best_first():
    found = clicks(fitted("best_first", neighbours=0.4, users=2000)[1])
    assert found.page_weights and found.estimates[WITHIN].z < -3 and found.is_flat


@pytest.mark.parametrize("settings", [{}, {"log_score": True}], ids=named)
def test_the_rise_that_a_mood_causes_is_reported_but_not_acted_on(settings):
    moody, model = fitted("sensed_mood", **settings)
    assert "rise" in clicks(model).findings and "jitter can settle it" in " ".join(model.notes)
    assert unchanged(moody, model)


def test_what_the_past_says_of_a_user_does_not_pass_for_a_cost_to_later_slates():
    assert not clicks(fit(world(dose="flat", users=3000))).crowds


def test_a_hump_is_acted_on_where_clicks_show_no_mood():
    humped, model = fitted("ranker", dose="hump", users=2500)
    assert {"no mood", "fatigue"} <= set(clicks(model).findings)
    curve = model.effects().group_by("share").agg(pl.mean("ctr")).sort("share")["ctr"]
    assert curve[0] < 0.95 * curve.max() and curve[6] < 0.8 * curve.max()
    assert kept(humped, model) > 1.2


def jittered(world, part):
    """A fit on the world's log, had that part of its slates been jittered."""
    _, server = fitted()
    return fit(
        world, world.log_through(lambda c: server.rerank(c, strength=0, jitter=part, seed=0))
    )


def test_jitter_confirms_bingeing():
    bingeing = world(dose="binge", users=1500)
    model = jittered(bingeing, 1)
    assert "confirmed" in clicks(model).findings and kept(bingeing, model) > 1.02


def test_jitter_sees_through_a_mood():
    assert unchanged(world("mood"), jittered(world("mood"), 1))


def test_a_trickle_of_jitter_leaves_a_real_effect_in_force():
    model = jittered(world(), 0.02)
    assert "jitter" in clicks(model).estimates and kept(world(), model) > 0.98 * kept(*fitted())


def test_an_effect_that_has_faded_is_acted_on_less():
    (tired, lasting), flat = fitted("ranker", **FATIGUE), world("ranker")
    late = pl.col("timestamp") > tired.log["timestamp"].quantile(0.6)
    early, later = tired.log.filter(~late), flat.log.filter(late)
    model = fit(tired, pl.concat([early, later]))
    assert "fading" in clicks(model).findings and "fading" not in clicks(lasting).findings
    assert "latest days" in " ".join(model.notes)
    assert kept(flat, model) > 0.99 > kept(flat, lasting)


@pytest.mark.parametrize("stage", [study, crowding], ids=["clicks", "totals"])
def test_a_fit_that_does_not_converge_acts_on_nothing_and_says_so(stage, monkeypatch):
    def hurried(*args, **options):
        with monkeypatch.context() as patch:
            patch.setattr(regression, "MOST_PASSES", 1)
            return regression.fit(*args, **options)

    monkeypatch.setattr(stage, "fit", hurried)
    everything = world("blind", dose="fatigue", monotony=0.7, users=400)
    model = fit(everything)
    assert "did not converge" in " ".join(model.notes)
    assert unchanged(everything, model)
    assert not any("tire" in note for note in model.notes)


def most_slots(model):
    """Of one category in a list of 8, when that category's items are slightly the better."""
    item = np.argsort(np.arange(80) % 4, kind="stable")
    values = np.where(item % 4 == 0, 1.0, 0.97)
    chosen, _ = model.rerank_one(0, item, values, n=LENGTH, score_kind="value")
    return np.bincount(np.asarray(chosen) % 4).max()


def test_a_ranker_that_pushes_disliked_categories_fools_only_the_sequential_fit():
    rng = np.random.default_rng(0)
    pushed = rng.normal(0, 0.7, (USERS, 1, 4))
    category = draw_categories(rng, pushed)[:, :3]
    chance = 0.25 * np.exp(-0.8 * np.take_along_axis(pushed, category, 2))
    found = clicks(model_of(table(rng, category, chance)))
    assert found.estimates[SEQUENTIAL].z < -4
    assert not found.curves.acted_on.any()


def test_jitter_overrules_fatigue_that_is_really_an_unlogged_promotion():
    rng = np.random.default_rng(0)
    promoted = rng.normal(0, 0.8, (USERS, SLATES, 4))
    category = draw_categories(rng, promoted)
    # A coin gives the last two slots to the category of the first row or of the second.
    heads = rng.random((USERS, SLATES)) < 0.5
    category[..., -2:] = np.where(heads, category[..., 0], category[..., 1])[..., None]
    mark = (category == category[..., :1]) * 1 - (category == category[..., 1:2])
    mark *= np.where(heads, 1, -1)[..., None] * (np.arange(LENGTH) < LENGTH - 2)
    chance = 0.4 * np.exp(-0.7 * np.take_along_axis(promoted, category, 2))
    log = table(rng, category, chance, jitter=mark)
    assert "fatigue" in clicks(model_of(log.drop("jitter"))).findings
    found = clicks(model_of(log))
    assert "overruled" in found.findings and not found.acts


@pytest.mark.parametrize(("now", "later"), [(0, 0), (0.5, 0), (0, 0.5)])
def test_crowding_is_avoided_if_it_costs_the_slate_or_later_ones(now, later):
    rng = np.random.default_rng(0)
    category = draw_categories(rng, rng.normal(0, 1, (USERS, SLATES, 4)))
    crowded = np.log(slots_of(category).max(2, keepdims=True) / 2)
    before = np.pad(crowded, ((0, 0), (1, 0), (0, 0)))[:, :-1]
    model = model_of(table(rng, category, 0.3 * np.exp(-now * crowded - later * before)))
    totals, notes = clicks(model).totals, " ".join(model.notes)
    assert not clicks(model).curves.acted_on.any()
    assert totals.crowding.any() == ("as a whole" in notes) == bool(now)
    assert totals.later.any() == ("later lists" in notes) == bool(later)
    cost = totals.crowding + totals.later[0]  # Of 1, 2, ... 8 slots.
    assert cost[7] - cost[3] == pytest.approx(-(now + later) * np.log(2), abs=0.15)
    assert most_slots(model) <= 3 if now or later else most_slots(model) == LENGTH


def test_lists_get_no_less_crowded_than_the_log_has_been():
    rng = np.random.default_rng(0)
    category = draw_categories(rng, rng.normal(0, 1, (USERS, SLATES, 4)))
    category[..., :4] = category[..., :1]
    chance = 0.3 * (slots_of(category).max(2, keepdims=True) / 4) ** -0.8
    assert most_slots(model_of(table(rng, category, chance))) == 4


def test_a_named_context_stops_passing_for_crowding():
    rng = np.random.default_rng(0)
    narrow = rng.random((USERS, SLATES, 1)) < 0.4
    category = draw_categories(rng, rng.normal(0, 2, (USERS, SLATES, 4)) * narrow)
    surface = np.where(narrow, "related", "home").repeat(LENGTH, 2)
    log = table(rng, category, np.where(narrow, 0.1, 0.25), surface=surface)
    assert clicks(model_of(log)).crowds
    assert not clicks(model_of(log, context="surface")).acts


@pytest.mark.parametrize("fatigue", [0, 0.4])
def test_windows_tell_fatigue_from_a_ranker_that_reacts_within_a_visit(fatigue):
    rng = np.random.default_rng(0)
    users, visits, longest = np.arange(USERS), 4, 40
    liking, parts = rng.normal(0, 0.3, (USERS, 4)), []
    for visit in range(visits):
        boost, shown, stay = np.zeros((USERS, 4)), [], rng.integers(15, longest, USERS)
        for row in range(longest):
            category = (liking + boost + rng.gumbel(size=(USERS, 4))).argmax(1)
            shown.append(category)
            slots = (np.array(shown[-10:]) == category).sum(0)
            click = rng.random(USERS) < 0.2 * np.exp(liking[users, category]) * slots**-fatigue
            boost *= 0.85
            boost[users, category] += click
            item, time = category + 4 * rng.integers(20, size=USERS), 86_400 * visit + 20 * row
            rows = {
                "user_id": users,
                "item_id": item,
                "click": click,
                "timestamp": 0 * users + time,
            }
            parts.append(pl.DataFrame(rows).filter(row < stay))
    model = model_of(pl.concat(parts))
    assert "trailing windows" in model.notes[0]
    assert clicks(model).acts == ("fatigue" in clicks(model).findings) == bool(fatigue)
