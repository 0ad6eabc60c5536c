"""Read a table of users and items to score, and hand it back with one more column."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from upliftrec._native.arrays import Floats, Ints
from upliftrec.data.columns import Columns
from upliftrec.data.ids import Ids
from upliftrec.data.output import to_library
from upliftrec.data.tables import Column, Library, Source, Table, library_of
from upliftrec.data.visitors import Roster, read_roster

PREDICTION = "prediction"


class Pairs(NamedTuple):
    """In the order of their table, coded among its own people and items."""

    source: Source
    table: Table
    people: Roster
    user: Ints
    items: Ids
    item: Ints
    category: Callable[[], Column] | None
    """Read on demand, since only items that the model does not know need it."""

    def with_predictions(self, values: Floats, library: Library | None) -> Any:
        """The table as it came. `library` is for one that came in none."""
        column = pl.Series(PREDICTION, values, nan_to_null=True)
        if library_of(self.source) == "pandas":
            return self.source.assign(**{PREDICTION: values})
        if library_of(self.source) == "pyarrow":
            others = [k for k, name in enumerate(self.table.header) if name != PREDICTION]
            return self.source.select(others).append_column(PREDICTION, column.to_arrow())
        frame = self.source if isinstance(self.source, pl.DataFrame) else self.table.frame()
        frame = frame.drop(PREDICTION, strict=False).with_columns(column)
        return to_library(frame, self.table.library or library)


def read_pairs(source: Source, columns: Columns) -> Pairs:
    table = columns.open(source, "the pairs table")
    user, item = columns.need(table, "user"), columns.need(table, "item")
    category = columns.find(table, "category")
    table.prefetch([user, item], [user, item])
    return Pairs(
        source,
        table,
        *read_roster(table.column(user, repetitive=True)),
        *Ids.read(table.column(item, repetitive=True)),
        None if category is None else partial(table.column, category, repetitive=True),
    )
