"""Read the tables that a fitted model is given: candidates, and lists of users."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec.data import values
from upliftrec.data.columns import Columns
from upliftrec.data.ids import Ids
from upliftrec.data.named import gives_a_table, id_column
from upliftrec.data.pages import Requests
from upliftrec.data.scores import RULED_OUT, read_scores
from upliftrec.data.tables import Column, Library, Source, Table, library_of
from upliftrec.data.visitors import Roster, read_roster


class CandidateRows(NamedTuple):
    """Candidates in the order of their table, coded among its own people and items."""

    table: Table
    requests: Requests
    items: Ids
    item: Ints
    score: Floats
    score_column: Column
    pinned: Bools | None
    pinned_rank: Column | None
    category: Callable[[], Column] | None
    """Read on demand, since only items that the model does not know need it."""
    slate: Column | None
    others: list[str]
    """The columns that a result carries: all but the user, the item, the score and the slate."""
    column: Callable[[str], Column]
    """Reads one of `others`, once."""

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
    user, item, score = (columns.need(table, word) for word in ("user", "item", "score"))
    pinned, rank = table.find("pinned"), table.find("pinned_rank")
    category, slate = columns.find(table, "category"), columns.find(table, "slate")
    names = list(dict.fromkeys(filter(None, table.header)))
    table.prefetch(names, [user, item, category])
    column = cache(table.column)
    score_column, slates = table.column(score), None if slate is None else table.column(slate)
    return CandidateRows(
        table,
        Requests.read(table.column(user, repetitive=True), slates),
        *Ids.read(table.column(item, repetitive=True)),
        read_scores(score_column),
        score_column,
        None if pinned is None else values.flags(values.filled(column(pinned))),
        None if rank is None else column(rank),
        None if category is None else partial(column, category),
        slates,
        [name for name in names if name not in (user, item, score, slate)],
        column,
    )


def read_users(source: Any, columns: Columns) -> tuple[Roster, Ints, Library | None]:
    """From a table, a sequence or one id: the people, their codes as given, the library."""
    if gives_a_table(source):
        table = columns.open(source, "the users table")
        column, library = table.column(columns.need(table, "user")), table.library
    else:
        column, library = id_column(source, "the users"), library_of(source)
    people, codes = read_roster(column)
    return people, pl.Series(codes).unique(maintain_order=True).to_numpy(), library
