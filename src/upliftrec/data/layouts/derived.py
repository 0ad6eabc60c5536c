"""A table made of the rows of another."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from upliftrec._native.arrays import Ints
from upliftrec.data.formats.dialect import plain_name
from upliftrec.data.tables import Column, Table, as_categorical


class Held(Table):
    """A table whose columns are read together, and then kept for all who want them."""

    def __init__(self, table: Table, names: Collection[str], repetitive: Collection[str]) -> None:
        super().__init__(table.name, table.header, table.library)
        self.typed, self.path, self._table = table.typed, table.path, table
        self._columns: dict[str, Column] = {}
        self.prefetch(names, repetitive)

    @property
    def is_empty(self) -> bool:
        return any(not len(column.given) for column in self._columns.values())

    def find(self, *names: str | None) -> str | None:
        return self._table.find(*names)

    def prefetch(
        self, names: Collection[str | None], repetitive: Collection[str | None] = ()
    ) -> None:
        if new := [name for name in dict.fromkeys(names) if name and name not in self._columns]:
            self._table.prefetch(new, repetitive)
            for name in new:
                self._columns[name] = self._table.column(name, name in repetitive)

    def column(self, name: str, repetitive: bool = False) -> Column:
        self.prefetch([name], [name] if repetitive else [])
        return self._columns[name]

    def first(self, name: str) -> Sequence[Any]:
        return self._table.first(name)

    def place(self, index: int) -> str:
        return self._table.place(index)


class Derived(Table):
    """Row k stands for `rows[k]` of `base`. Messages name that row.

    `made` gives columns of its own: their values, or a call that makes them. Those of `base` are
    left out if they are `hidden`, or have the same name.
    """

    def __init__(
        self,
        base: Table,
        rows: Ints,
        made: Mapping[str, Any | Callable[[], Any]] = {},
        hidden: Collection[str | None] = (),
    ) -> None:
        taken = set(map(plain_name, made))
        kept = [x for x in base.header if x not in hidden and plain_name(x) not in taken]
        super().__init__(base.name, [*kept, *made], base.library)
        self.typed, self.path = base.typed, base.path
        self.base, self.rows, self._made = base, rows, made

    def prefetch(
        self, names: Collection[str | None], repetitive: Collection[str | None] = ()
    ) -> None:
        self.base.prefetch([name for name in names if name not in self._made], repetitive)

    def place(self, index: int) -> str:
        return self.base.place(int(self.rows[index]))

    def _read(self, name: str, repetitive: bool) -> Any:
        if name in self._made:
            return made() if callable(made := self._made[name]) else made
        return _repeated(self.base.column(name, repetitive), self.rows, repetitive)


def _repeated(column: Column, rows: Ints, repetitive: bool) -> Any:
    """Those rows' values. Text that will be coded is coded first, while there is less of it."""
    given = column.given
    if repetitive and isinstance(given, pl.Series) and given.dtype == pl.String:
        given = given.to_frame().select(as_categorical(pl.first())).to_series()
        return given.gather(rows)
    return column.take(rows)


def every_row(column: Column) -> Ints:
    return np.arange(len(column.given))
