"""For each control of the click model, a log that would mislead a fit without it."""

import numpy as np
import polars as pl
import pytest
from dose_worlds import clicks
from drawn_logs import LENGTH, SLATES, USERS, draw_categories, model_of, slots_of, table

import upliftrec as ur
from upliftrec.dose.terms.base import SEQUENTIAL

SHAPE = USERS, SLATES, LENGTH
USER, SLATE, PLACE = np.indices(SHAPE)
DAYS = 1_700_000_000 + 86_400 * SLATE


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def drawn(rng, leaning=0.0):
    return draw_categories(rng, leaning + np.zeros((USERS, SLATES, 4)))


def own(by_category, category):
    """Each row's entry in a table that broadcasts to users by slates by categories."""
    return np.take_along_axis(by_category + np.zeros((USERS, SLATES, 4)), category, 2)


def crowdedness(category):
    return np.log(slots_of(category).max(2, keepdims=True) / 3)


def one_visit_each(log):
    return log.with_columns(user_id=pl.col("user_id") * SLATES + pl.col("slate_id"))


def test_adverts_that_swell_a_category_are_neither_fatigue_nor_crowding(rng):
    category, advert = drawn(rng), (PLACE > 4) & (rng.random((USERS, SLATES, 1)) < 0.5)
    category = np.where(advert, category[..., :1], category)
    log = table(rng, category, np.where(advert, 0.15, 0.3), kind=np.where(advert, "ad", "own"))
    assert "fatigue" in clicks(model_of(log)).findings
    found = clicks(model_of(log, context="kind"))
    assert abs(found.estimates[SEQUENTIAL].z) < 3 and not found.acts


def test_a_category_that_is_pushed_on_its_bad_days_is_not_fatigue(rng):
    pushed = rng.normal(0, 0.7, (SLATES, 4))
    category = drawn(rng, pushed)
    log = table(rng, category, 0.25 * np.exp(-0.4 * own(pushed, category)), timestamp=DAYS)
    blind, timed = (clicks(model_of(x)).estimates[SEQUENTIAL] for x in (log.drop("timestamp"), log))
    assert blind.value < 3 * timed.value and blind.z < -5


def test_a_category_that_the_score_overrates_is_not_fatigue(rng):
    category, score = drawn(rng, np.array([1.0, 0, 0, 0])), rng.normal(0, 0.3, SHAPE)
    chance = np.where(category == 0, 0.1, 0.3) * np.exp(score)
    found = clicks(model_of(one_visit_each(table(rng, category, chance, score=score))))
    assert found.ranker and abs(found.estimates[SEQUENTIAL].z) < 3 and not found.acts


def test_a_category_s_later_items_being_worse_is_not_fatigue(rng):
    category = drawn(rng)
    above = np.tril(category[..., None] == category[..., None, :], -1).sum(-1)
    found = clicks(model_of(table(rng, category, 0.4 / np.sqrt(1 + above), position=PLACE)))
    assert abs(found.estimates[SEQUENTIAL].z) < 3 and not found.curves.acted_on.any()


def test_users_who_leave_after_a_click_do_not_flatter_low_positions(rng):
    click = rng.random(SHAPE) < 0.3 / np.sqrt(1 + PLACE)
    leaves = click & (rng.random(SHAPE) < 0.5)
    log = table(rng, drawn(rng), click, position=PLACE, viewed=leaves.cumsum(2) == leaves)
    assert 0.25 < clicks(model_of(log)).falloff < 0.6


def test_boredom_shows_although_users_are_served_more_of_what_they_like(rng):
    liking = rng.normal(0, 0.7, (USERS, 1, 4))
    category = drawn(rng, liking + rng.normal(0, 0.5, (USERS, SLATES, 4)))
    before = np.pad(np.eye(4)[category].mean(2), ((0, 0), (1, 0), (0, 0)))[:, :-1]
    chance = 0.15 * np.exp(own(0.7 * liking - 0.6 * before, category))
    assert "recent share" in clicks(model_of(table(rng, category, chance))).memory.weights


def test_earlier_scores_uncover_fatigue_that_a_noisy_score_hides(rng):
    liking = rng.normal(0, 0.6, (USERS, 1, 4))
    category = drawn(rng, 0.4 * liking)
    score = own(liking + rng.normal(0, 1, (USERS, SLATES, 4)), category)
    chance = 0.1 * np.exp(own(liking, category)) * slots_of(category) ** -0.2
    found = clicks(model_of(table(rng, category, chance, score=score)))
    assert "fatigue" in found.findings


def with_brands(log):
    """For a log in which `table` was given brands for categories."""
    item = np.arange(80)
    items = {"item_id": item, "brand": item % 4, "category": item // 4 % 4}
    return ur.UpliftRec().fit(ur.Log(log, items, facets="brand"))


def brand_effect(log):
    """The log of what a second slot does."""
    return np.log(with_brands(log).effects(of="facets")["applied"][1])


def test_a_brand_tires_although_users_are_served_more_of_those_that_they_like(rng):
    liking = rng.normal(0, 0.8, (USERS, 1, 4))
    brand = drawn(rng, liking)
    chance = 0.15 * np.exp(0.5 * own(liking, brand)) * slots_of(brand) ** -0.3
    assert brand_effect(table(rng, brand, chance)) == pytest.approx(-0.3 * np.log(2), abs=0.06)


def test_brands_that_are_pushed_on_users_who_dislike_them_do_not_tire(rng):
    pushed = rng.normal(0, 0.7, (USERS, 1, 4))
    brand = drawn(rng, pushed)[:, :3]
    chance = 0.25 * np.exp(-0.8 * np.take_along_axis(pushed, brand, 2))
    assert not brand_effect(table(rng, brand, chance))


def test_a_poor_brand_that_floods_lists_does_not_tire(rng):
    brand, score = drawn(rng, np.array([1.0, 0, 0, 0])), rng.normal(0, 0.3, SHAPE)
    chance = np.where(brand == 0, 0.1, 0.3) * np.exp(score)
    assert not brand_effect(one_visit_each(table(rng, brand, chance, score=score)))


def test_a_brand_tires_although_a_click_brings_less_of_it(rng):
    brand, click, clicked = np.zeros(SHAPE, int), np.zeros(SHAPE, bool), np.zeros((USERS, 1, 4))
    for k in range(6):
        brand[:, k] = now = drawn(rng, -0.7 * clicked)[:, 0]
        click[:, k] = rng.random(now.shape) < 0.3 * slots_of(now) ** -0.3
        clicked[:, 0] += (np.eye(4)[now] * click[:, k, :, None]).sum(1)
    found = brand_effect(table(rng, brand[:, :6], click[:, :6]))
    assert found == pytest.approx(-0.3 * np.log(2), abs=0.06)


def test_a_brand_s_fatigue_does_not_count_against_its_items(rng):
    brand = drawn(rng, np.array([1.5, 0, 0, 0]))
    model = with_brands(table(rng, brand, 0.4 * slots_of(brand) ** -0.6))
    rate = model.predict({"user_id": [-1] * 80, "item_id": range(80)})["prediction"].to_numpy()
    flooding, *others = rate.reshape(-1, 4).mean(0)
    assert 0.65 < flooding / np.mean(others) < 1.1  # In the log it gets half of their rate.


def test_users_who_click_little_and_get_narrow_lists_are_not_crowding(rng):
    narrow = rng.random((USERS, 1, 1)) < 0.5
    category = drawn(rng, narrow * rng.normal(0, 2, (USERS, SLATES, 4)))[:, :3]
    assert not clicks(model_of(table(rng, category, np.where(narrow, 0.1, 0.3)))).crowds


def test_crowding_shows_although_keen_users_get_narrow_lists(rng):
    narrow = rng.random((USERS, 1, 1)) < 0.5
    category = drawn(rng, narrow * rng.normal(0, 2, (USERS, SLATES, 4)))
    chance = np.where(narrow, 0.4, 0.15) * np.exp(-0.4 * crowdedness(category))
    assert clicks(model_of(table(rng, category, chance))).totals.crowding.any()


def test_crowding_is_found_where_nobody_comes_back(rng):
    category = drawn(rng, rng.normal(0, 1, (USERS, SLATES, 4)))
    log = table(rng, category, 0.25 * np.exp(-0.5 * crowdedness(category)))
    assert clicks(model_of(one_visit_each(log))).crowds


def test_narrow_lists_on_quiet_days_are_not_crowding(rng):
    quiet = SLATE[..., :1] % 3 == 0
    category = drawn(rng, quiet * rng.normal(0, 2, (USERS, SLATES, 4)))
    log = table(rng, category, np.where(quiet, 0.15, 0.3), timestamp=DAYS)
    assert clicks(model_of(log.drop("timestamp"))).crowds and not clicks(model_of(log)).crowds


def test_narrow_lists_that_are_read_less_far_are_not_crowding(rng):
    brief = rng.random((USERS, SLATES, 1)) < 0.4
    category = drawn(rng, brief * rng.normal(0, 2, (USERS, SLATES, 4)))
    viewed = np.where(brief, 4, LENGTH) > PLACE
    assert not clicks(model_of(table(rng, category, 0.3 * viewed, viewed=viewed))).crowds


def test_narrow_lists_of_good_items_are_not_crowding_where_scores_also_sense_keen_visits(rng):
    narrow, keen = rng.random((USERS, SLATES, 1)) < 0.5, rng.normal(0, 0.25, (USERS, SLATES, 1))
    category = drawn(rng, narrow * rng.normal(0, 2, (USERS, SLATES, 4)))
    score = keen + 0.4 * narrow + rng.normal(0, 0.3, SHAPE)
    log = table(rng, category, 0.15 * np.exp(score + keen), score=score)
    assert not clicks(model_of(log)).crowds


def test_no_cost_to_later_slates_is_told_from_a_ranker_that_reacts(rng):
    category, click, before = np.zeros(SHAPE, int), np.zeros(SHAPE, bool), 0
    for k in range(SLATES):
        clicked = (np.eye(4)[category[:, k - 1]] * click[:, k - 1, :, None]).sum(1, keepdims=True)
        category[:, k] = drawn(rng, clicked + rng.normal(0, 1, clicked.shape))[:, 0]
        click[:, k] = rng.random((USERS, LENGTH)) < 0.3 * np.exp(-0.5 * before)
        before = crowdedness(category)[:, k]
    found = clicks(model_of(table(rng, category, click)))
    assert "reaction" in found.findings and not found.totals.later.any()


def test_a_cost_to_later_slates_counts_only_as_far_as_users_came_back(rng):
    category = drawn(rng, rng.normal(0, 1, (USERS, SLATES, 4)))
    before = np.pad(crowdedness(category), ((0, 0), (1, 0), (0, 0)))[:, :-1]
    log = table(rng, category, 0.3 * np.exp(-0.5 * before))
    once = one_visit_each(table(rng, drawn(rng, rng.normal(0, 1, (USERS, SLATES, 4))), 0.3))
    both = pl.concat([log, once.with_columns(pl.col("user_id") + USERS)])
    loyal, mixed = (clicks(model_of(x)).totals.later[0, -1] for x in (log, both))
    assert loyal < 0 and mixed == pytest.approx(loyal / 2, rel=0.25)


def test_crowding_on_one_surface_is_acted_on_there_alone(rng):
    category, home = drawn(rng, rng.normal(0, 1, (USERS, SLATES, 4))), SLATE % 2 == 0
    chance = 0.25 * np.exp(-0.6 * home * crowdedness(category))
    log = table(rng, category, chance, surface=np.where(home, "home", "search"))
    surfaces = model_of(log, context="surface").state.method.shared.surfaces
    assert surfaces.names == ("home", "search")
    assert [x.crowds for x in (*surfaces.models, surfaces.mildest)] == [True, False, False]


def test_a_small_surface_borrows_from_the_others(rng):
    category, surface = drawn(rng), np.where(rng.random((USERS, SLATES, 1)) < 0.015, 6, SLATE % 6)
    fatigue = np.array([0.3, 0.4, 0.5, 0.5, 0.6, 0.7, 0.5])[surface]
    chance = np.where(surface == 6, 0.15, 0.5) * slots_of(category) ** -fatigue
    log = table(rng, category, chance, surface=surface)
    small = model_of(log, context="surface").state.method.shared.surfaces.models[6].curves
    one, four = small.knots[[1, 5]] @ small.acted_on[0]
    assert four - one < -0.5 * np.log(4) / 3  # A third of the truth. Alone, it would show none.


def test_an_item_that_was_shown_often_is_taken_to_be_good(rng):
    quality, user = rng.normal(0, 0.6, 2000), np.arange(20_000) // 20
    item = rng.choice(2000, len(user), p=np.exp(2 * quality) / np.exp(2 * quality).sum())
    log = {
        "user_id": user,
        "item_id": item,
        "click": rng.random(len(item)) < 0.05 * np.exp(quality[item]),
    }
    model = ur.UpliftRec().fit(ur.Log(log, {"item_id": range(2000), "category": ["all"] * 2000}))
    rate = model.predict({"user_id": [-1] * 2000, "item_id": range(2000)})["prediction"]
    assert np.corrcoef(rate.log(), quality)[0, 1] > 0.7


def test_a_new_item_is_taken_to_be_as_good_as_its_features_suggest(rng):
    item = np.arange(82)
    items = {
        "item_id": item,
        "category": item % 4,
        "cut": np.where(item < 80, item // 40, item % 2),
    }
    log = table(rng, drawn(rng), 0)
    log = log.with_columns(click=rng.random(len(log)) < np.where(log["item_id"] < 40, 0.1, 0.3))
    model = ur.UpliftRec().fit(ur.Log(log, items, features="cut"))
    rate = model.predict({"user_id": [-1, -1], "item_id": [80, 81]})["prediction"]
    assert rate.to_list() == pytest.approx([0.1, 0.3], rel=0.2)


def test_lists_that_change_anyway_also_correct_a_category_that_the_score_overrates(rng):
    category, score = drawn(rng), rng.normal(0, 0.3, SHAPE)
    chance = np.where(category == 0, 0.1, 0.3) * np.exp(score) * slots_of(category) ** -0.3
    model = model_of(table(rng, category, chance, score=score))
    assert model.rerank_one(-1, [0, 1], [0.3, 0.0], n=1).item_ids.tolist() == [1]


def interests(log):
    """Users by categories: the log of the predicted rate, against the user's mean."""
    user, item = np.indices((USERS, 4)).reshape(2, -1)
    rate = model_of(log).predict({"user_id": user, "item_id": item})["prediction"].to_numpy()
    level = np.log(rate).reshape(USERS, 4)
    return level - level.mean(1, keepdims=True)


def test_what_a_user_was_shown_hints_at_what_they_like(rng):
    liking = rng.normal(0, 0.6, (USERS, 1, 4))
    category = drawn(rng, 2 * liking)
    found = interests(table(rng, category, 0.06 * np.exp(own(liking, category))))
    assert np.corrcoef(found.ravel(), liking.ravel())[0, 1] > 0.5


def test_exposure_that_only_echoes_clicks_is_no_hint(rng):
    category, click, clicked = np.zeros(SHAPE, int), rng.random(SHAPE) < 0.1, 0
    for k in range(SLATES):
        category[:, k] = drawn(rng, 0.7 * clicked)[:, 0]
        clicked += (np.eye(4)[category[:, k]] * click[:, k, :, None]).sum(1, keepdims=True)
    found = interests(table(rng, category, click))
    assert found.std(0).max() < 0.05


def test_likes_that_say_nothing_of_other_items_are_no_taste(rng):
    # Each user sees 20 of 200 items ten times over, and likes some at random.
    seen, liked = rng.random((400, 200)).argsort(1)[:, :20], rng.random((400, 200)) < 0.2
    user, item = np.arange(400).repeat(200), np.tile(seen, 10).ravel()
    click = rng.random(len(user)) < np.where(liked[user, item], 0.9, 0.02)
    items = {"item_id": range(200), "category": ["all"] * 200}
    model = ur.UpliftRec().fit(ur.Log({"user_id": user, "item_id": item, "click": click}, items))
    assert not model.state.method.shared.response.rank


def test_a_large_log_shows_no_reaction_where_there_is_none():
    world = ur.simulate(users=30_000, items=6000, categories=20, slates=10, churn=0)
    model = ur.UpliftRec(taste_passes=0).fit(ur.Log(world.log, world.items))
    assert "reaction" not in model.state.method.shared.clicks.findings
