import numpy as np
import pandas as pd
import polars as pl
import pytest

import upliftrec as ur
from upliftrec.data.ids import Ids, id_order, plain_id

AWKWARD = [
    "007",
    "7",
    str(2**53 + 1),
    str(2**53),
    "-1",
    "NA",
    "null",
    "müller",
    str(2**64 - 1),
    "-0",
]


def test_awkward_ids_in_a_csv_stay_distinct_and_as_written(tmp_path):
    rows = "".join(f"{x},{x},1\n" for x in AWKWARD)
    (tmp_path / "log.csv").write_text("user_id,item_id,click\n" + rows, "utf-8")
    log = ur.Log(tmp_path / "log.csv")
    assert sorted(log.users.series) == sorted(AWKWARD)
    assert log.items.decode(log.impressions.item).to_list() == log.users.series.to_list()


@pytest.mark.parametrize(
    "values",
    [
        pl.Series([127, -128, 127], dtype=pl.Int8),
        pl.Series([2**63 - 1, -(2**63), 0]),
        pl.Series([2**64 - 1, 5, 2**63], dtype=pl.UInt64),
        pl.Series([9, 5, 9], dtype=pl.UInt64),
        pl.Series(["10", "9", "10"]),
        pl.Series(AWKWARD),
    ],
)
def test_ids_come_back_in_their_own_type(values):
    ids, codes = Ids.of(values)
    ids.check()
    assert ids.decode(codes).dtype == values.dtype
    assert ids.decode(codes).to_list() == values.to_list()
    assert [ids.find_one(value) for value in values] == codes.tolist()


@pytest.mark.parametrize("spread", [50, 2**40, 2**62])
@pytest.mark.parametrize("with_text", [False, True])
def test_coding_agrees_with_a_dict(spread, with_text):
    rng = np.random.default_rng(0)
    pool = rng.integers(-spread, spread, 300).tolist()
    if with_text:
        pool = [str(x) if x % 3 else f"é{x}" for x in pool]
    ours, theirs = ([pool[k] for k in rng.integers(0, 300, 200)] for _ in range(2))
    ids, codes = Ids.of(ours)
    code = {key: k for k, key in enumerate(id_order(map(plain_id, ours)))}
    assert codes.tolist() == [code[plain_id(x)] for x in ours]
    assert ids.encode(theirs).tolist() == [code.get(plain_id(x), -1) for x in theirs]
    assert ids.union(Ids.of(theirs)[0]).series.equals(Ids.of(ours + theirs)[0].series)


def test_integers_match_their_text_and_whole_floats():
    ids, _ = Ids.of([7, 8])
    assert ids.encode(["8", "007", "x"]).tolist() == [1, -1, -1]
    assert ids.encode([7.0]).tolist() == [0]
    assert ids.encode(pd.Series([7, "8"])).tolist() == [0, 1]


def test_a_union_widens_the_type_only_as_needed():
    small, _ = Ids.of(pl.Series([1], dtype=pl.Int8))
    types = [small.union(Ids.of(other)[0]).dtype for other in (["2"], [300], ["007"])]
    assert types == ["Int8", "Int64", "String"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1.0, 1.5], "fraction.*row 2"),
        ([1.0, float("nan")], "no id.*row 2"),
        ([1e17], "too large for a float"),
        (["a", " "], "no id.*row 2"),
        ([True], "integers or text"),
    ],
)
def test_bad_ids(values, message):
    with pytest.raises(ur.InputError, match=message):
        Ids.of(values)
