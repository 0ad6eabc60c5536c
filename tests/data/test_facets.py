"""Facets from a table to codes, and through a model file and today's catalogue."""

import polars as pl
import pytest

import upliftrec as ur
from upliftrec.errors import InputError
from upliftrec.model.inventory import Inventory
from upliftrec.model.state import Shared

LOG = {"user_id": [1, 1, 2, 2], "item_id": [1, 2, 3, 4], "click": [0, 1, 0, 1]}
ITEMS = {
    "item_id": [1, 2, 3, 5],
    "creator": ["zoe", " zoe ", "", "ann"],
    "brand": [7.0, None, 9.0, 7.0],
}


def test_values_are_compared_as_labels_and_an_empty_cell_has_none(tmp_path):
    pl.DataFrame(ITEMS).write_csv(tmp_path / "items.csv")
    for items in (ITEMS, tmp_path / "items.csv"):
        log = ur.Log(LOG, items, facets="creator,brand")
        assert log.catalog.facet_names == ("creator", "brand")
        assert [x.series.to_list() for x in log.facets] == [["ann", "zoe"], ["7", "9"]]
        assert log.catalog.facets.tolist() == [[1, 0], [1, -1], [-1, 1], [-1, -1], [0, 0]]
    assert ur.Log(LOG, ITEMS).catalog.facets is None


def test_the_log_holds_them_where_there_is_no_items_table(caplog):
    rows = LOG | {"item_id": [1, 2, 1, 2], "creator": ["b", None, "a", "a"]}
    assert ur.Log(rows, facets="creator").catalog.facets.tolist() == [[1], [0]]
    assert "1 of 2 items have several values" in caplog.text


def test_a_missing_column_and_lists_are_refused():
    with pytest.raises(InputError, match="seller"):
        ur.Log(LOG, ITEMS, facets="seller")
    with pytest.raises(InputError, match="one value for each item"):
        ur.Log(LOG, {"item_id": [1], "creator": [["a", "b"]]}, facets="creator")


def test_values_that_are_new_today_take_the_next_codes():
    log = ur.Log(LOG, ITEMS, facets="creator,brand")
    shared = Shared("dose", None, 0, log.columns, log.items, ("(none)",), facets=log.facets)
    table = {"item_id": [0, 1, 2, 3], "creator": ["bob", None, "bob", "ann"]}
    today = Inventory.today(shared, log.catalog, table)
    assert today.catalog.facets.tolist() == [[1, 0], [2, -1], [0, 1], [-1, -1], [0, 0], [2, -1]]
    assert today.facet_codes[[0, -1]].tolist() == [[2, -1], [-1, -1]]
