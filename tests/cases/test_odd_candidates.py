"""Rows that a ranker has ruled out, and items that are all new."""

import numpy as np
import polars as pl
import pytest
from small_models import METHODS, candidates, fitted, world

import upliftrec as ur

every_method = pytest.mark.parametrize("method", METHODS)
PADDING = float(np.finfo(np.float32).min)


def padded(score):
    """Each user's candidates, one real item that is ruled out, and `implicit`'s padding."""
    rows = candidates().with_columns(pl.col("score").abs().cast(float))
    first = pl.col("user_id").is_first_distinct()
    out = rows.filter(first).with_columns(score=score)
    padding = out.with_columns(item_id=pl.lit(-1, rows["item_id"].dtype))
    return rows.filter(~first), pl.concat([out, rows.filter(~first), padding, padding])


@every_method
@pytest.mark.parametrize("score", [-np.inf, PADDING, -3.4e38])
def test_rows_with_the_lowest_score_are_left_out(method, score, tmp_path, caplog):
    model, (real, given) = fitted(method), padded(score)
    given.write_csv(tmp_path / "given.csv")
    expected = model.rerank(real, 50)
    caplog.clear()
    for table in (given, tmp_path / "given.csv"):
        assert model.rerank(table, 50)["item_id"].to_list() == expected["item_id"].to_list()
    assert "Unknown" not in caplog.text
    own = given.filter(user_id=0)
    one = model.rerank_one(0, own["item_id"].to_list(), own["score"].to_list(), 50)
    assert one.item_ids.tolist() == expected.filter(user_id=0)["item_id"].to_list()
    assert one.unknown_items == 0
    assert model.rerank(given.with_columns(score=score)).is_empty()
    assert not len(model.rerank_one(0, [1, -1], [score, score]).item_ids)


def test_ruled_out_rows_are_no_expected_values_no_backend_scores_and_in_no_list():
    real, given = padded(-np.inf)
    model = fitted()
    assert model.rerank(given, score_kind="value").equals(model.rerank(real, score_kind="value"))
    assert model.rerank_one(0, [1, 2], [PADDING, 0.5], score_kind="value")[0].tolist() == [2]
    assert model.verdict(given).gain == model.verdict(real).gain
    log = ur.Log(world().log, world().items)
    lists = [ur.UpliftRec("mtef", ur.Scores(x)).fit(log).recommend([0], 50) for x in (given, real)]
    assert lists[0].equals(lists[1])
    truth = given.filter(pl.col("score").is_infinite()).select("user_id", "item_id")
    scores = [ur.evaluate(x, truth, n=50) for x in (given, real)]
    assert scores[0].equals(scores[1])


@every_method
@pytest.mark.parametrize("rename", [pl.col("item_id") + 1000, pl.format("new{}", "item_id")])
def test_items_that_are_all_new_are_served_if_their_categories_are_known(method, rename):
    model, items = fitted(method), world().items.select("item_id", "category")
    rows = candidates().join(items, "item_id").with_columns(item_id=rename)
    today = items.with_columns(item_id=rename)
    lists = model.rerank(rows)
    assert len(lists) == 120 and "(none)" not in lists["category"]
    assert model.rerank(rows.drop("category"), items=today).equals(lists[:, :6])
    assert len(model.predict(rows)) == len(rows) and len(model.explain(0, rows))
    served = model.recommend([0, 1], items=today)
    assert set(served["item_id"]) <= set(today["item_id"])
    assert len(served) == 20 or method != "dose"  # The others' backend cannot score a new item.
    for strange in (rows.drop("category"), rows.with_columns(category=pl.lit("other"))):
        for call in (model.rerank, model.predict, model.with_items):
            with pytest.raises(ur.InputError, match="no item id matches"):
                call(strange)
