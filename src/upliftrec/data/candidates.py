"""Read the tables that a fitted model is given: candidates, and lists of users."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec.data import values
from upliftrec.data.columns import Columns
from upliftrec.data.ids import Ids
from upliftrec.data.scores import RULED_OUT, read_scores
from upliftrec.data.tables import (
    PARQUET_SUFFIXES,
    TEXT_SUFFIXES,
    Column,
    Library,
    Source,
    Table,
    is_table,
    library_of,
    open_table,
)
from upliftrec.data.visitors import Roster, read_roster


class CandidateRows(NamedTuple):
    """Candidates in the order of their table, coded among its own people and items."""

    table: Table
    people: Roster
    user: Ints
    items: Ids
    item: Ints
    score: Floats
    score_column: Column
    pinned: Bools | None
    category: Callable[[], Column] | None
    """Read on demand, since only items that the model does not know need it."""
    slate: Column | None

    @property
    def offered(self) -> Ids:
        """`items`, less those whose every row is ruled out by its score."""
        if self.score.min(initial=0) > RULED_OUT:
            return self.items
        return Ids.of(self.items.decode(np.unique(self.item[self.score > RULED_OUT])))[0]

    def scores_as_given(self, rows: Ints) -> pl.Series | Floats:
        given = self.score_column.values
        return given.gather(rows) if given.dtype.is_numeric() else self.score[rows]


def read_candidates(source: Source, columns: Columns) -> CandidateRows:
    table = columns.open(source, "the candidates table")
    user, item = columns.need(table, "user"), columns.need(table, "item")
    score, pinned = columns.need(table, "score"), table.find("pinned")
    category, slate = columns.find(table, "category"), columns.find(table, "slate")
    table.prefetch([user, item, score, pinned, slate], [user, item])
    score_column, slates = table.column(score), None if slate is None else table.column(slate)
    return CandidateRows(
        table,
        *read_roster(table.column(user, repetitive=True), slates),
        *Ids.read(table.column(item, repetitive=True)),
        read_scores(score_column),
        score_column,
        None if pinned is None else values.flags(values.filled(table.column(pinned))),
        None if category is None else partial(table.column, category, repetitive=True),
        slates,
    )


def read_users(source: Any, columns: Columns) -> tuple[Roster, Ints, Library | None]:
    """From a table, a sequence or one id: the people, their codes as given, the library."""
    if isinstance(source, str) and not _names_a_file(source):
        source = [source]
    if is_table(source):
        table = columns.open(source, "the users table")
        column, library = table.column(columns.need(table, "user")), table.library
    else:
        column, library = _sequence(source, "the users"), library_of(source)
    people, codes = read_roster(column)
    return people, pl.Series(codes).unique(maintain_order=True).to_numpy(), library


def read_pinned(items: Any) -> Ids | None:
    """Item ids from a sequence, or one id."""
    ids = None if items is None else Ids.read(_sequence(items, "the pinned items"))[0]
    return ids or None


def _sequence(ids: Any, what: str) -> Column:
    if isinstance(ids, str) or not np.iterable(ids):
        ids = [ids]
    elif not hasattr(ids, "__getitem__") or isinstance(ids, range):
        ids = list(ids)
    return open_table({"id": ids}, what).column("id")


def _names_a_file(text: str) -> bool:
    suffixes = (*TEXT_SUFFIXES, *PARQUET_SUFFIXES, ".gz")
    return text.lower().endswith(suffixes) or (os.sep in text and Path(text).is_dir())
