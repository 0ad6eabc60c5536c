"""The same log as rows, as requests and as events."""

import json
from dataclasses import asdict, replace
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from layouts import LAYOUTS, small_log
from small_models import fitted

import upliftrec as ur
from upliftrec.data.output import write_table
from upliftrec.data.tables import Column

T = 1_700_000_000


def arrays(log, without=("slate",)):
    """Slate ids may differ, but not where slates start."""
    found = asdict(replace(log.impressions, **dict.fromkeys(without)))
    return {name: np.asarray(x).tolist() for name, x in found.items()}


def clicked(log):
    return log.impressions.outcome.astype(int).tolist()


@cache
def plain():
    return ur.Log(small_log())


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("form", ["frame", "pandas", "dicts", "csv", "jsonl", "parquet"])
def test_every_layout_in_every_form_is_the_same_log(layout, form, tmp_path):
    def saved(frame, name):
        if frame is None or form == "frame":
            return frame
        if form in ("pandas", "dicts"):
            return frame.to_pandas() if form == "pandas" else frame.to_dicts()
        write_table(frame.sample(fraction=1, shuffle=True, seed=0), tmp_path / f"{name}.{form}")
        return tmp_path / f"{name}.{form}"

    table, clicks = LAYOUTS[layout](small_log())
    log = ur.Log(saved(table, "log"), clicks=saved(clicks, "clicks"))
    assert arrays(log) == arrays(plain())
    if log.impressions.slate is not None:
        assert (np.diff(log.impressions.slate) != 0).tolist() == (
            np.diff(plain().impressions.time) != 0
        ).tolist()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_other_tables_are_read_as_the_log_is(layout):
    rows, items = small_log(), {"item_id": range(30), "category": ["a", "b", "c"] * 10}
    is_late = pl.col("slate_id") % 4 == 3
    early, late = (LAYOUTS[layout](rows.filter(x)) for x in (~is_late, is_late))
    model = ur.UpliftRec().fit(ur.Log(early[0], items, clicks=early[1]))
    late, flat = ur.table(late[0], clicks=late[1]), rows.filter(is_late)
    lists = model.recommend(recent=flat)
    assert model.recommend(recent=late).equals(lists)
    assert not model.recommend().equals(lists)
    if "own rows" not in layout:  # Those are told from a plain log only by a fit.
        assert ur.evaluate(lists, late).equals(ur.evaluate(lists, flat))
        held = ur.split(late, by="time", fraction=0.5)[1]
        assert arrays(ur.Log(held)) == arrays(ur.Log(ur.split(flat, by="time", fraction=0.5)[1]))


def test_a_requests_recent_rows_may_be_events_lists_or_copies():
    def ranked(**recent):
        found = fitted().rerank_one(1, [1, 2, 3, 4], [4, 3, 2, 1], recent=recent, exclude="clicked")
        return list(found.item_ids)

    assert ranked(item_id=[1, 2], click=[0, 0]) != (
        expected := ranked(item_id=[1, 2], click=[0, 1])
    )
    assert ranked(item_id=[1, 2, 2, 3], event=["impression"] * 2 + ["click"] * 2) == expected
    assert ranked(items=[[1, 2]], clicks=[[2]]) == ranked(impressions=["1-0 2-1"]) == expected
    with pytest.MonkeyPatch.context() as patch:  # A forked worker must not call Polars.
        patch.delattr(Column, "values")
        assert ranked(items=[[1, 2]], clicks=[[2]], timestamp=[2 * T]) == expected
        events = {"event": ["show", "show", "click"], "slate_id": [*"aaa"], "user_id": [1] * 3}
        assert ranked(item_id=[1, 2, 2], timestamp=[2 * T] * 3, **events) == expected
    assert ranked(item_id=[1, 2], click=[None, 1], score=[None, 0.5]) == expected
    assert ranked(item_id=[1, 2, 2], click=[0, 0, 1], slate_id=[900] * 3) == expected


def test_a_click_goes_to_the_latest_earlier_impression_and_the_rest_are_counted(caplog):
    shown = {"user_id": [1, 1, 1, 2], "item_id": 7, "timestamp": [T, T + 50, T + 99, T + 9]}
    shown["item_id"] = [7] * 4
    clicks = {
        "user_id": [1, 1, 1, 2, 3],
        "item_id": ["7"] * 5,
        "timestamp": [T + 50, T + 60, T + 98, T, T + 99],
    }
    assert clicked(ur.Log(shown, clicks=clicks)) == [0, 1, 0, 0]
    assert "2 of 5 clicks match no impression" in caplog.text
    with pytest.raises(ur.InputError, match="5 of 5 clicks match no impression"):
        ur.Log(shown, clicks=clicks | {"item_id": ["sku7"] * 5})
    assert clicked(ur.Log(shown, clicks={"user_id": [2], "item_id": [7]})) == [0, 0, 0, 1]
    with pytest.raises(ur.InputError, match="neither slate nor time"):
        ur.Log(shown, clicks={"user_id": [1], "item_id": [7]})


def test_a_slate_id_decides_over_times_and_needs_no_user():
    shown = {"user_id": [1, 1, None], "item_id": [7] * 3, "slate_id": list("abc")}
    shown["timestamp"] = [T, T + 50, T]
    clicks = {"item_id": [7, 7], "slate_id": ["a", "c"], "timestamp": [T + 60, T - 1]}
    assert clicked(ur.Log(shown, clicks=clicks)) == [1, 0, 1]
    with pytest.raises(ur.InputError, match="slate id that several users have"):
        ur.Log(shown | {"user_id": [1, 2, 3], "slate_id": list("aac")}, clicks=clicks)


def test_kinds_of_event(caplog):
    def read(kinds, **words):
        rows = {"user_id": [1] * 4, "item_id": [7, 8, 8, 7], "event_type": kinds.split()}
        return clicked(ur.Log(rows, **words))

    assert read("View View Click purchase") == read("impression impression click view") == [0, 1]
    assert "1 of 'purchase'" in caplog.text
    assert read("a a b c", impression_event="a", click_event="b,c") == [1, 1]
    for kinds, message in [
        ("a a b c", "known as an impression.*'a', 'b', 'c'.*`impression_event=`"),
        ("click click click buy", "known as an impression"),
        ("show show buy buy", "known as a click.*`click_event=`"),
        ("click click show show", "match no impression"),
    ]:
        with pytest.raises(ur.InputError, match=message):
            read(kinds)


def test_rewards_come_from_the_clicks():
    stream = {"user_id": [1] * 3, "item_id": [7, 8, 8], "event": ["show", "show", "click"]}
    stream["watched"] = [None, None, 30.5]
    assert ur.Log(stream, reward="watched").impressions.outcome.tolist() == [0, 30.5]
    assert clicked(ur.Log(stream, click="watched", threshold=10)) == [0, 1]


def test_rows_of_their_own_may_hold_rewards_or_have_no_times():
    own = LAYOUTS["own rows by time"](small_log())[0]
    log = ur.Log(watched := own.rename({"click": "secs"}).cast({"secs": float}), reward="secs")
    assert clicked(log) == clicked(plain())
    assert log.align(watched).outcome.tolist() == clicked(plain())
    bare = ur.Log(own.sort("timestamp").select("user_id", "item_id", "click"))
    assert clicked(bare) == clicked(plain())


def test_a_plain_log_is_not_taken_for_events():
    labelled = small_log().with_columns(
        event=pl.when(click=1).then(pl.lit("click")).otherwise(pl.lit("view")), items=[1, 2]
    )
    assert arrays(ur.Log(labelled)) == arrays(plain())
    rng = np.random.default_rng(0)  # A feed that keeps coming back to a few items.
    feed = {"user_id": [1] * 400, "item_id": rng.integers(5, size=400)}
    feed |= {"click": rng.random(400) < 0.2, "timestamp": T + 10 * np.arange(400)}
    assert len(ur.Log(feed)) == len(ur.Log(feed, time="")) == 400


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"items": [[1, 2], None], "clicks": [[], []]}, "no list of items, first in row 2"),
        ({"items": [[1], [2, None]], "clicks": [[], []]}, "no id, first in row 2"),
        ({"items": [[1], [*range(10_001)]], "clicks": [[], []]}, "limit, first in row 2"),
        ({"items": [[5], [6, 7]], "clicks": [[5], []], "scores": [[1], [1]]}, "length.*row 2"),
        ({"items": [[5, 6], [6, 7]], "click": [1, 0]}, "match no impression"),
        ({"items": [[{"a": 1, "b": 2}]] * 2, "clicks": [[], []]}, 'item="items.a"'),
        ({"impressions": ["N1 N2", "N3 N4"]}, "no column 'click'"),
    ],
)
def test_bad_requests_name_the_cause(columns, message):
    for table in ({"user_id": [1, 2]} | columns, pl.DataFrame({"user_id": [1, 2]} | columns)):
        with pytest.raises(ur.InputError, match=message):
            ur.Log(table)


def test_columns_of_requests_may_be_named():
    table = {"user_id": [1, 1], "inview": [[5, 6], []], "chosen": [[6], None]}
    assert clicked(ur.Log(table, item="inview", click="chosen")) == [0, 1]
    records = [[{"sku": 5, "seller_id": 1, "secs": 0}, {"sku": 6, "seller_id": 1, "secs": 9}]]
    log = ur.Log({"user_id": [1], "products": records}, item="products.sku", reward="secs")
    assert (list(log.items.series), clicked(log)) == ([5, 6], [0, 9])


def test_an_empty_click_is_none_only_among_clicks():
    for cells in ([1, None], [1.0, np.nan], ["yes", ""], pd.array([True, None])):
        assert clicked(ur.Log({"user_id": [1, 1], "item_id": [7, 8], "click": cells})) == [1, 0]
    with pytest.raises(ur.InputError, match="no value, first in row 2"):
        ur.Log({"user_id": [1] * 3, "item_id": [7, 8, 9], "click": [1, None, 0]})


@pytest.mark.parametrize("without", [(), ("slate_id",), ("position",)])
def test_copies_of_rows_are_one_impression(without, caplog):
    rows = small_log().drop(without)
    copies = [
        rows[::7],
        *[rows.filter(click=1)[0]] * 3000,
        rows[::5].with_columns(pl.col("click") * 0),
    ]
    assert arrays(ur.Log(pl.concat([*copies, rows])), ()) == arrays(ur.Log(rows), ())
    assert f"{sum(map(len, copies)):,} rows repeated an item in its slate" in caplog.text


@pytest.mark.parametrize("kept", [("slate_id", "timestamp"), ()])
def test_a_flood_of_one_users_clicks_counts_once(kept, caplog):
    rows = small_log().select("user_id", "item_id", "click", *kept)
    flood = pl.concat([rows.filter(click=1)[0]] * 3000)
    flood = flood.with_columns(slate_id=1000 + pl.int_range(3000)).select(rows.columns)
    assert len(ur.Log(pl.concat([rows, flood]))) <= len(rows) + 1
    assert "clicked one item over and over" in caplog.text
    assert len(ur.Log(pl.concat([rows, flood[:30]]))) == len(rows) + 30


def test_an_anonymous_visitors_click_row_is_not_another_visitor():
    table = {"user_id": [None] * 3, "item_id": [7, 8, 8], "click": [0, 0, 1], "slate_id": [4] * 3}
    log = ur.Log(table | {"timestamp": [T, T, T + 5], "position": [1, 2, 2]})
    assert (log.impressions.n_users, clicked(log)) == (1, [0, 1])


@pytest.mark.parametrize("slate", [pl.lit(0), pl.col("user_id"), pl.col("slate_id") // 2])
@pytest.mark.parametrize("without", [(), ("position",)])
def test_slate_ids_that_cover_several_slates_give_way_to_times(slate, without, caplog):
    log = ur.Log(small_log().with_columns(slate_id=slate).drop(without)).impressions
    assert (log.item == ur.Log(small_log().drop(without)).impressions.item).all()
    assert log.slate is None or ((np.diff(log.slate) != 0) == (np.diff(log.time) != 0)).all()
    assert "slates come from the times" in caplog.text


def test_a_slate_that_loads_in_pieces_stays_whole(caplog):
    rows = small_log().with_columns(pl.col("timestamp") + pl.col("position") // 3 * 20)
    for table in (rows, rows.drop("position")):
        assert (ur.Log(table).impressions.slate == plain().impressions.slate).all()
    assert not caplog.text


@pytest.mark.parametrize("by", ["user", "time", "random"])
@pytest.mark.parametrize("ids", [{}, {"slate_id": 0}])
def test_split_keeps_slates_that_only_their_times_mark(by, ids):
    train, test = ur.split(small_log().drop("slate_id").with_columns(**ids), 0.3, by=by)
    assert train.join(test, ["user_id", "timestamp"]).is_empty()


def test_columns_that_look_useful_are_suggested(caplog):
    log = ur.Log(table := small_log().rename({"slate_id": "request_id", "position": "rank"}))
    assert list(log.used.values()) == ["user_id", "item_id", "click", "timestamp"]
    assert '`slate="request_id"` `position="rank"`' in caplog.text
    caplog.clear()
    ur.Log(table, slate="request_id", position="")
    assert not caplog.text


def test_categories_that_nearly_match_are_pointed_out(caplog):
    ur.Log(
        small_log(),
        {"item_id": range(30), "category": ["Jazz", "C", "C++", "jazz."] * 7 + ["", ""]},
    )
    assert "'Jazz' and 'jazz.' are kept apart" in caplog.text


def test_metaranks_events_carry_their_items(tmp_path):
    genres = [{"name": "year", "value": 1999}, {"name": "genres", "value": ["a", "b"]}]
    common = {"user": "u", "timestamp": str(T * 1000)}
    events = [
        {"event": "item", "id": "e1", "item": "7", "fields": genres},
        {"event": "ranking", "id": "r1", "items": [{"id": "7"}, {"id": "8"}]} | common,
        {"event": "ranking", "id": "r2", "items": [{"id": "8"}, {"id": "7"}]} | common,
        *(
            {"event": "interaction", "id": kind, "type": kind, "ranking": "r1", "item": item}
            | common
            for kind, item in (("click", "8"), ("purchase", "7"))
        ),
    ]
    (tmp_path / "events.jsonl").write_text("\n".join(map(json.dumps, events)))
    log = ur.Log(tmp_path / "events.jsonl", category="genres")
    assert (clicked(log), list(log.categories.series)) == ([0, 1, 0, 0], ["(none)", "a", "b"])


def test_ranklens_as_released_is_its_tables(data):
    folder = data / "ranklens"
    events = ur.Log(folder / "events.jsonl.gz", category="genres")
    tables = ur.Log(folder / "log.parquet", folder / "items.parquet")
    assert repr(asdict(events.catalog)) == repr(asdict(tables.catalog))
    assert arrays(events, ()) == arrays(tables, ())
    assert events.items.by_text == tables.items.by_text
