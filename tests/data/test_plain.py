"""The quick ways to read a column agree with the general ones."""

import sys
from dataclasses import asdict

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from small_models import METHODS, fitted

import upliftrec as ur
from upliftrec.data.ids import Ids

LOG = {
    "user_id": [1, 1, 2],
    "item_id": [7, 8, 9],
    "click": [True, False, 1.0],
    "slate_id": [2**40, 5, 5],
    "timestamp": [1_700_000_001_000, 1_700_000_000_000, 1_700_000_000_000],
    "position": [1.0, 2.0, 1.0],
    "viewed": [1, 0, 1],
    "score": [0.5, -1, 3],
    "jitter": [0, -1, 1],
}


def read(table):
    try:
        return repr(asdict(ur.Log(table).impressions))
    except ur.InputError as error:
        return str(error)


@pytest.mark.parametrize("column", list(LOG)[2:])
@pytest.mark.parametrize("cell", [0, -3, 0.5, 1e39, float("nan"), float("inf")])
def test_lists_and_arrays_read_as_a_frame_does(column, cell):
    arrays = {name: np.array(x) for name, x in (LOG | {column: [1, cell, 0]}).items()}
    lists = {name: x.tolist() for name, x in arrays.items()}
    assert read(arrays) == read(lists) == read(pl.DataFrame(arrays))


@pytest.mark.parametrize("late", ["007", "+7", "-0", "-7", "7.5", "x", "9" * 20])
def test_an_odd_id_far_down_a_csv_of_integers_stays_as_written(late, tmp_path):
    rows = [f"{k},{k},{k % 2}" for k in range(300)] + [" , ,", f"{late}, 7,yes"]
    (tmp_path / "log.csv").write_text("\n".join(["user_id,item_id,click", *rows]))
    log = ur.Log(tmp_path / "log.csv")
    assert set(map(str, log.users.series)) == {*map(str, range(300)), late}
    assert (len(log.items), log.impressions.outcome.sum()) == (300, 151)


ids = st.lists(st.integers(-5, 5) | st.sampled_from(["a", "b", "é", "3", "03", 2**63]), max_size=12)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(ids, ids)
def test_a_requests_ids_are_found_and_ordered_as_a_tables_are(known, asked):
    known = Ids.of(list(map(str, known)))[0]
    distinct, order = Ids.of(list(map(str, asked)))
    codes, keys = known.find_each(asked)
    assert codes.tolist() == known.find(distinct)[order].tolist()
    assert np.unique(keys, return_inverse=True)[1].tolist() == order.tolist()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("form", [list, np.array])
@pytest.mark.parametrize("spelled", [int, str])
def test_a_request_never_calls_polars(method, form, spelled):
    recent = LOG | {name: list(map(spelled, LOG[name])) for name in ("user_id", "item_id")}
    recent = {name: form(x) for name, x in recent.items()}
    items, model, called = form([spelled(x) for x in (3, 4, 900)]), fitted(method), set()

    def request():
        return model.rerank_one(spelled(1), items, form([3, 2, 1]), recent=recent, pinned=[4])

    request()  # The first fills the caches.
    sys.setprofile(lambda frame, *_: called.add(frame.f_globals.get("__name__", "")))
    try:
        request()
    finally:
        sys.setprofile(None)
    assert "upliftrec.data.rows" in called
    assert not [name for name in called if name.startswith("polars")]
