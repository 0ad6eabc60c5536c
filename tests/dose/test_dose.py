"""The default method against the simulated truth."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from dose_worlds import clicks, fit, fitted, kept, world

import upliftrec as ur
from upliftrec.dose import discovery


def fall(table, rate="ctr"):
    """The mean log of the click rate at share 0.4 over that at 0.1."""
    high, low = (table.filter(share=s).sort("category")[rate] for s in (0.4, 0.1))
    return (high / low).log().mean()


def test_fatigue_is_measured_although_the_naive_curve_rises():
    model = fitted()[1]
    assert fall(model.effects()) == pytest.approx(fall(world().curves()), abs=0.06)
    naive = clicks(model).support.outcome.sum(0)[[1, 4]] / clicks(model).support.rows.sum(0)[[1, 4]]
    assert np.log(naive[1] / naive[0]) > fall(world().curves()) + 0.1


def test_lists_gain_on_als_and_on_a_strong_ranker():
    als = ur.UpliftRec(backend="als").fit(ur.Log(world().log, world().items))
    plain, reranked = (world().clicks(als.recommend(strength=s)).sum() for s in (0, 1))
    assert world().clicks(fitted()[1].recommend()).sum() > reranked > 1.1 * plain
    assert kept(*fitted()) > kept(*fitted(), max_shift=1) > 1.05


def test_explore_shows_more_of_what_a_user_was_never_shown():
    flat, model = fitted(dose="flat", position_bias=0.7)
    lists = (model.recommend(explore=x) for x in (0, 3))
    plain, bold = (flat.score(x)["hidden_found"].sum() for x in lists)
    assert bold > plain


def test_the_unit_of_a_reward_changes_nothing():
    watched = world(reward=True)
    hours = watched.log.with_columns(pl.col("reward") / 3600)
    seconds, hours = (fit(watched, log, reward="reward") for log in (None, hours))
    assert fall(seconds.effects(), "reward") < -0.15
    assert np.allclose(hours.effects()["reward"] * 3600, seconds.effects()["reward"], rtol=0.02)
    by_clicks = watched.score(fitted(reward=True)[1].recommend())["reward"].sum()
    assert watched.score(seconds.recommend())["reward"].sum() > by_clicks


def test_timestamps_alone_recover_the_slates():
    model = fit(world(), world().log.drop("slate_id"))
    assert clicks(model).curves.acted_on == pytest.approx(clicks(fitted()[1]).curves.acted_on)


def test_without_slates_or_times_curves_are_flat_and_it_says_so():
    model = fit(world(), world().log.drop("slate_id", "timestamp"))
    assert fall(model.effects()) == 0
    assert not model.effects()["supported"].any()
    assert "can be measured, because" in model.notes[0]


def test_a_sample_and_a_full_pass_come_close_to_fitting_everything():
    sampled = fit(world(), settings={"sample_rows": 50_000})
    assert fall(sampled.effects()) == pytest.approx(fall(fitted()[1].effects()), abs=0.03)
    ours, whole = (world().clicks(m.recommend()).sum() for m in (sampled, fitted()[1]))
    assert ours > 0.97 * whole


def test_interests_that_are_missed_only_among_low_scores_leave_the_best_alone():
    flat = world(dose="flat", log_score=True, overlap=0)

    def blind(table):
        missed = (pl.col("user_id") % 6) == pl.col("item_id").replace_strict(
            dict(enumerate(flat.truth.first.tolist()))
        )
        return table.with_columns(pl.col("score") - 60 * missed)

    model, candidates = fit(flat, blind(flat.log)), blind(flat.candidates(200))
    assert clicks(model).estimates["interest"].z > 5
    assert kept(flat, model, candidates) == 1


def test_values_are_multiplied_by_the_dose_directly():
    category = dict(world().items.select("item_id", "category").iter_rows())
    one, other = ([i for i, c in category.items() if c == name] for name in ("c0", "c1"))

    curves = clicks(fitted()[1]).curves
    dose = np.exp(curves.acted_on @ curves.knots.T)
    slots = np.arange(4, 7)
    for value in (0.3, 0.9):
        scores = [1.0] * 6 + [value] * 6
        ids, _ = fitted()[1].rerank_one(0, one[:6] + other[:6], scores, score_kind="value")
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
    with pytest.raises(ur.InputError, match="time="):
        fit(world(), log.drop("timestamp"), {"half_life": 5})


def test_many_categories_are_grouped_and_none_are_clustered():
    grouped = fit(world(), settings={"max_categories": 3})
    assert len(grouped.categories) == 6
    assert clicks(grouped).n_categories == 3
    assert len(ur.UpliftRec().fit(world().log).categories) == 8


def test_a_thin_log_still_shows_who_likes_which_features():
    rng = np.random.default_rng(0)
    user, item = np.repeat(np.arange(200), 20), rng.integers(400, size=4000)
    click = rng.random(4000) < np.where(user % 2 == item % 2, 0.5, 0.3)
    items = {"item_id": np.arange(400), "category": ["all"] * 400, "cut": ["a", "b"] * 200}
    log = ur.Log({"user_id": user, "item_id": item, "click": click}, items, features="cut")
    lists = ur.UpliftRec().fit(log).recommend()
    assert (lists["user_id"] % 2 == lists["item_id"] % 2).mean() > 0.65


def test_a_useless_score_is_set_aside():
    tired, _ = fitted("ranker", dose="fatigue")
    noise = np.random.default_rng(0).normal(size=len(tired.log))
    model, without = fit(tired, tired.log.with_columns(score=noise)), tired.log.drop("score")
    assert "score is not used" in " ".join(model.notes) and clicks(model).ranker is None
    candidates = tired.candidates(30)
    assert model.rerank(candidates).equals(fit(tired, without).rerank(candidates))


@pytest.mark.parametrize(("score", "off"), [(pl.col("score"), False), (pl.col("score") + 50, True)])
def test_candidates_off_the_log_s_scale_are_named_and_left_in_order(score, off, caplog):
    blind, model = fitted("blind")
    candidates = blind.candidates(30).with_columns(score)
    assert (kept(blind, model, candidates) == 1) == off
    assert ("not on the scale" in caplog.text) == off
    own = candidates.filter(user_id=0)
    assert model.rerank_one(0, own["item_id"], own["score"]).off_scale == off


def test_recent_rows_reveal_a_new_user_s_missed_interests():
    blind, model = fitted("blind")
    renamed = pl.col("user_id") + 10_000
    candidates, recent = (x.with_columns(renamed) for x in (blind.candidates(60), blind.log))
    cold, warm = (
        blind.clicks(model.rerank(candidates, recent=x).with_columns(pl.col("user_id") - 10_000))
        for x in (None, recent)
    )
    assert warm.sum() == pytest.approx(
        blind.clicks(model.rerank(blind.candidates(60))).sum(), 0.002
    )
    assert warm.sum() > 1.1 * cold.sum()


def test_ten_users_with_hundreds_of_slates_get_sound_rates():
    few, model = fitted("few_users", users=10)
    ours, truth = (x.filter(share=0.2)["ctr"].mean() for x in (model.effects(), few.curves()))
    assert ours == pytest.approx(truth, rel=0.5)
    lists = model.recommend(exclude="none")  # Over hundreds of visits, all good items get a click.
    predicted = np.bincount(lists["user_id"], lists["score"])
    assert predicted.sum() == pytest.approx(few.clicks(lists).sum(), rel=0.4)
    assert np.corrcoef(predicted, few.clicks(lists))[0, 1] > 0.7


def test_recommend_keeps_to_the_shares_that_the_log_supports():
    # No slate holds over 3 items of a category, although one is by far the best.
    rng, slate = np.random.default_rng(0), np.arange(20_000) // 10
    category = np.concatenate([rng.permutation(18)[:10] // 3 for _ in range(2000)])
    click = rng.random(len(slate)) < np.where(category == 0, 0.5, 0.1)
    item = category + 6 * rng.integers(100, size=len(slate))
    log = {"user_id": slate // 10, "slate_id": slate, "item_id": item, "click": click}
    items = {"item_id": np.arange(600), "category": [f"c{i % 6}" for i in range(600)]}
    model = ur.UpliftRec().fit(ur.Log(log, items))
    usual, free = ((model.recommend(strength=x)["item_id"] % 6 == 0).mean() for x in (1, 0))
    assert usual == pytest.approx(0.3) and free > 0.95
    # A ranker's own list may stay beyond them.
    chosen, _ = model.rerank_one(0, np.argsort(np.arange(600) % 6)[:150], -np.arange(150.0))
    assert (np.asarray(chosen) % 6 == 0).all()


def test_discovery_keeps_to_its_budget():
    flat, model = fitted(dose="flat", position_bias=0.7)
    assert model.state.method.shared.discovery > 0
    usual, none = model.recommend(), fit(flat, settings={"discovery": 0}).recommend()
    assert not usual.equals(none)
    assert flat.clicks(usual).sum() > 0.997 * flat.clicks(none).sum()


@pytest.mark.parametrize(("preset", "users"), [("exact", 250), ("ranker", 1000), ("trends", 1500)])
def test_discovery_allows_for_rare_categories_being_predicted_too_well(preset, users):
    world = ur.simulate(preset, dose="flat", users=users, seed=7)
    usual, none, blind = (
        world.clicks(fit(world, settings={"discovery": x}).recommend()).sum()
        for x in (None, 0, 0.02)
    )
    assert usual > 0.997 * none > blind


def test_the_budget_by_hand():
    # A power of 0.02 would use it all, and the powers tried are 0.025, 0.02125, 0.0180625, ...
    cost = discovery.BUDGET / 0.02
    assert discovery.affordable(lambda power: 1 - cost * power) == pytest.approx(0.0180625)
    assert discovery.affordable(lambda power: 1 - power) == 0


def test_segments_that_peak_at_different_shares_get_curves_of_their_own():
    humps, model = fitted(dose="hump", users=2500, position_bias=0, overlap=0)
    method = model.state.method
    assert clicks(model).curves.by_segment is not None
    pooled = replace(clicks(model), curves=replace(clicks(model).curves, by_segment=None))
    pooled = replace(method, shared=replace(method.shared, clicks=pooled))
    assert kept(humps, model) > kept(
        humps, ur.UpliftRec.from_state(replace(model.state, method=pooled))
    )


def test_segments_that_tire_alike_share_their_curves():
    model = fitted("exact", users=2500)[1]
    assert len(model.state.method.shared.response.prior.weights) > 1
    assert clicks(model).curves.acted_on.any() and clicks(model).curves.by_segment is None
