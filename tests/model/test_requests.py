"""One list for each request, with the candidates' other columns and their context."""

from datetime import UTC, datetime

import numpy as np
import pages
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from small_models import fitted, world

import upliftrec as ur
from upliftrec.data.contexts import code_context, read_contexts
from upliftrec.data.facets import label_of, read_cells
from upliftrec.data.features import Feature
from upliftrec.data.output import write_table
from upliftrec.data.tables import open_table
from upliftrec.dose.method import Dose

THREE = {"user_id": [0, 0, 0], "item_id": [1, 2, 3], "score": [0.1, 0.3, 0.2]}


def column(values):
    return open_table({"x": values}, "the table").column("x")


def test_each_request_gets_the_list_that_it_would_get_alone(caplog):
    model, table = pages.model(), pages.requests(pages.rng())
    recent = world().log.filter(user_id=1).with_columns(user_id=5000)
    options = {"recent": recent, "exclude": "seen", "trial": 1.0, "jitter": 1.0}
    lists = pages.by_request(model.rerank(table, **options))
    assert len(lists) == 8 and "2 anonymous visitors" in caplog.text
    for key, rows in pages.by_request(table).items():
        assert lists[key].equals(model.rerank(rows, **options))
    assert not set(lists[5000, "b"]["item_id"]) & set(recent["item_id"])
    assert lists[17, "a"]["trial"][0] == lists[17, "b"]["trial"][0] != "not-in-trial"


def test_a_users_requests_toss_their_own_coins_and_rows_with_no_slate_are_one_more():
    rows = world().candidates(60).filter(user_id=3).select("user_id", "item_id", "score")
    table = pl.DataFrame({"slate_id": [None, *range(30)]}).join(rows, how="cross")
    lists = (
        fitted().rerank(table, jitter=1).group_by("slate_id", maintain_order=True).agg("item_id")
    )
    assert lists["slate_id"].to_list() == [None, *range(30)]
    assert lists["item_id"].n_unique() > 1
    assert lists["item_id"][0].equals(fitted().rerank(rows, jitter=1)["item_id"])


def test_ranklens_gets_a_list_for_each_of_its_requests(data):
    log = pl.read_parquet(data / "ranklens" / "log.parquet")
    model = ur.UpliftRec("mtef").fit(ur.Log(log.head(3000), data / "ranklens" / "items.parquet"))
    lists = model.rerank(log.with_columns(score=-pl.col("position").cast(int)), 5, strength=0)
    assert len(lists.filter(rank=1)) == log.select("user_id", "slate_id").n_unique() == 9800
    assert len(lists.join(log, log.columns)) == len(lists)


def test_other_columns_are_carried_and_those_that_clash_are_renamed():
    others = {"Rank": [7, 8, 9], "candidate_rank": [4, 5, 6], "tags": [["a"], None, ["b", "c"]]}
    lists = fitted().rerank(pl.DataFrame(THREE | others | {"trial": [1, 2, 3]}), strength=0)
    assert lists.drop("user_id", "score", "category", "original_rank").to_dict(as_series=False) == {
        "item_id": [2, 3, 1],
        "rank": [1, 2, 3],
        "candidate_candidate_Rank": [8, 9, 7],
        "candidate_rank": [5, 6, 4],
        "tags": [None, ["b", "c"], ["a"]],
        "trial": [2, 3, 1],
    }


def test_carried_columns_keep_their_types():
    when = [datetime(2026, 1, day, tzinfo=UTC) for day in (1, 2, 3)]
    others = {"when": when, "kind": pd.Categorical(list("aba")), "count": pd.array([1, None, 3])}
    frame = pd.DataFrame(THREE | others, index=[9, 9, 4])
    expected = frame[list(others)].iloc[[1, 2, 0]].reset_index(drop=True)
    pd.testing.assert_frame_equal(fitted().rerank(frame, strength=0)[list(others)], expected)
    arrow = pa.Table.from_pandas(frame, preserve_index=False)
    assert fitted().rerank(arrow, strength=0).select(others) == arrow.select(others).take([1, 2, 0])


def test_carried_columns_go_through_csv_as_they_were(tmp_path):
    others = {"code": ["007", "1.50", "=1+1"], "tags": [["é"], None, []]}
    write_table(pl.DataFrame(THREE | others), tmp_path / "in.csv")
    lists = fitted().rerank(tmp_path / "in.csv", strength=0)
    assert lists.select(*others).rows() == [("1.50", None), ("=1+1", "[]"), ("007", '["é"]')]


def test_explain_and_verdict_go_by_request(caplog):
    model, table = pages.model(), pages.requests(pages.rng())
    lists = pages.by_request(model.rerank(table))
    first = table.filter(user_id=17)["slate_id"][0]
    for slate, expected in (("a", "a"), ("b", "b"), (None, first)):
        explained = model.explain(17, table, slate_id=slate)["items_after"].explode().drop_nulls()
        assert set(explained) == set(lists[17, expected]["item_id"])
    assert "2 requests of user 17" in caplog.text
    with pytest.raises(ur.InputError, match="no row for user 17 with the slate id 'c'"):
        model.explain(17, table, slate_id="c")
    once = table.filter(user_id=17, slate_id="a")
    twice = pl.concat([once, once.with_columns(slate_id=pl.lit("b"))])
    assert model.verdict(twice).gain.value == pytest.approx(model.verdict(once).gain.value)
    assert "Worked out for 8 lists" in ur.report(model, candidates=table).html


def test_a_context_reaches_the_method_from_a_keyword_or_a_column(monkeypatch, caplog):
    model, seen = pages.model(), []

    def spy(name, read):
        original = getattr(Dose, name)
        monkeypatch.setattr(Dose, name, lambda *x: seen.append(read(x).tolist()) or original(*x))

    def codes(call, *arguments, **keywords):
        seen.clear()
        call(*arguments, **keywords)
        return seen[-1]

    spy("rerank", lambda x: x[2].context)
    spy("predict", lambda x: x[2].context)
    spy("recommend", lambda x: x[4].contexts)
    search = {"context": {"Surface": " search"}}
    cells = ["home", None, None, None, "new", "new", "home", "search"]
    table = {"user_id": np.arange(8) // 2, "item_id": range(8), "score": range(8), "surface": cells}
    assert codes(model.rerank, table, **search) == [[0], [1], [-1], [-1]]
    assert "1 of 4 lists have several values" in caplog.text
    assert codes(model.predict, table, **search) == [[0], [1], [1], [-1], [0], [1]]
    for call in (model.rerank, model.verdict, model.plan_trial):
        assert codes(call, THREE, **search) == [[1]]
    for call in (model.recommend, model.effects, model.explain):
        assert codes(call, 0, **search) == [1]
    assert codes(model.rerank_one, 0, [1], [1], context={"surface": "new"}) == [[-1]]
    with pytest.raises(ur.InputError, match=r"names 'surfce'.*'surface'"):
        model.recommend(0, context={"surfce": "home"})


def test_a_model_with_no_context_ignores_one(caplog):
    assert fitted().rerank(THREE, context={"surface": "home"}).equals(fitted().rerank(THREE))
    assert "so it ignores any" in caplog.text


@pytest.mark.parametrize(
    "cells",
    [[" a  b", "e\u0301", "7.0", "", None], [7.0, 0.5, float("nan")], [True, False], [-1, 2**40]],
)
def test_one_request_reads_a_cell_as_a_table_does(cells):
    names, codes = read_cells(column(cells))
    assert list(map(label_of, cells)) == [names.series[k] if k >= 0 else "" for k in codes.tolist()]


def test_one_request_codes_a_context_as_a_table_does():
    given = {"day": ["mon", "tue"] * 50, "hour": np.arange(100) / 4}
    features = [Feature.learn(name, column(x), several=False) for name, x in given.items()]
    asked = {"day": ["tue", "sun", None, "mon"], "hour": [2.25, 99.0, None, 2.3]}
    table = read_contexts(features, list(map(column, asked.values())), np.arange(4), 4, None)
    assert table.tolist() == [[1, 2], [-1, 11], [-1, -1], [0, 3]]
    for row, codes in zip(pl.DataFrame(asked).to_dicts(), table.tolist(), strict=True):
        assert code_context(features, row).tolist() == codes
