import numpy as np
import pandas as pd
import polars as pl
import pytest

import upliftrec as ur

LOG = pl.DataFrame(
    {
        "user_id": [None, 7, None, None, 7, None],
        "slate_id": [2, 2, 1, 2, 2, 1],
        "timestamp": [20, 20, 10, 21, 20, 10],
        "position": [0, 0, 0, 1, 1, 1],
        "item_id": [0, 1, 2, 3, 4, 5],
        "click": [1, 0, 0, 0, 1, 0],
    }
)


def items_by_person(log):
    rows = log.impressions
    return [log.items.decode(x).to_list() for x in np.split(rows.item, rows.indptr[1:-1])]


@pytest.mark.parametrize("form", ["polars", "csv", "parquet", "nan", "none", "na", "blank"])
def test_each_slate_with_no_user_is_a_visitor(form, tmp_path, caplog):
    LOG.write_csv(tmp_path / "log.csv")
    LOG.write_parquet(tmp_path / "log.parquet")
    frame = LOG.to_pandas()
    source = {
        "polars": LOG,
        "nan": frame,
        "none": frame.assign(user_id=pd.Series(LOG["user_id"].to_list(), dtype=object)),
        "na": frame.astype({"user_id": "Int64"}),
        "blank": LOG.with_columns(pl.col("user_id").cast(str).fill_null(" ")),
    }.get(form, tmp_path / f"log.{form}")
    log = ur.Log(source)
    assert log.users.series.cast(int).to_list() == [7]
    assert items_by_person(log) == [[1, 4], [2, 5], [0, 3]]
    (message,) = caplog.messages
    assert "4 rows with no user, taken as 2 anonymous visitors" in message


def test_without_slate_ids_a_visitor_is_the_rows_that_share_a_time():
    assert items_by_person(ur.Log(LOG, slate="")) == [[1, 4], [2, 5], [0], [3]]


def test_times_tell_apart_the_visitors_of_a_slate_id_that_is_used_again():
    again = LOG.filter(slate_id=1).with_columns(pl.col("timestamp", "item_id") + 20)
    log = ur.Log(pl.concat([LOG, again]))
    assert items_by_person(log) == [[1, 4], [2, 5], [22, 25], [0, 3]]


def test_visitors_who_cannot_be_told_apart_are_refused_or_counted(caplog):
    with pytest.raises(ur.InputError, match=r"4 rows have no id, first in row 1.*`slate=`"):
        ur.Log(LOG.drop("slate_id", "timestamp"))
    with pytest.raises(ur.InputError, match="4 rows with no user cannot be told apart"):
        ur.Log(LOG.drop("timestamp").with_columns(slate_id=0))
    ur.Log(LOG.drop("timestamp").with_columns(position=pl.Series([0, 0, 0, 0, 1, 1])))
    assert "2 of them are in slates that hold a position or an item twice" in caplog.text


def test_the_order_of_rows_does_not_matter():
    for table in (LOG, LOG.drop("slate_id"), LOG.with_columns(slate_id=0)):
        expected = items_by_person(ur.Log(table))
        for seed in range(5):
            shuffled = table.sample(fraction=1, shuffle=True, seed=seed)
            assert items_by_person(ur.Log(shuffled)) == expected


def test_a_bad_id_among_missing_ones_is_named_by_its_own_row():
    with pytest.raises(ur.InputError, match=r"a fraction for an id, first in row 5 \(7.5\)"):
        ur.Log(LOG.with_columns(user_id=pl.Series([None, 7, None, None, 7.5, None], dtype=float)))
    with pytest.raises(ur.InputError, match=r"2 rows have a fraction for an id, first in row 2"):
        ur.Log(LOG.with_columns(pl.col("user_id") + 0.5))
