"""Open a log of any layout as one row for each impression."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from upliftrec._native.arrays import Bools, Ints
from upliftrec.data import arms, values
from upliftrec.data.columns import STANDARD, Columns
from upliftrec.data.formats.dialect import plain_name
from upliftrec.data.layouts.cells import holds_lists, is_listed
from upliftrec.data.layouts.derived import Derived, Held, every_row
from upliftrec.data.layouts.events import (
    EVENT_COLUMNS,
    event_columns,
    find_events,
    read_kinds,
    require_clicks,
)
from upliftrec.data.layouts.matching import match, with_outcomes
from upliftrec.data.layouts.requests import (
    CLICK_LISTS,
    ITEM_LISTS,
    PLURALS,
    Expanded,
    expand,
    find_lists,
    with_slates,
)
from upliftrec.data.layouts.tally import Events
from upliftrec.data.sources import Described, Source
from upliftrec.data.tables import Table
from upliftrec.errors import InputError

CLICKS = "the clicks table"
_SHORT = {"user": "user", "item": "item"}
_RANKING, _ID = "ranking", "id"
"""In Metarank's events, a click's `ranking` is the `id` of its request."""
_OTHERS = (*ITEM_LISTS, *CLICK_LISTS, *PLURALS.values(), *_SHORT.values(), _RANKING, _ID)


class Flat(NamedTuple):
    table: Table
    columns: Columns
    """With the names of the events, where it had those."""
    events: Events = Events()
    items: Table | None = None
    """The rows of a stream that describe items."""


class Separated(NamedTuple):
    """A table's impressions and its clicks, each with one row for each item."""

    shown: Table
    clicks: Table | None
    items: Table | None
    events: Events
    order: tuple[Ints, Ints] | None = None
    """In a stream, the row that each impression and each click came from."""


def open_log(
    source: Source, columns: Columns, what: str, strict: bool = False, lone_clicks: bool = False
) -> Flat:
    """If `lone_clicks`, a stream that has only clicks gives those."""
    source, given = without_clicks(source)
    table = open_raw(source, columns, what)
    if given is None and isinstance(table, Derived):
        return Flat(table, columns)
    is_flat = given is None and not has_lists(table, columns)
    if is_flat and not event_columns(table, columns) and not (strict and columns.event):
        return Flat(table, columns)
    table = hold(table, columns)
    if strict and table.is_empty:
        raise no_rows(table)
    stream = find_events(table, columns, strict)
    if is_flat and not stream:
        return Flat(table, columns)
    if stream and strict and given is None:
        require_clicks(table, stream)
    if stream and not strict and table.find(stream.event) == columns.find(table, columns.kind):
        return Flat(_merged_where_matched(table, columns), columns)
    parts = separate(table, stream or replace(columns, event=""), given is None)
    shown, events = parts.shown, parts.events
    if lone_clicks and parts.order and not len(parts.order[0]) and parts.clicks:
        return Flat(parts.clicks, columns, events)
    sets = [] if parts.clicks is None else [(parts.clicks, parts.order)]
    if given is not None:
        theirs = hold(open_raw(given, columns, CLICKS), columns)
        clicks, others = read_clicks(theirs, columns, events_of_clicks(theirs, columns))
        sets, events = [*sets, (clicks, None)], events + others
    flat = shown
    for clicks, order in sets:
        flat, found = with_outcomes(flat, clicks, match(shown, clicks, columns, order), columns)
        events += found
    if isinstance(shown, Expanded):
        flat = with_slates(flat, shown.rows, columns)
    return Flat(flat, stream or columns, events, parts.items)


def no_rows(table: Table) -> InputError:
    return InputError(f"{table.name} has no rows. It needs one for each item served.")


def without_clicks(source: Source) -> tuple[Source, Source | None]:
    if isinstance(source, Described):
        return replace(source, clicks=None), source.clicks
    return source, None


def open_raw(source: Source, columns: Columns, what: str) -> Table:
    outer = (columns.item or "").rpartition(".")[0]
    return columns.open(source, what, [*_OTHERS, *EVENT_COLUMNS, outer])


def has_lists(table: Table, columns: Columns) -> bool:
    """Whether its header and first rows show one row for each request."""
    item = columns.find(table, "item")
    if item is None:
        return find_lists(table, columns) is not None
    outcome = columns.find(table, columns.kind)
    is_plural = plain_name(item) in map(plain_name, ITEM_LISTS)
    first = table.first(item)
    if is_plural and (
        outcome is None
        or holds_lists(table.first(outcome))
        or any(isinstance(cell, str) and {*"|,;"} & {*cell} for cell in first)
    ):
        return True
    return holds_lists(first, labelled=outcome is None)


def needed(table: Table, columns: Columns) -> list[str]:
    """The table's columns that may be read, whatever its layout."""
    names = [*columns.names, *_OTHERS, *EVENT_COLUMNS, "jitter", arms.COLUMN]
    wanted = set(map(plain_name, [*names, (columns.item or "").rpartition(".")[0]])) - {""}
    return [name for name in table.header if plain_name(name) in wanted]


def hold(table: Table, columns: Columns) -> Held:
    ids = [columns.find(table, word) for word in ("user", "slate")]
    repetitive = [*filter(None, ids), *map(table.find, (*EVENT_COLUMNS, *_SHORT.values()))]
    return Held(table, needed(table, columns), [*filter(None, repetitive)])


def separate(table: Table, columns: Columns, with_clicks: bool) -> Separated:
    """`columns` are as `find_events` gives them. `with_clicks` is false if those lie elsewhere."""
    if not columns.event:
        shown, events, _ = _part(table, None, columns, False, with_clicks)
        return Separated(shown, None, None, events)
    kinds = read_kinds(table, columns)
    shown, events, shown_rows = _part(table, kinds.shown, columns, False, False)
    clicks, _, click_rows = _part(table, kinds.clicked, columns, True, False)
    events += Events(others=kinds.others)
    items = _described(table, kinds.described, columns)
    return Separated(shown, clicks, items, events, (shown_rows, click_rows))


def events_of_clicks(table: Table, columns: Columns) -> Columns | None:
    """As `find_events`, for a table of clicks that may have other kinds of event too."""
    stream = find_events(table, replace(columns, impression_event=()), False)
    return stream if stream and stream.click_event else None


def read_clicks(table: Table, columns: Columns, stream: Columns | None) -> tuple[Table, Events]:
    """The rows of a table of clicks, or of its clicks if it is a `stream`."""
    if stream is None:
        return _part(table, None, columns, True, False)[0], Events()
    kinds = read_kinds(table, stream)
    return _part(table, kinds.clicked, columns, True, False)[0], Events(others=kinds.others)


def _part(
    table: Table, kept: Bools | None, columns: Columns, are_clicks: bool, with_clicks: bool
) -> tuple[Derived, Events, Ints]:
    """Some rows with one row for each item, under the names that `columns` knows.

    Last comes the row of `table` that each came from.
    """
    lists = find_lists(table, columns)
    item = columns.find(table, "item") or table.find(_SHORT["item"])
    first = table.column(item or lists or columns.need(table, "item", strict=True))
    rows = every_row(first) if kept is None else np.flatnonzero(kept)
    some = Derived(table, rows, *_renamed(table, rows, columns, kept is not None, are_clicks))
    item = columns.find(some, "item")
    if item and (item == lists or is_listed(some.column(item))):
        lists = item
    elif item and lists and len(rows):
        # A stream has its requests' items in one column, and its clicks' in another.
        preferred = some.column(item if are_clicks or kept is None else lists)
        empty = values.missing(preferred)
        if (empty is None or not empty.all()) == (preferred.name == item):
            lists = None
    if lists is None or not len(rows):
        made: dict[str, object] = {} if item else {columns.item or STANDARD["item"]: []}
        return Derived(some, np.arange(len(rows)), made, [lists] * (lists != item)), Events(), rows
    flat, events = expand(some, lists, columns, with_clicks)
    return flat, events, rows[flat.rows]


def _renamed(
    table: Table, rows: Ints, columns: Columns, is_stream: bool, are_clicks: bool
) -> tuple[dict[str, object], list[str | None]]:
    """The columns that have another name than `columns` knows, and those to hide."""
    own = {
        word: found
        for word, short in _SHORT.items()
        if not columns.find(table, word) and (found := table.find(short))
    }
    request, event = table.find(_RANKING), table.find(_ID)
    is_metarank = is_stream and (request or _RANKING in map(plain_name, columns.impression_event))
    is_theirs = columns.slate != "" and columns.find(table, "slate") in (None, request, event)
    if is_metarank and is_theirs and (slate := request if are_clicks else event):
        own["slate"] = slate
    made: dict[str, object] = {
        getattr(columns, word) or STANDARD[word]: table.column(name, True).take(rows)
        for word, name in own.items()
    }
    hidden = [*own.values(), request if is_metarank else None]
    if is_stream and table.find(columns.event) != columns.find(table, columns.kind):
        hidden.append(table.find(columns.event))
    return made, hidden


def _described(table: Table, kept: Bools, columns: Columns) -> Table | None:
    """The rows that describe items, unless it is other rows that have the categories."""
    if not kept.any():
        return None
    rows = np.flatnonzero(kept)
    items = Derived(table, rows, *_renamed(table, rows, columns, False, False))
    category = columns.find(items, "category")
    empty = None if category is None else values.missing(items.column(category))
    return items if empty is None or not empty.all() else None


def _merged_where_matched(table: Table, columns: Columns) -> Table:
    """Later rows for a model whose log marked its click events only by their outcome.

    They may have one row for each impression instead, so a click that matches none is kept as one.
    """
    names = [name for word in ("slate", "time", "position") if (name := columns.find(table, word))]
    clicked = read_kinds(table, columns).clicked
    rows, others = np.flatnonzero(~clicked), np.flatnonzero(clicked)
    if not (columns.find(table, "slate") or columns.find(table, "time")):
        return Derived(table, np.arange(len(clicked)))
    clicks = Derived(table, others)
    found = np.append(rows, -1)[match(Derived(table, rows), clicks, columns)]
    kept = np.ones(len(clicked), bool)
    kept[others[found >= 0]] = False
    for empty in map(values.missing, map(table.column, names)):
        kept &= empty is None or ~(empty & clicked)
    return Derived(with_outcomes(table, clicks, found, columns)[0], np.flatnonzero(kept))
