"""Tell the impressions, the clicks and the other rows of a stream apart."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from upliftrec._native.arrays import Bools, Ints
from upliftrec.data import values
from upliftrec.data.columns import Columns
from upliftrec.data.formats.dialect import plain_name
from upliftrec.data.ids import dictionary
from upliftrec.data.limits import MAX_EVENT_KINDS, at_most
from upliftrec.data.plain import short_list
from upliftrec.data.tables import Column, Table, shown
from upliftrec.errors import InputError
from upliftrec.spelling import spelled

EVENT_COLUMNS = ("event", "event_type", "event_name", "action", "action_type", "type", "kind")
_IMPRESSIONS = {
    *("impression", "impressions", "imp", "impr", "show", "shown", "serve", "served", "display"),
    *("displayed", "expose", "exposure", "ranking", "recommendation", "request"),
    *("viewitemlist", "productlistviewed"),
}
_VIEWS = {"view", "viewed"}
"""Impressions, in a stream that has no others. In one that has, a view may follow a click."""
_CLICKS = {"click", "clicks", "clicked", "tap", "tapped", "selectitem", "productclicked"}
_ITEM, _INTERACTION = "item", "interaction"
"""Metarank's events: one describes an item, and the other has its kind in the column `type`."""


class Kinds(NamedTuple):
    shown: Bools
    clicked: Bools
    described: Bools
    """Rows that describe an item."""
    others: Counter[str]


def event_columns(table: Table, columns: Columns, force: bool = False) -> list[str]:
    """Those that may say what each row is. A column of clicks rules them out, unless `force`."""
    if columns.event is not None:
        names = [table.find(columns.event), table.find("type")] if columns.event else []
        return [*dict.fromkeys(filter(None, names))] if any(names[:1]) else []
    is_asked = force or columns.impression_event or columns.click_event
    if not is_asked and not _has_amounts(columns) and columns.find(table, "click"):
        return []
    return [*filter(None, map(table.find, EVENT_COLUMNS))]


def find_events(
    table: Table, columns: Columns, strict: bool, force: bool = False
) -> Columns | None:
    """`columns` with the events spelled out, if it is a stream. Its distinct rows will do."""
    if strict and columns.event:
        table.need(columns.event, keyword="event")
    names = event_columns(table, columns, force)[: 1 if columns.event else None]
    has_outcome = columns.find(table, columns.kind) is not None
    if columns.event and names == [columns.find(table, columns.kind)]:
        return columns
    for name in names:
        kinds = _read(table, name)[0]
        plain = {plain_name(kind): kind for kind in kinds}
        is_clear = any(kind in _IMPRESSIONS for kind in plain)
        known = _IMPRESSIONS if is_clear else _VIEWS
        clicks = columns.click_event or tuple(sorted(plain[x] for x in _CLICKS & plain.keys()))
        found = columns.impression_event or tuple(
            sorted(plain[x] for x in known & plain.keys() - set(map(plain_name, clicks)))
        )
        present = [bool(plain.keys() & set(map(plain_name, x))) for x in (found, clicks)]
        if columns.event or (all if has_outcome else any)(present):
            if strict and kinds and not present[0]:
                raise _unknown(table, name, kinds, "impression")
            return replace(columns, event=name, impression_event=found, click_event=clicks)
    if strict and not has_outcome and names and plain_name(names[0]).startswith("event"):
        raise _unknown(table, names[0], _read(table, names[0])[0], "impression")
    return None


def require_clicks(table: Table, columns: Columns) -> None:
    """Refuse a stream that has no clicks under the names that `find_events` gave."""
    if (name := table.find(columns.event)) != columns.find(table, columns.kind) and name:
        kinds = _read(table, name)[0]
        if kinds and not {*map(plain_name, kinds)} & {*map(plain_name, columns.click_event)}:
            raise _unknown(table, name, kinds, "click")


def read_kinds(table: Table, columns: Columns) -> Kinds:
    """What each row is, given what `find_events` gave."""
    name = table.need(columns.event)
    if name == columns.find(table, columns.kind):
        read = values.numbers if _has_amounts(columns) else values.clicks
        clicked = read(table.column(name)) > 0
        return Kinds(~clicked, clicked, np.zeros(len(clicked), bool), Counter())
    kinds, entry = _read(table, name)
    if "" in kinds:
        table.column(name).fail(entry == kinds.index(""), "no event", values.FILL_IN)
    shown, clicked, described = (
        np.array([plain_name(kind) in wanted for kind in kinds], bool)
        for wanted in (
            {*map(plain_name, columns.impression_event)},
            {*map(plain_name, columns.click_event)},
            {_ITEM},
        )
    )
    counts, is_other = np.bincount(entry, minlength=len(kinds)), ~(shown | clicked | described)
    others = Counter({kinds[k]: int(counts[k]) for k in np.flatnonzero(is_other)})
    return Kinds(shown[entry], clicked[entry], (described & ~shown & ~clicked)[entry], others)


def _has_amounts(columns: Columns) -> bool:
    return columns.kind == "reward" or (columns.kind == "click" and columns.threshold is not None)


def _read(table: Table, name: str) -> tuple[list[str], Ints]:
    """The kinds that occur, and each row's place among them."""
    kinds, entry = _coded(table.column(name, repetitive=True))
    if _INTERACTION in kinds and (detail := table.find("type")) not in (None, name):
        details, inner = _coded(table.column(detail, repetitive=True))
        entry = np.where(entry == kinds.index(_INTERACTION), len(kinds) + inner, entry)
        kinds += [kind or _INTERACTION for kind in details]
    used = np.flatnonzero(np.bincount(entry, minlength=len(kinds)))
    distinct = {kind: k for k, kind in enumerate(dict.fromkeys(kinds[k] for k in used))}
    return list(distinct), np.array([distinct.get(kind, 0) for kind in kinds], np.int32)[entry]


def _coded(column: Column) -> tuple[list[str], Ints]:
    cells = short_list(column.given)
    if cells is not None or not len(column.given):
        code: dict[str, int] = {}
        text = ("" if cell is None else str(cell).strip() for cell in cells or ())
        entry: Ints = np.array([code.setdefault(kind, len(code)) for kind in text], np.int32)
        return list(code), entry
    if column.values.dtype.is_nested():
        return [str(column.values.dtype)], np.zeros(len(column.values), np.int32)
    kinds = column.values
    distinct, entry = dictionary(kinds.cast(str).fill_null("") if kinds.null_count() else kinds)
    at_most(len(distinct), MAX_EVENT_KINDS, f"Values of {column}", "Is it the kind of event?")
    return distinct.str.strip_chars().to_list(), entry.astype(np.int32)


def _unknown(table: Table, name: str, kinds: list[str], noun: str) -> InputError:
    listed = ", ".join(map(shown, sorted(kinds)[:20])) + ", ..." * (len(kinds) > 20)
    return InputError(
        f"{table.name}, column {shown(name)}: none of its events is known as "
        f"{'a click' if noun == 'click' else 'an impression'}. They are {listed}. "
        f"Name the right ones with {spelled(f'{noun}_event')}."
    )
