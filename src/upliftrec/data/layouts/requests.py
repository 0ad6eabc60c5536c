"""Logs with one row for each request, and its items in a list."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from upliftrec._native.arrays import Bools, Ints
from upliftrec.data import arms, values
from upliftrec.data.columns import OPTIONAL, STANDARD, Columns
from upliftrec.data.formats.dialect import plain_name
from upliftrec.data.ids import Ids
from upliftrec.data.layouts.cells import LABELLED, Cells, is_listed, read_cells
from upliftrec.data.layouts.derived import Derived, every_row
from upliftrec.data.layouts.tally import Events
from upliftrec.data.plain import short_list
from upliftrec.data.slate_ids import hashed
from upliftrec.data.tables import Column, Table, open_table, shown
from upliftrec.data.times import seconds
from upliftrec.data.visitors import read_optional_ids, recoded
from upliftrec.errors import InputError
from upliftrec.spelling import spelled

ITEM_LISTS = ("items", "item_ids", "item_list", "impressions")
CLICK_LISTS = ("clicks", "clicked", "clicked_items", "clicked_item_ids", "clicked_item", "labels")
PLURALS = {"score": "scores", "position": "positions"}
_OF_EACH_ITEM = (*(word for word in OPTIONAL if word not in ("slate", "time")), "category")
_MIX = np.uint64(0x9E3779B97F4A7C15)


def find_lists(table: Table, columns: Columns) -> str | None:
    """The column whose name says that it has lists: `items`, or `products` of `products.sku`."""
    outer, dot, _ = (columns.item or "").rpartition(".")
    return table.find(outer if dot and not table.find(columns.item) else None, *ITEM_LISTS)


class Expanded(Derived):
    """One row for each item of each request, which `rows` names."""


def expand(table: Table, name: str, columns: Columns, with_clicks: bool) -> tuple[Expanded, Events]:
    """One row for each item in the lists of the column `name`, and a count of the clicks.

    With `with_clicks`, the rows say which of their items were clicked.
    """
    column = table.column(name)
    cells = read_cells(column)
    column.refuse(cells.absent, "no list of items", values.FILL_IN)
    rows = np.repeat(every_row(column), cells.lengths)
    place = np.arange(len(rows)) - (np.cumsum(cells.lengths) - cells.lengths)[rows]
    item, outcome = (_name(columns, word) for word in ("item", columns.kind))
    made = _fields(column, cells, columns) if cells.fields else {item: cells.values}
    own, hidden = open_table(dict.fromkeys(made, ()), "the records"), [name]

    for word in _OF_EACH_ITEM:
        found = columns.find(table, word) or table.find(PLURALS.get(word))
        if found and getattr(columns, word) != "" and not columns.find(own, word):
            hidden.append(found)
            if is_listed(other := table.column(found)):
                made[_name(columns, word)] = partial(_beside, other, cells.lengths)
            elif word != "position":  # A request's own position is its place on the page.
                hidden.pop()
    if columns.position != "" and not columns.find(own, "position"):
        made.setdefault(_name(columns, "position"), place + 1)
    others = "jitter", arms.COLUMN, *columns.features, *columns.facets, *columns.context
    for found in filter(None, map(table.find, others)):
        if not own.find(found):
            made.setdefault(found, partial(_beside_or_each, table, found, cells.lengths))

    events, flat = Events(), Derived(table, rows, dict(made), hidden)
    if not columns.find(own, columns.kind):
        found = columns.find(table, columns.kind) or table.find(*CLICK_LISTS * with_clicks)
        if found and (with_clicks or is_listed(table.column(found))):
            hidden.append(found)
            made[outcome], events = _outcomes(table.column(found), flat, cells.lengths, columns)
        elif with_clicks and (labelled := _labelled(cells.values)):
            made[item], made[outcome] = labelled
    return Expanded(table, rows, made, hidden), events


def with_slates(flat: Table, requests: Ints, columns: Columns) -> Table:
    """Make each request a slate, where they have no ids. `requests` holds each row's."""
    if columns.slate is not None or columns.find(flat, "slate"):
        return flat
    made = {STANDARD["slate"]: partial(_slates, flat, requests, columns)}
    return Derived(flat, np.arange(len(requests)), made)


def _slates(flat: Table, requests: Ints, columns: Columns) -> Ints:
    """A hash of each request's time and items, so that it is the same wherever it is read.

    Requests that have no time go by their order.
    """
    if (time := columns.find(flat, "time")) is None or not len(requests):
        return requests
    ids, item = Ids.read(flat.column(columns.need(flat, "item"), repetitive=True))
    opens = np.r_[True, requests[1:] != requests[:-1]]
    starts, request = np.flatnonzero(opens), np.cumsum(opens) - 1
    place = (np.arange(len(item)) - starts[request]).astype(np.uint64)
    entries = hashed(map(str.encode, ids.by_text)).astype(np.uint64)[item] + (
        place << np.uint64(32)
    )
    entries *= _MIX
    entries ^= entries >> np.uint64(29)
    when = np.ascontiguousarray(seconds(flat.column(time).only(opens)), float).view(np.uint64)
    key = (np.add.reduceat(entries, starts) ^ when) * _MIX
    return (key >> np.uint64(1)).view(np.int64)[request]


def _name(columns: Columns, word: str) -> str:
    return getattr(columns, word) or STANDARD[word]


def _fields(column: Column, cells: Cells, columns: Columns) -> dict[str, Any]:
    """The records' fields as columns. Who asked, and when, is still for the request to say."""
    table = open_table(dict.fromkeys(cells.fields, ()), "the records")
    inner = (columns.item or "").rpartition(".")[2]
    ids = [name for name in cells.fields if plain_name(name).endswith("id")]
    item = table.find(inner, STANDARD["item"], "id", "item", *ids * (len(ids) == 1))
    if item is None:
        raise InputError(
            f"{column}: its records have {', '.join(map(shown, table.header[:30]))}. Name the "
            f"item's id, as in {spelled('item', f'{column.name}.{table.header[0]}')}."
        )
    outer = {columns.find(table, word) for word in ("user", "slate", "time")}
    made = {name: x for name, x in cells.fields.items() if name != item and name not in outer}
    if not columns.find(table, columns.kind) and (found := table.find("clicked", "label")):
        made[_name(columns, columns.kind)] = made.pop(found)
    return made | {_name(columns, "item"): cells.fields[item]}


def _beside(column: Column, lengths: Ints) -> Any:
    """Lists that have an entry for each item."""
    cells = read_cells(column)
    remedy = "Give it one entry for each of the row's items."
    column.refuse(cells.lengths != lengths, "a list of another length than its items", remedy)
    if cells.fields:
        raise InputError(f"{column}: it holds records. {remedy}")
    return cells.values


def _beside_or_each(table: Table, name: str, lengths: Ints) -> Any:
    column = table.column(name, repetitive=True)
    if is_listed(column):
        return _beside(column, lengths)
    return column.take(np.repeat(np.arange(len(lengths)), lengths))


def _outcomes(column: Column, flat: Derived, lengths: Ints, columns: Columns) -> tuple[Any, Events]:
    """From a value for each item, or from the ids of those that were clicked."""
    cells = read_cells(column)
    if columns.kind != "click" or columns.threshold is not None or cells.fields:
        return _beside(column, lengths), Events()
    owner = np.repeat(every_row(column), cells.lengths)
    entries = Derived(column.table, owner, {column.name: cells.values}).column(column.name)
    if 2 * np.count_nonzero(cells.lengths == lengths) > len(lengths) and values.are_clicks(entries):
        return _beside(column, lengths), Events()
    ids, item = Ids.read(flat.column(columns.need(flat, "item"), repetitive=True))
    theirs, entry = read_optional_ids(entries)
    owner, entry = owner[entry >= 0], recoded(entry[entry >= 0], theirs, ids)
    served, clicked = flat.rows * (len(ids) + 1) + item + 1, owner * (len(ids) + 1) + entry + 1
    outcome: Bools = np.isin(served, clicked)
    unmatched = int(np.count_nonzero(~np.isin(clicked, served[outcome])))
    return outcome.astype(np.int8), Events(len(clicked), unmatched)


def _labelled(entries: Any) -> tuple[Any, Any] | None:
    """Items and clicks, if every entry is like `N1-0`."""
    if short_list(entries) is not None and all(isinstance(x, str) for x in entries):
        entries = pl.Series(entries)
    if not isinstance(entries, pl.Series) or entries.dtype != pl.String:
        return None
    if not entries.str.contains(f"^{LABELLED}$").all():
        return None
    return entries.str.head(-2), entries.str.ends_with("1").cast(pl.Int8)
