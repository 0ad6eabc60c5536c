"""Neighbours, facets, surfaces and lengths are found where they matter, and only there."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from dose_worlds import clicks, fit, fitted, kept, unchanged, world
from small_logs import membership

import upliftrec as ur
from upliftrec.data.impressions import Impressions
from upliftrec.dose.rows import SlateRows
from upliftrec.dose.slates import SlateDefinition
from upliftrec.dose.terms.facets import FacetSlots
from upliftrec.dose.terms.neighbours import Neighbours

HOME, SEARCH = ({"context": {"surface": x}} for x in ("home", "search"))


@cache
def with_brands(preset, **settings):
    simulated = world(preset, **settings)
    return simulated, fit(simulated, facets="brand")


def applied(model, of, series):
    return model.effects(of=of).filter(series=series)["applied"].to_numpy()


def test_neighbours_and_slots_by_hand():
    # Items 0 to 3 are in categories 0, 1, both, and 0. Item 1 has no creator, and place 4 is empty.
    item, position = np.int32([0, 1, 2, 3, 0, 1, 1]), np.int32([1, 2, 3, 5, 1, 2, 3])
    log = Impressions(
        np.array([0, 7]), item, np.zeros(7, np.float32), 4,
        slate=np.int32([0, 0, 0, 0, 1, 1, 1]), position=position,
    )  # fmt: skip
    groups, creator = membership([[0], [1], [0, 1], [0]], 2), np.int32([[7], [-1], [7], [3]])
    rows = SlateRows.of(log, groups, SlateDefinition("slate_id", 4, 0), 2, creator)
    (by_category, _), (by_creator, _) = Neighbours(2).columns(rows)
    assert by_category.tolist() == [0, 0, 0b11, 0b1010, 0, 0, 0b1]
    assert (by_creator - 16).tolist() == [0, 0, 0b10, 0, 0, 0, 0]
    assert FacetSlots(1).columns(rows)[0][0].tolist() == [1, 0, 1, 0, 0, 0, 0]


@pytest.mark.parametrize("log_score", [True, False])
def test_neighbours_are_not_taken_for_a_share_and_lists_are_spaced(log_score):
    spaced, model = with_brands("neighbours", log_score=log_score)
    assert clicks(model).is_flat and "lists are spaced" in " ".join(model.notes)
    assert applied(model, "neighbours", "category") == pytest.approx([0.58, 1, 1, 1], abs=0.07)
    assert (applied(model, "neighbours", "brand") > 0.9).all()
    assert (applied(model, "facets", "brand") == 1).all()
    assert kept(spaced, model) > 1.1


def test_a_page_goes_on_from_the_item_above_it():
    spaced, model = with_brands("neighbours", log_score=True)
    candidates, category = spaced.candidates(60), dict(spaced.items["item_id", "category"].rows())
    last = model.rerank(candidates).filter(rank=10)

    def clashes(**options):
        first = model.rerank(candidates, **options).filter(rank=1)
        return np.mean(
            [
                category[a] == category[b]
                for a, b in zip(last["item_id"], first["item_id"], strict=True)
            ]
        )

    assert clashes(above=last) < clashes() / 3


@pytest.mark.parametrize("log_score", [True, False])
def test_one_curve_serves_every_brand(log_score):
    branded, model = with_brands("brands", log_score=log_score)
    assert clicks(model).is_flat and "Users tire of one brand" in " ".join(model.notes)
    assert applied(model, "facets", "brand")[:3] == pytest.approx([1, 0.73, 0.61], abs=0.08)
    assert kept(branded, model) > 1.05
    lists = model.rerank(branded.candidates(60))
    assert (lists.select(pl.col("original_rank").diff().over("user_id")).to_series() > 0).all()


@pytest.mark.parametrize("preset", ["neighbours", "brands"])
def test_the_forecast_holds_the_gain_and_a_saved_model_gives_the_same_lists(preset, tmp_path):
    simulated, model = with_brands(preset, log_score=True)
    candidates = simulated.candidates(60)
    verdict = model.verdict(candidates)
    assert verdict.kind == "gain"
    assert verdict.gain.low < kept(simulated, model) - 1 < verdict.gain.high
    model.save(tmp_path / "model")
    assert ur.load(tmp_path / "model").rerank(candidates).equals(model.rerank(candidates))


@pytest.mark.parametrize("preset", ["neighbours", "brands"])
def test_recommend_gains_from_them_too(preset):
    simulated, model = with_brands(preset, log_score=True)
    plain, own = (simulated.clicks(model.recommend(strength=x)).sum() for x in (0, 1))
    assert own > 1.03 * plain


@pytest.mark.parametrize("preset", ["ranker", "best_first", "sensed_mood"])
def test_without_an_effect_a_facet_changes_no_list(preset):
    flat, model = with_brands(preset)
    assert unchanged(flat, model)
    assert "No effect of several slots for one brand" in " ".join(model.notes)


def test_a_brand_that_floods_lists_is_not_taken_for_a_poor_one():
    # All items are alike, and the first ten, which share a brand, come one to six at a time.
    rng, slates = np.random.default_rng(0), 6000
    flood = rng.integers(1, 7, slates)[:, None]
    own, others = (rng.random((slates, k)).argsort(1)[:, :8] for k in (10, 30))
    item = np.where(np.arange(8) < flood, own, 10 + others)
    click = rng.random(item.shape) < 0.4 * np.where(item < 10, flood, 1) ** -0.6
    slate = np.arange(slates).repeat(8)
    log = {
        "user_id": slate % 500,
        "slate_id": slate,
        "item_id": item.ravel(),
        "click": click.ravel(),
    }
    items = {
        "item_id": np.arange(40),
        "category": ["c"] * 40,
        "brand": np.maximum(np.arange(40), 9),
    }
    model = ur.UpliftRec().fit(ur.Log(log, items, facets="brand"))
    rates = model.predict({"user_id": [-1] * 40, "item_id": np.arange(40)})["prediction"]
    assert rates[:10].mean() == pytest.approx(rates[10:].mean(), rel=0.1)
    assert rates.mean() == pytest.approx(click.mean(), rel=0.1)


def test_a_facet_with_a_value_for_nearly_every_item_is_harmless():
    flat = world("ranker")
    items = flat.items.with_columns(seller=pl.when(pl.col("item_id") % 3 > 0).then("item_id"))
    assert unchanged(flat, ur.UpliftRec().fit(ur.Log(flat.log, items, facets="seller")))


def test_a_long_list_keeps_its_items_and_starts_with_about_the_best_ten():
    tired, model = fitted("ranker", dose="fatigue")
    candidates = tired.candidates(60)
    long, theirs = model.rerank(candidates, 30), model.rerank(candidates, strength=0)
    top, ten, plain = (
        tired.clicks(x).sum()
        for x in (long.filter(pl.col("rank") <= 10), model.rerank(candidates), theirs)
    )
    assert top - plain > 0.95 * (ten - plain) > 0.05 * plain
    assert long.group_by("user_id").agg(pl.col("item_id").n_unique())["item_id"].min() == 30


@pytest.mark.parametrize(("rule", "out_of"), [("slots", 30), ("share", 0)])
def test_mixed_lengths_tell_slots_from_shares(rule, out_of):
    _, model = fitted("lengths", dose_by=rule, users=2500)
    assert clicks(model).share.out_of == out_of


@cache
def two_surfaces(**elsewhere):
    """Worlds with the same users and items, and a model of half of each one's visits."""
    home = world("ranker", dose="fatigue", slates=32)
    search, at_home = world("ranker", slates=32, **elsewhere), pl.col("slate_id") // 800 % 2 == 0
    parts = home.log.filter(at_home), search.log.filter(~at_home)
    log = pl.concat(
        x.with_columns(surface=pl.lit(name))
        for x, name in zip(parts, ("home", "search"), strict=True)
    )
    log = log.with_columns(device=pl.col("user_id") % 3)
    return home, search, fit(home, log, context="device,surface"), parts[0]


def test_fatigue_on_one_surface_is_acted_on_there_alone():
    home, search, model, own = two_surfaces()
    assert kept(home, model, **HOME) - 1 > 0.9 * (kept(home, fit(home, own)) - 1) > 0.05
    for context in (SEARCH, {}, {"context": {"surface": "mail"}}):
        assert kept(search, model, **context) > 0.998
    assert "Effects differ by surface" in " ".join(model.notes)


def test_one_batch_serves_and_forecasts_each_request_by_its_surface(tmp_path):
    home, search, model, _ = two_surfaces()
    model.save(tmp_path / "model")
    model, is_home = ur.load(tmp_path / "model"), pl.col("user_id") % 2 == 0
    candidates = home.candidates(60).with_columns(
        surface=pl.when(is_home).then(pl.lit("home")).otherwise(pl.lit("search"))
    )
    lists = model.rerank(candidates)
    for part, context in ((is_home, HOME), (~is_home, SEARCH)):
        alone = model.rerank(candidates.filter(part).drop("surface"), **context)
        assert lists.filter(part)["item_id"].equals(alone["item_id"])
    before, after = (
        home.clicks(x.filter(is_home)).sum() + search.clicks(x.filter(~is_home)).sum()
        for x in (model.rerank(candidates, strength=0), lists)
    )
    gain = model.verdict(candidates).gain
    assert 0 < gain.low < after / before - 1 < gain.high


def test_a_report_with_no_context_asks_for_one_and_does_not_say_to_leave_it_off():
    home, _, model, _ = two_surfaces()
    report = ur.report(model, candidates=home.candidates(60))
    assert report.decision.headline == "Say where the lists are shown first"
    assert "context={'surface': 'home'}" in report.decision.steps[0].command
    assert ur.report(model, candidates=home.candidates(60), **HOME).verdict.kind == "gain"


def test_surfaces_that_are_alike_share_one_model():
    home, _, model, _ = two_surfaces(dose="fatigue")
    assert model.state.method.shared.surfaces is None
    assert kept(home, model) == kept(home, model, **SEARCH) > 1.05
