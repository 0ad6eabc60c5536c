import numpy as np
import polars as pl
import pytest

import upliftrec as ur

LOG = pl.DataFrame(
    {
        "user_id": np.repeat([1, 2, 3], [1, 10, 20]),
        "item_id": np.arange(31),
        "timestamp": np.arange(31) % 7 * 100 + np.arange(31),
        "click": np.arange(31) % 2,
    }
)
ways = pytest.mark.parametrize("by", ["user", "time", "random"])


@ways
def test_the_parts_add_up_to_the_input_in_any_row_order(by):
    train, test = ur.split(LOG, by=by)
    assert pl.concat([train, test]).sort("item_id").equals(LOG)
    assert ur.split(LOG.reverse(), by=by)[1].reverse().equals(test)


def test_each_user_gives_up_their_latest_rows_and_keeps_one():
    _, test = ur.split(LOG)
    assert test["item_id"].to_list() == [5, 6, 13, 20, 26, 27]


@ways
def test_a_slate_is_never_cut(by):
    train, test = ur.split(LOG.with_columns(slate_id=pl.col("item_id") // 3), 0.4, by=by)
    assert train.join(test, ["user_id", "slate_id"]).is_empty()


def test_tables_come_back_in_their_own_library_and_a_file_with_its_types(tmp_path):
    for table in (LOG.to_pandas(), LOG.to_arrow()):
        train, test = ur.split(table)
        assert (type(train), len(train), len(test)) == (type(table), 25, 6)
    log = LOG.with_columns(code=pl.lit("007"), score=0.5)
    log.write_csv(tmp_path / "log.csv")
    assert ur.split(tmp_path / "log.csv")[1].equals(ur.split(log)[1])


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (LOG, {"fraction": 20}, "between 0 and 1"),
        (LOG, {"by": "day"}, "Use 'user'"),
        (LOG.drop("timestamp"), {"by": "time"}, "no column 'timestamp'"),
        (LOG.with_columns(timestamp=1), {"by": "time"}, "one part empty"),
    ],
)
def test_bad_input_is_explained(log, options, message):
    with pytest.raises(ur.InputError, match=message):
        ur.split(log, **options)
