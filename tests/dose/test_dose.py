"""The default method against the simulated truth."""

from functools import cache

import numpy as np
import polars as pl
import pytest

import upliftrec as ur

SIZE = {"users": 1200, "items": 400, "categories": 6, "churn": 0}


@cache
def world(preset="default", **settings):
    return ur.simulate(preset, **SIZE | settings)


def fit(world, log=None, settings=None, **columns):
    log = ur.Log(world.log if log is None else log, world.items, **columns)
    return ur.UpliftRec(**settings or {}).fit(log)


@cache
def default_model():
    return fit(world())


def curves(model):
    return model.state.method.shared.curves


def kept(world, model, candidates=None, **options):
    candidates = world.candidates(60) if candidates is None else candidates
    before = world.clicks(model.rerank(candidates, strength=0)).sum()
    return world.clicks(model.rerank(candidates, **options)).sum() / before


def fall(table):
    """The mean log of the click rate at share 0.4 over that at 0.1."""
    high, low = (table.filter(share=s).sort("category")["ctr"] for s in (0.4, 0.1))
    return (high / low).log().mean()


def test_fatigue_is_measured_although_the_naive_curve_rises():
    model = default_model()
    assert fall(model.effects()) == pytest.approx(fall(world().curves()), abs=0.06)
    naive = curves(model).outcome.sum(0)[[1, 4]] / curves(model).rows.sum(0)[[1, 4]]
    assert np.log(naive[1] / naive[0]) > fall(world().curves()) + 0.1


def test_lists_gain_on_als_and_on_a_strong_ranker():
    als = ur.UpliftRec(backend="als").fit(ur.Log(world().log, world().items))
    plain, reranked = (world().clicks(als.recommend(strength=s)).sum() for s in (0, 1))
    assert world().clicks(default_model().recommend()).sum() > reranked > 1.1 * plain
    assert kept(world(), default_model()) > kept(world(), default_model(), max_shift=1) > 1.05


def test_explore_shows_more_of_what_a_user_was_never_shown():
    flat = world(dose="flat", position_bias=0.7)
    lists = (fit(flat).recommend(explore=x) for x in (0, 3))
    plain, bold = (flat.score(x)["hidden_found"].sum() for x in lists)
    assert bold > plain


@pytest.mark.parametrize(
    ("preset", "settings", "check"),
    [
        ("default", {"position_bias": 0.7}, None),
        ("reacting", {}, "next_slate"),
        ("drift", {}, "next_slate"),
        ("leaving", {}, "slate_length"),
        ("scrolling", {}, "slate_length"),
        ("leaving", {"log_viewed": True}, "viewed_depth"),
        ("best_first", {"log_score": True}, None),
    ],
)
def test_a_log_that_feigns_an_effect_is_caught_and_does_no_harm(preset, settings, check):
    flat = world(preset, dose="flat", **settings)
    model = fit(flat)
    assert check is None or curves(model).checks[check].fired
    assert kept(flat, model) > 0.995


@pytest.mark.parametrize("preset", ["reacting", "leaving"])
def test_real_fatigue_survives_the_remedies(preset):
    tiring = world(preset, dose="fatigue")
    assert kept(tiring, fit(tiring)) > 1.1


@pytest.mark.parametrize(("dose", "least"), [("flat", 0.998), ("fatigue", 1.1)])
def test_jitter_sees_through_mood(dose, least):
    moody = world("mood", dose=dose, users=2000)
    fooled = fit(moody)
    model = fit(moody, moody.log_through(lambda c: fooled.rerank(c, strength=0, jitter=0.7)))
    assert curves(model).randomised
    assert kept(moody, model) >= least
    assert kept(moody, model) > kept(moody, fooled)


def test_a_named_context_stops_passing_for_a_dose():
    surfaces = world(dose="flat", context=True, users=2000)
    assert curves(fit(surfaces)).acted_on.any()
    assert not curves(fit(surfaces, context="surface")).acted_on.any()


def test_the_unit_of_a_reward_changes_nothing():
    watched = world(reward=True)
    hours = watched.log.with_columns(pl.col("reward") / 3600)
    seconds, hours = (fit(watched, log, reward="reward") for log in (None, hours))
    assert fall(seconds.effects()) < -0.15
    assert np.allclose(hours.effects()["ctr"] * 3600, seconds.effects()["ctr"], rtol=0.02)
    by_clicks = watched.score(fit(watched).recommend())["reward"].sum()
    assert watched.score(seconds.recommend())["reward"].sum() > by_clicks


def test_timestamps_alone_recover_the_slates():
    model = fit(world(), world().log.drop("slate_id"))
    assert curves(model).acted_on == pytest.approx(curves(default_model()).acted_on)


def test_without_slates_or_times_curves_are_flat_and_it_says_so():
    model = fit(world(), world().log.drop("slate_id", "timestamp"))
    assert fall(model.effects()) == 0
    assert not model.effects()["supported"].any()
    assert "no dose" in model.notes[0]


def test_a_sample_and_a_full_pass_come_close_to_fitting_everything():
    sampled = fit(world(), settings={"sample_rows": 100_000})
    assert fall(sampled.effects()) == pytest.approx(fall(default_model().effects()), abs=0.03)
    ours, whole = (world().clicks(m.recommend()).sum() for m in (sampled, default_model()))
    assert ours > 0.97 * whole


def test_a_logged_score_reveals_the_interests_that_its_ranker_misses():
    flat = world(dose="flat", log_score=True, overlap=0)

    def blind(table):
        missed = (pl.col("user_id") % 6) == pl.col("item_id").replace_strict(
            dict(enumerate(flat.truth.first.tolist()))
        )
        return table.with_columns(pl.col("score") - 60 * missed)

    model, candidates = fit(flat, blind(flat.log)), blind(flat.candidates(200))
    assert kept(flat, model, candidates) > 1.005
    assert kept(flat, model, candidates.with_columns(pl.col("score") * 1000 + 1e6)) == 1


def test_values_are_multiplied_by_the_dose_directly():
    category = dict(world().items.select("item_id", "category").iter_rows())
    one, other = ([i for i, c in category.items() if c == name] for name in ("c0", "c1"))

    assert len(curves(default_model()).acted_on) == 1
    dose = np.exp(curves(default_model()).average)
    slots = np.arange(4, 7)
    for value in (0.3, 0.9):
        scores = [1.0] * 6 + [value] * 6
        ids, _ = default_model().rerank_one(0, one[:6] + other[:6], scores, score_kind="value")
        worth = slots * dose[0, slots] + value * (10 - slots) * dose[1, 10 - slots]
        assert np.isin(ids, one).sum() == slots[worth.argmax()]


def test_taste_is_learned_where_histories_are_long():
    rich = world(slates=50, users=1000, items=200)
    with_taste, without = (fit(rich, settings={"taste_passes": k}) for k in (16, 0))
    assert rich.clicks(with_taste.recommend()).sum() > 1.02 * rich.clicks(without.recommend()).sum()


def test_a_half_life_follows_a_change_of_heart():
    log = world().log
    category = world().truth.first[log["item_id"].to_numpy()]
    late = (log["timestamp"] > log["timestamp"].median()).to_numpy()
    changed = log.with_columns(click=np.where(category == 0, late, log["click"]).astype(int))

    def rate(settings):
        return fit(world(), changed, settings).effects().filter(category="c0", share=0.1)["ctr"][0]

    assert rate({"half_life": 5}) > rate({}) + 0.03
    with pytest.raises(ur.InputError, match="--time"):
        fit(world(), log.drop("timestamp"), {"half_life": 5})


def test_many_categories_are_grouped_and_none_are_clustered():
    grouped = fit(world(), settings={"max_categories": 3})
    assert len(grouped.categories) == 6
    assert len(curves(grouped).average) == 3
    assert len(ur.UpliftRec().fit(world().log).categories) == 8


def test_a_thin_log_still_shows_who_likes_which_features():
    rng = np.random.default_rng(0)
    user, item = np.repeat(np.arange(200), 20), rng.integers(400, size=4000)
    click = rng.random(4000) < np.where(user % 2 == item % 2, 0.5, 0.3)
    items = {"item_id": np.arange(400), "category": ["all"] * 400, "cut": ["a", "b"] * 200}
    log = ur.Log({"user_id": user, "item_id": item, "click": click}, items, features="cut")
    lists = ur.UpliftRec().fit(log).recommend()
    assert (lists["user_id"] % 2 == lists["item_id"] % 2).mean() > 0.65


@pytest.mark.parametrize(("dose", "doubted"), [("flat", True), ("fatigue", False)])
def test_best_first_filling_casts_doubt_only_on_an_effect_that_it_could_explain(dose, doubted):
    ordered = world("best_first", dose=dose, log_position=False, users=2000)
    model = fit(ordered)
    assert curves(model).doubt == doubted
    assert (kept(ordered, model) == kept(ordered, model, max_shift=1)) == doubted
