from dataclasses import fields
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import upliftrec as ur
from upliftrec.data.cells import split_cells
from upliftrec.data.order import group_rows, sort_within_users
from upliftrec.data.rows import LogReader


def rows(count, **columns):
    return {
        "user_id": [1] * count,
        "item_id": list(range(count)),
        "click": [k % 2 for k in range(count)],
    } | columns


def categories(log):
    names, sets = log.categories.series.to_list(), log.catalog.categories.per_item()
    return [[names[code] for code in sets[item]] for item in range(len(sets))]


def random_log(seed, count=3000):
    rng = np.random.default_rng(seed)
    sizes = {"user_id": 9, "item_id": 4, "click": 2, "slate_id": 12, "timestamp": 40, "position": 2}
    frame = pl.DataFrame({name: rng.integers(0, size, count) for name, size in sizes.items()})
    return frame.with_columns(
        pl.col("timestamp") - 20.0, pl.col("slate_id") * 2**55, score=rng.integers(-4, 4, count) / 2
    )


@pytest.mark.parametrize("without", [(), ("slate_id",), ("timestamp",), ("position",)])
@pytest.mark.parametrize("count", [60, 3000, 150_000])
def test_order_equals_a_plain_sort(without, count):
    frame = random_log(0, count).drop(without)
    keys = [
        x for x in ("slate_id", "timestamp", "position", "item_id", "click", "score") if x in frame
    ]
    first = (
        [pl.col("timestamp").min().over("user_id", "slate_id")]
        if keys[:2] == ["slate_id", "timestamp"]
        else []
    )
    expected, grouped = frame.sort("user_id", *first, *keys), frame.sort("user_id")
    names = {"slate_id": "slate", "timestamp": "time", "item_id": "item", "click": "outcome"}
    arrays = {names.get(name, name): grouped[name].to_numpy().copy() for name in keys}
    sort_within_users(group_rows(grouped["user_id"].cast(pl.Int32).to_numpy(), 9)[0], arrays)
    for name in keys:
        assert (arrays[names.get(name, name)] == expected[name].to_numpy()).all()


def test_shuffled_rows_and_parts_of_a_log_give_the_same_arrays():
    frame = random_log(1).with_columns(pl.format("s{}", "slate_id"), device=pl.col("timestamp") % 3)
    log = ur.Log(frame, context="device")
    shuffled = ur.Log(frame.sample(fraction=1, shuffle=True, seed=0), context="device").impressions
    reader = LogReader(frame.filter(pl.col("user_id") >= 6), log.columns)
    (users, user), (items, item) = reader.users(), reader.items()
    part = reader.impressions(user, len(users), log.items.find(items)[item], 4, log.contexts)
    for field in fields(part):
        whole = log.impressions
        assert np.array_equal(getattr(shuffled, field.name), getattr(whole, field.name))
        assert np.array_equal(
            getattr(part, field.name), getattr(whole.users_between(6, 9), field.name)
        )


def test_without_time_or_slates_rows_keep_their_order_and_their_repeats():
    log = ur.Log({"user_id": [2, 1, 2, 2], "item_id": [9, 5, 5, 9], "click": [1, 0, 0, 0]})
    assert log.impressions.item.tolist() == [0, 1, 0, 1]
    assert log.impressions.outcome.tolist() == [0, 1, 0, 0]


LATE, EARLY = 1_711_276_200, 1_709_546_400  # 24 March 2024 at 10:30, and 4 March at 10:00, UTC.


@pytest.mark.parametrize(
    "times",
    [
        *([LATE * unit, EARLY * unit] for unit in (1, 1.0, 10**3, 10**6, 10**9)),
        [LATE, EARLY * 1000],
        [str(LATE), str(EARLY)],
        [20240324103000, 20240304100000],
        [datetime.fromtimestamp(x, UTC) for x in (LATE, EARLY)],
        pd.to_datetime(pd.Series([LATE, EARLY]), unit="s"),
        ["2024-03-24T10:30:00", "2024-03-04 10:00"],
        ["2024-03-24T10:30:00.000Z", "2024-03-04T12:00:00+02:00"],
        ["2024-03-24 10:30:00 UTC", "2024-03-04 05:00:00-05"],
        ["24/03/2024 10:30", "04/03/2024 10:00"],
        ["3/24/24 10:30 AM", "3/4/24 10:00 AM"],
        ["24 March 2024 10:30", "Mar 4, 2024, 10:00"],
    ],
    ids=str,
)
def test_times_in_any_form(times):
    assert ur.Log(rows(2, timestamp=times)).impressions.time.tolist() == [EARLY, LATE]


def test_a_spreadsheets_serial_dates(tmp_path):
    pl.DataFrame(rows(2, timestamp=[45375.4375, 45355.41666666667])).write_csv(tmp_path / "a.csv")
    assert ur.Log(tmp_path / "a.csv").impressions.time.tolist() == [EARLY, LATE]


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"timestamp": ["03/04/2024", "05/04/2024"]}, {}, "ambiguous date.*03/04/2024"),
        ({"timestamp": ["2024-03-04 10:00Z", "2024-03-04 10:00"]}, {}, "no time zone.*row 2"),
        ({"timestamp": ["2024-03-04", "soon"]}, {}, "not a time.*row 2"),
        ({"timestamp": [1, None]}, {}, 'row 2.*`time=""`'),
        ({"position": [1, -1]}, {}, "whole number.*row 2"),
        ({"click": [1, 5]}, {}, "`threshold=`"),
        ({"click": [1.0, float("nan")]}, {"threshold": 1}, "NaN.*row 2"),
        ({"watch": [1, -2]}, {"reward": "watch"}, "negative reward.*row 2"),
        ({}, {"rating": "click"}, "needs `threshold=`"),
        ({}, {"click": "click", "reward": "click"}, "Give only one"),
        ({}, {"slate": "page"}, "no column 'page'.*`slate=`"),
        ({}, {"category": "genre"}, "no column 'genre'.*`category=`"),
        ({}, {"items": {"item_id": [0]}, "features": "color"}, "items table has no column 'color'"),
        ({}, {"items": {"item_id": ["a7"]}}, "no item id matches.*'a7'.*log has 0"),
    ],
)
def test_bad_logs(columns, options, message):
    with pytest.raises(ur.InputError, match=message):
        ur.Log(rows(2, **columns), **options)


@pytest.mark.parametrize(("click", "found"), [(1, "only clicks"), (0, "no clicks")])
def test_training_needs_both_outcomes(click, found):
    with pytest.raises(ur.InputError, match=f"{found}.*both outcomes"):
        ur.Log(rows(2, click=[click] * 2)).training()


def test_outcomes():
    table = rows(3, score=pl.Series([0.1, 0.7, 4], dtype=pl.Float32), timestamp=["?"] * 3)
    rated = ur.Log(table, rating="score", threshold=0.7, time="").impressions
    assert (rated.kind, rated.outcome.tolist(), rated.score, rated.time) == (
        "rating",
        [0, 1, 1],
        None,
        None,
    )
    assert rated.rating == pytest.approx([-0.6, 0, 3.3])
    rewarded = ur.Log(table, reward="score", time="").impressions
    assert (rewarded.kind, rewarded.outcome) == ("reward", pytest.approx([0.1, 0.7, 4]))


def test_a_click_was_viewed_and_empty_jitter_is_none():
    log = ur.Log(rows(3, viewed=["no", "no", "yes"], jitter=[None, -1, 1])).impressions
    assert (log.viewed.tolist(), log.jitter.tolist()) == ([False, True, True], [0, -1, 1])


@pytest.mark.parametrize(
    ("cells", "separator"),
    [
        (["9|27", "9", None], None),
        (["27 | 9|9|", " 9 ", ""], None),
        (["[27, 9]", "[9]", "[]"], None),
        (["['27', '9']", '["9"]', "[ ]"], None),
        (["[27  9]", "{9}", "{}"], None),
        (["27,9", "9.0", None], ","),
        ([[27, 9], [9], []], None),
        ([["27", "9", None], ["9"], None], None),
        (pd.Series([[27, 9], "9", np.nan]), None),
    ],
)
def test_several_categories(cells, separator):
    log = ur.Log(rows(3), {"item_id": [0, 1, 2], "category": cells}, category_sep=separator)
    assert categories(log) == [["9", "27"], ["9"], ["(none)"]]


def test_category_names_keep_their_punctuation():
    assert split_cells(["""['Food, fast', "Children's"]"""], None) == [("Children's", "Food, fast")]
    assert split_cells(["[new] toys|R&B, soul"], None) == [("R&B, soul", "[new] toys")]
    assert split_cells(["cafe\u0301|caf\u00e9"], None) == [("caf\u00e9",)]


def test_category_parser_fuzz():
    rng = np.random.default_rng(0)
    alphabet = [*"[]{}|,;'\" \\\t\n\0ab7.-$^*(é😀", "nan", "(none)"]
    for separator in (None, ",", ".", "||"):
        cells = [
            "".join(alphabet[k] for k in rng.integers(len(alphabet), size=rng.integers(9)))
            for _ in range(3000)
        ]
        items = {"item_id": range(len(cells)), "category": cells}
        log = ur.Log(rows(2), items, category_sep=separator)
        for part in (
            log.catalog,
            log.catalog.categories,
            log.catalog.categories.sets,
            log.categories,
        ):
            part.check()
        found = categories(log)
        assert all(name and name == name.strip() for names in found for name in names)
        assert [list(x or ["(none)"]) for x in split_cells(cells, separator)] == found


@pytest.mark.parametrize(
    "cell", ["|".join(map(str, range(2000))), "[" * 200_000, "x" * 5000], ids=len
)
def test_absurd_category_cells_are_refused(cell):
    with pytest.raises(ur.InputError, match="row 2"):
        ur.Log(rows(2), {"item_id": [0, 1], "category": ["a", cell]})


def test_where_categories_come_from(caplog):
    own = rows(3, item_id=[0, 1, 0], category=["a", "b", "c"])
    assert categories(ur.Log(own)) == [["a", "c"], ["b"]]
    assert categories(ur.Log(own, {"item_id": [1, 5]})) == [["a", "c"], ["b"], ["(none)"]]
    assert not ur.Log(rows(2)).catalog.categorised
    items = {"item_id": [5, 1, 1], "category": ["x", "y", "z"]}
    assert categories(ur.Log(own, items)) == [["(none)"], ["y", "z"], ["x"]]
    assert "lacks 1 of the log's 2 items" in caplog.text


def test_a_total_below_the_items_is_not_an_item(tmp_path):
    (tmp_path / "items.csv").write_text("item_id,price\n0,2\n1,3\nTotal,5\n")
    with pytest.raises(ur.InputError, match=r"row 4 \('Total'\)"):
        ur.Log(rows(2), tmp_path / "items.csv")


@pytest.mark.parametrize("as_csv", [False, True])
def test_features_and_contexts_are_binned_only_when_they_have_many_values(tmp_path, as_csv):
    table = pl.DataFrame(rows(101, price=[*range(100), None], hour=[k % 24 for k in range(101)]))
    if as_csv:
        table.write_csv(table := tmp_path / "log.csv")
    log = ur.Log(table, features="price, hour", context=["hour", "price"])
    assert log.catalog.n_features == log.impressions.n_contexts == 34
    assert [log.catalog.features[item].tolist() for item in (0, 99, 100)] == [
        [0, 10],
        [9, 13],
        [14],
    ]
    assert log.impressions.context[[0, 99, 100]].tolist() == [[0, 24], [3, 33], [4, -1]]


def test_a_word_among_a_features_numbers_is_refused(tmp_path):
    pl.DataFrame(rows(50, price=[*map(str, range(49)), "#DIV/0!"])).write_csv(tmp_path / "a.csv")
    with pytest.raises(ur.InputError, match=r"row 51 \('#DIV/0!'\)"):
        ur.Log(tmp_path / "a.csv", features="price")


def test_other_tables_take_the_logs_codes_under_either_name(caplog):
    log = ur.Log(
        {"who": ["a", "b"], "what": [5, 7], "ratio": [3, 1]},
        user="who",
        item="what",
        click="ratio",
        threshold=2,
    )
    data = log.training(
        user_features={"who": ["b", "z"], "age": ["old", "young"]},
        random_log={"user_id": ["b", "z"], "item_id": [5, 5], "click": [1, 0]},
        validation={"who": ["a"], "item_id": [7]},
    )
    assert data.user_features.lengths.tolist() == [0, 1]
    assert (data.random_log.indptr.tolist(), data.random_log.outcome.tolist()) == ([0, 0, 1], [1])
    assert (data.validation[0].tolist(), data.validation[1].tolist()) == ([1], [])
    assert "left out 1 of 2 rows" in caplog.text


@pytest.mark.parametrize("spelling", ["${}.50", "{} kg", "{}%"])
def test_a_features_numbers_with_units_do_not_pass_for_labels(spelling, tmp_path):
    items = pl.DataFrame({"item_id": range(40), "price": map(spelling.format, range(40))})
    items.write_csv(tmp_path / "items.csv")
    log = {"user_id": [1], "item_id": [1], "click": [1]}
    with pytest.raises(ur.InputError, match="40 rows have a number with a unit"):
        ur.Log(log, tmp_path / "items.csv", features="price")


def test_user_features_need_rows_but_no_order_of_columns():
    log = ur.Log({"user_id": [1, 2], "item_id": [1, 1], "click": [1, 0]})
    table = pl.DataFrame({"user_id": [1, 2], "age": [20, 30], "country": ["fr", "de"]})
    first, second = (log.training(0, x).user_features for x in (table, table[:, ::-1]))
    assert first.values.tolist() == second.values.tolist()
    with pytest.raises(ur.InputError, match="has no rows"):
        log.training(0, table.clear())
