"""Workers that are forked from a process which holds a model, as gunicorn's --preload does."""

import os
import subprocess
import sys
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from small_models import world

import upliftrec as ur
from upliftrec.data.ids import Ids
from upliftrec.data.tables import open_table
from upliftrec.data.times import plain_times, seconds

SCRIPT = """
import faulthandler, os, sys, time
from datetime import datetime
import numpy as np
import upliftrec as ur

ROWS = {"user_id": ["a", "b"], "item_id": ["c", "d"], "click": [0, 1], "rank": [1, 1]}

def online(model):
    ids, rows = ["i1", "i2", "i3", "new"], {"item_id": ["i4", "i5"], "click": [1, 0]}
    times = ["2031-01-01T10:00:00Z", "2031-01-01T10:00:00.250+01:00"]
    calls = [
        {"categories": {"new": "c1|c2"}, "at": times[0], "pinned": ["i3"], "jitter": 1},
        {"categories": [None, None, None, ["c1", "other"]], "exclude": "seen", "trial": 1},
        {"recent": rows | {"timestamp": times, "slate_id": ["a", "b"]}},
        {"recent": rows | {"timestamp": np.array(["2031-01-01", "2031-01-02"], "datetime64[s]")}},
        {"recent": rows | {"user_id": ["u0", "u1"], "timestamp": [datetime(2031, 1, 1)] * 2}},
        {"recent": [{"item_id": "new", "click": True, "category": "c1", "timestamp": times[0]}]},
        {"recent": rows | {"item_id": ["i4", "new"], "slate_id": ["a", "b"]}},
        {"recent": rows | {"surface": ["home", "new"]}, "context": {"surface": "home"}},
        {"facets": {"maker": {"new": "m1"}}, "max_per": {"maker": 1}, "above": ["i9"]},
    ]
    lists = [model.rerank_one(who, ids, [4, 3, 2, 1], 3, seed=0, **x)
             for x in calls for who in ("u0", "stranger", None) if who or "jitter" not in x]
    return [(x.item_ids.tolist(), x.categories, x.unknown_items) for x in lists]

def tables(model):
    return model.recommend(["u0"]).rows()

def refusals(model):
    calls = [tables, lambda _: ur.Log(sys.argv[2]), lambda m: m.effects(), ur.report,
             lambda m: m.with_items({"item_id": ["i1"]}), lambda _: ur.simulate(users=10),
             lambda _: ur.Log(ROWS), lambda _: ur.split(ROWS), lambda _: ur.evaluate(ROWS, ROWS)]
    for k, call in enumerate(calls):
        start = time.monotonic()
        try:
            call(model)
        except RuntimeError as error:
            assert "forked" in str(error) and (k == 0 or time.monotonic() - start < 1)
        else:
            raise AssertionError(k)
    return ur.load(sys.argv[1]).categories

def in_child(model, *calls):
    reading, writing = os.pipe()
    if not (child := os.fork()):
        faulthandler.dump_traceback_later(120, exit=True)
        os.write(writing, repr([call(model) for call in calls]).encode())
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    return os.read(reading, 1 << 16).decode()

model = ur.load(sys.argv[1])
assert in_child(model, online, tables) == repr([online(model), tables(model)])
today = model.with_items(sys.argv[2])
assert in_child(today, online, refusals) == repr([online(today), model.categories])
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system does not fork")
def test_a_forked_worker_answers_or_says_at_once_that_it_cannot(tmp_path):
    item = {"item_id": pl.format("i{}", "item_id")}
    log = world().log.with_columns(**item, user_id=pl.format("u{}", "user_id"))
    log = log.with_columns(surface=pl.when(pl.col("slate_id") % 2 > 0).then(pl.lit("home")))
    maker = pl.format("m{}", pl.col("item_id") % 9)
    world().items.with_columns(**item, maker=maker).write_parquet(
        items := tmp_path / "items.parquet"
    )
    ur.UpliftRec().fit(ur.Log(log, items, context="surface", facets="maker")).save(
        tmp_path / "model"
    )
    command = [sys.executable, "-c", SCRIPT, tmp_path / "model", items]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def column(values):
    return open_table({"x": values}, "the table").column("x")


@pytest.mark.parametrize(
    "values",
    [
        [3, -1, 3, 2**63 - 1],
        ["b", "10", "007", "9", "b", "é", " z", str(2**63)],
        ["7", "8"],
        np.array([5, 2], np.uint8),
        np.array(["b", "a"]),
    ],
    ids=str,
)
def test_a_few_ids_are_read_as_a_table_of_them_is(values):
    (few, codes), (ids, expected) = Ids.read_few(column(values)), Ids.of(pl.Series(values))
    assert few.series.equals(ids.series, check_dtypes=True) and np.array_equal(codes, expected)


def test_a_few_times_are_read_as_a_table_of_them_is():
    for values in (
        ["2024-03-04", "2024-03-04 15:30", "2024-03-04T15:30:01.123456789"],
        ["2024-03-04T15:30:00Z", "2024-03-04 15:30:00.5+05:30", "2024-03-04T15:30-08"],
        [datetime(2024, 3, 4, 15, 30), datetime(1960, 1, 1)],
        [datetime(2024, 3, 4, tzinfo=UTC)],
        np.array(["2024-03-04T01:02:03.5"], "datetime64[ns]"),
    ):
        expected = seconds(column(pl.Series(values)))
        np.testing.assert_allclose(plain_times(values), expected, rtol=0, atol=1e-6)
    for values in (["2024-03-04T15:30Z", "2024-03-04T15:30"], ["2024-03-04", None], ["2024-W10-1"]):
        assert plain_times(values) is None
