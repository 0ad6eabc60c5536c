"""Faults that causal and recommender libraries are known for, which no method here may have."""

import numpy as np
import polars as pl
import pytest
from small_models import METHODS, fitted, world

import upliftrec as ur

pytestmark = pytest.mark.parametrize("method", METHODS)


def fit(method, log, items=None, **settings):
    return ur.UpliftRec(method, **settings).fit(
        ur.Log(log, world().items if items is None else items)
    )


def test_a_pair_shown_twice_and_clicked_once_has_a_click_rate_of_a_half(method):
    log, slate = world().log.drop("position"), pl.col("slate_id") * 2
    twice = pl.concat(
        log.with_columns(slate + k, click=(pl.col("slate_id") + k) % 2) for k in (0, 1)
    )
    rates = fit(method, twice).effects().filter("supported")["ctr"]
    assert len(rates) and np.allclose(rates, 0.5, atol=0.03)


@pytest.mark.parametrize("by", ["user", "time", "random"])
def test_held_out_labels_do_not_reach_the_model(method, by, tmp_path):
    log = world().log.head(6000).with_row_index()
    train, test = ur.split(log, by=by)
    is_held = pl.col("index").is_in(test["index"].to_list())
    flipped = log.with_columns(
        pl.when(is_held).then(1 - pl.col("click")).otherwise("click").alias("click")
    )
    assert not flipped.equals(log)
    fit(method, train).save(tmp_path / "a")
    fit(method, ur.split(flipped, by=by)[0]).save(tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_copied_slates_do_not_shrink_the_intervals(method):
    slate = pl.col("slate_id") * 10
    copied = pl.concat(world().log.with_columns(slate + k) for k in range(10))
    once, tenfold = fitted(method).effects(), fit(method, copied).effects()
    ratio = (tenfold["ctr_high"] - tenfold["ctr_low"]) / (once["ctr_high"] - once["ctr_low"])
    ratio = ratio.filter(once["supported"] & tenfold["supported"])
    assert len(ratio) >= 10 and ratio.median() > 0.7  # Counting rows would give 0.32.


@pytest.mark.parametrize("slates", [1, 16])
def test_a_share_that_one_slate_in_200_has_is_unsupported(method, slates):
    rng = np.random.default_rng(0)
    slate = np.arange(1600 * 10) // 10
    category = np.where(slate % 200 == 199, 0, rng.integers(0, 5, len(slate)))
    item = category + 5 * rng.integers(0, 20, len(slate))
    log = {"user_id": slate // slates, "slate_id": slate, "item_id": item}
    items = {"item_id": np.arange(100), "category": np.arange(100) % 5}
    model = fit(method, log | {"click": rng.random(len(slate)) < 0.3}, items)
    for effects in (model.effects(), model.effects([199 // slates])):
        supported = dict(effects.filter(category="0")["share", "supported"].iter_rows())
        assert supported[0.2] and not supported[1.0]


def test_settings_beyond_the_data_are_clamped(method):
    large = {"groups": 256, "neighbors": 10**6, "propensity_neighbors": 10**6}
    settings = {"max_categories": 256} if method == "dose" else large
    model = ur.UpliftRec(method, **settings).fit(world().log.filter(pl.col("item_id") < 4))
    assert len(model.categories) <= 4 and len(model.recommend([-1])) == 4
