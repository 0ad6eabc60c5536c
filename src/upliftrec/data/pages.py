"""Which list each row of a table is for, and what the lists' pages already hold."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from upliftrec._native.arrays import Ints
from upliftrec.data import values
from upliftrec.data.columns import ITEM_ID, Columns
from upliftrec.data.ids import Ids
from upliftrec.data.named import as_list, gives_a_table
from upliftrec.data.ragged import Ragged, offsets
from upliftrec.data.tables import Column, Table, open_table
from upliftrec.data.visitors import Roster, read_optional_ids, read_roster

logger = logging.getLogger("upliftrec")


class Requests(NamedTuple):
    """One for each person and slate id of a table, in that order. Each gets a list."""

    people: Roster
    person: Ints
    """Each one's, among `people`."""
    slates: pl.Series | None
    """Each one's slate id as text, which is empty for none. None without such a column."""
    of_row: Ints
    """The request of each row of the table."""

    @classmethod
    def one_each(cls, people: Roster, of_row: Ints | None = None) -> Self:
        person = np.arange(len(people))
        return cls(people, person, None, person if of_row is None else of_row)

    @classmethod
    def read(cls, user: Column, slate: Column | None) -> Self:
        if slate is None:
            return cls.one_each(*read_roster(user))
        if slate.values.dtype.is_temporal():
            slate = Column(slate.values.to_physical(), slate.table)
        (people, person), (ids, code) = read_roster(user, slate), read_optional_ids(slate)
        pairs, of_row = Ids.of(person.astype(np.int64) * (len(ids) + 1) + (code + 1))
        person, code = np.divmod(pairs.numbers, len(ids) + 1)
        names = pl.concat([pl.Series([""]), ids.series.cast(pl.String)])
        return cls(people, person, names.gather(code), of_row)


class AboveRows(NamedTuple):
    """The items that are already on the pages, in the order of their table."""

    table: Table
    items: Ids
    item: Ints
    category: Callable[[], Column] | None
    separator: str | None
    """What separates its categories."""
    pages: Ragged
    """Each page's rows, from the top."""
    page: Ints
    """The page of each request."""


def read_above(source: Any, columns: Columns, requests: Requests) -> AboveRows | None:
    """From ids that every page holds, or a table such as an earlier result. None if there are none.

    A table's rows go to their user's lists: to the one with their slate id, if both have any.
    """
    what = "the table of items above"
    if gives_a_table(source):
        table = columns.open(source, what)
    elif ids := as_list(source):
        table = open_table({ITEM_ID: ids}, "the items above")
    else:
        return None
    item, rank = columns.need(table, "item"), table.find("rank")
    user, slate, category = (columns.find(table, x) for x in ("user", "slate", "category"))
    if slate is not None:
        user = columns.need(table, "user")
    table.prefetch([item, rank, user, slate], [item, user])
    items, codes = Ids.read(table.column(item, repetitive=True))
    owner: Ints = np.zeros(len(codes), np.int32)
    slate_order = owner
    page: Ints = np.zeros(len(requests.person), np.int64)
    if user is not None:
        slates = None if slate is None else table.column(slate)
        theirs = Requests.read(table.column(user, repetitive=True), slates)
        owner, page = _matched(theirs, requests)
        owner, slate_order = owner[theirs.of_row], theirs.of_row
        if len(page) and len(owner) and owner.max() < 0:
            logger.warning(
                f"{table.name}: no row has the user and the slate id of any of these lists. "
                "To match by user alone, leave its slate ids out."
            )
    place = np.zeros(len(codes)) if rank is None else values.numbers(table.column(rank))
    rows = np.lexsort((place, slate_order, owner)).astype(np.int32)[np.count_nonzero(owner < 0) :]
    pages = Ragged(offsets(np.bincount(owner[rows], minlength=page.max(initial=0) + 1)), rows)
    # A result joins categories with `|`, whatever the log did.
    separator = None if table.find("original_rank") else columns.category_sep
    read = None if category is None else partial(table.column, category, repetitive=True)
    return AboveRows(table, items, codes, read, separator, pages, page)


def _matched(theirs: Requests, ours: Requests) -> tuple[Ints, Ints]:
    """A page for each of `theirs`, or -1, and one for each of `ours`."""
    person = ours.people.keys().find(theirs.people.keys())[theirs.person].astype(np.int64)
    if theirs.slates is None or ours.slates is None:
        return person, ours.person
    page = np.arange(len(ours.person))
    pages = pl.DataFrame({"person": ours.person, "slate": ours.slates, "page": page})
    found = pl.DataFrame({"person": person, "slate": theirs.slates}).join(
        pages, ["person", "slate"], "left", maintain_order="left"
    )
    return found["page"].fill_null(-1).to_numpy(), page
