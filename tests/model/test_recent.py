"""What `recent` counts: not the rows that the fit saw, but items that it never did."""

from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from dose_worlds import fit, fitted, world

import upliftrec as ur
from upliftrec.data.bookmarks import bookmarks, since
from upliftrec.data.columns import Columns
from upliftrec.data.ids import Ids
from upliftrec.data.request import read_request
from upliftrec.data.rows import LogReader

NOW = 1_800_000_000
ITEMS = Ids.of(range(50))[0]
CODES = np.arange(50, dtype=np.int32)[::-1].copy()


def read(rows, columns=Columns()):  # noqa: B008
    reader = LogReader(rows, columns)
    items, item = reader.items()
    return reader.impressions(0 * item, 1, CODES[ITEMS.find(items)][item], 50)


@pytest.mark.parametrize("dropped", [(), ("timestamp",), ("slate_id",)])
def test_rows_that_the_fit_saw_do_not_count_twice(dropped):
    simulated = world("repeats")
    model = fit(simulated, log := simulated.log.drop(dropped))
    candidates = simulated.candidates(40)
    new = simulated.visit(model.rerank(candidates))[0].drop(dropped)
    plain, fresh = (model.rerank(candidates, recent=x) for x in (None, new))
    assert not fresh.equals(plain)
    assert model.rerank(candidates, recent=log).equals(plain)
    overlapping = pl.concat([log.group_by("user_id").tail(15), new], how="diagonal_relaxed")
    assert model.rerank(candidates, recent=overlapping).equals(fresh)


def test_a_new_slate_of_the_same_day_counts_and_so_does_a_reused_id():
    day = {"item_id": [1, 2], "click": [0, 0], "slate_id": ["a", "a"], "timestamp": [NOW] * 2}
    marks, user = bookmarks(read(day), 1), np.zeros(1, int)
    more = {"item_id": [1, 2, 1], "click": [0] * 3, "slate_id": list("aab"), "timestamp": [NOW] * 3}
    assert len(since(marks, user, read(more))) == 1
    assert len(since(marks, user, read(day | {"timestamp": [NOW + 1] * 2}))) == 2
    assert len(since(marks, user, read({"item_id": [8], "click": [0], "slate_id": ["a"]}))) == 1
    assert len(since(marks, user - 1, read(day))) == 2


def test_a_new_item_that_was_passed_over_gives_way():
    model = fitted("repeats")[1]
    ids, scores = [9001, 9002], [1.0, 0.9]
    recent = {"item_id": [9001] * 3, "click": [0] * 3, "slate_id": [-3, -2, -1]}
    for rows, best in ((None, 9001), (recent, 9002)):
        one = model.rerank_one(5, ids, scores, 1, rows, score_kind="value")
        assert one.item_ids.tolist() == [best] and one.unknown_items == 2
        table = rows and rows | {"user_id": [5] * 3}
        candidates = {"user_id": [5] * 3, "item_id": [*ids, 0], "score": [*scores, 0.0]}
        lists = model.rerank(candidates, 1, recent=table, score_kind="value")
        assert lists["item_id"].to_list() == [best]
    assert model.rerank_one(5, ids, scores, 2, recent, exclude="seen").item_ids.tolist() == [9002]


def test_new_items_teach_the_category_that_comes_with_them():
    model = fitted("repeats")[1]
    recent = {"user_id": [-1] * 6, "item_id": range(9000, 9006), "click": [1] * 6}
    pairs = {
        "user_id": [-1],
        "item_id": [world("repeats").items.filter(category="c1")["item_id"][0]],
    }
    same, other = (
        model.predict(pairs, recent=recent | {"category": [name] * 6})["prediction"].item()
        for name in ("c1", "c2")
    )
    assert same > 1.2 * other


def test_ids_of_another_kind_are_still_refused():
    recent = {"user_id": [1], "item_id": ["sku-1"], "click": [1]}
    with pytest.raises(ur.InputError, match="no item id matches"):
        fitted("repeats")[1].recommend([1], recent=recent)


@pytest.mark.parametrize("seed", range(40))
def test_the_quick_reader_gives_what_the_general_one_does(seed):
    rng = np.random.default_rng(seed)
    slate = rng.integers(4, size=12)
    times = NOW + rng.integers(3, size=4)[slate] * 60
    forms = {
        "slate_id": [slate, slate - 2, slate * 2**40, [f"r{x}" for x in slate], slate.astype(str)],
        "timestamp": [
            times,
            times + 0.5,
            [datetime.fromtimestamp(x, UTC).isoformat() for x in times],
        ],
        "position": [rng.permutation(12)],
        "viewed": [rng.random(12) < 0.7],
        "score": [rng.normal(size=12)],
        "user_id": [[7] * 12],
    }
    rows = {"item_id": rng.permutation(50)[:12], "click": rng.integers(2, size=12)}
    rows |= {name: x[rng.integers(len(x))] for name, x in forms.items() if rng.random() < 0.7}
    if seed % 2:
        rows = {name: np.asarray(x).tolist() for name, x in rows.items()}
    quick, general = read_request(rows, Columns(), 7, ITEMS, CODES), read(rows)
    for name, value in vars(general).items():
        assert np.array_equal(getattr(quick, name), value), name
        assert np.asarray(getattr(quick, name)).dtype == np.asarray(value).dtype, name


@pytest.mark.parametrize(
    "fault",
    [
        {"click": [2, 0]},
        {"click": [None, 0]},
        {"click": [1]},
        {"timestamp": [np.nan, NOW]},
        {"timestamp": [NOW * 1000] * 2},
        {"timestamp": ["03/04/2027"] * 2},
        {"position": [1.5, 2]},
        {"score": [np.inf, 0]},
        {"slate_id": [1, None]},
        {"slate_id": [1, 1.5]},
        {"slate_id": ["7", "007"]},
        {"item_id": [1, 99]},
        {"user_id": [7, 8]},
    ],
    ids=str,
)
def test_the_quick_reader_leaves_anything_doubtful_to_the_general_one(fault):
    rows = {"item_id": [1, 2], "click": [1, 0]}
    assert len(read_request(rows, Columns(), 7, ITEMS, CODES)) == 2
    assert read_request(rows | fault, Columns(), 7, ITEMS, CODES) is None
