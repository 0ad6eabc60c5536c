"""Facets: columns such as creator or brand, which have one value for each item."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import numpy as np

from upliftrec._native.arrays import Ints
from upliftrec.data.cells import tidied
from upliftrec.data.features import read_levels
from upliftrec.data.ids import Ids
from upliftrec.data.tables import Column, shown
from upliftrec.errors import InputError

logger = logging.getLogger("upliftrec")

NO_VALUE = -1
"""The code of an empty cell. Items without a value have nothing in common."""


@dataclass(frozen=True)
class Facet:
    """One column's values. Those of the fit keep their codes, and later ones take the next."""

    name: str
    values: Ids
    code: Ints
    """The code of each of `values` (int32)."""

    @classmethod
    def fitted(cls, name: str, values: Ids) -> Self:
        return cls(name, values, np.arange(len(values), dtype=np.int32))

    @classmethod
    def blank(cls, name: str) -> Self:
        """One that the fit did not have."""
        return cls.fitted(name, Ids(np.zeros(0, np.int64), np.zeros(0, np.uint8), "String"))

    def encode_columns(self, columns: Sequence[Column]) -> list[Ints]:
        """The code of each row of each column. A new value has the same code in all."""
        read = [read_cells(column) for column in columns]
        every = reduce(Ids.union, (values for values, _ in read))
        codes = self.encode(every)
        return [codes[np.append(every.find(values), -1)][cell] for values, cell in read]

    def encode_cells(self, cells: Iterable[Any]) -> list[int]:
        """As `encode_columns` for the cells of one request, without Polars."""
        cells, new = list(cells), {"": NO_VALUE}
        try:
            code: dict[Any, Any] = dict.fromkeys(cells)
        except TypeError:
            raise InputError(f"The facet {shown(self.name)} has one value for each item.") from None
        known, first = self.values.by_text, len(self.code) - 1
        for cell in code:
            label = label_of(cell)
            found = known.get(label)
            code[cell] = (
                new.setdefault(label, first + len(new)) if found is None else self.code[found]
            )
        return [code[cell] for cell in cells]

    def encode(self, values: Ids) -> Ints:
        """The code of each of `values`, and last `NO_VALUE`. New ones take the next codes."""
        found = self.values.find(values)
        codes = np.full(len(values) + 1, NO_VALUE, np.int32)
        codes[:-1][found >= 0] = self.code[found[found >= 0]]
        codes[:-1][found < 0] = len(self.code) + np.arange(np.count_nonzero(found < 0))
        return codes

    def extended(self, values: Ids) -> Self:
        """With those of `values` that it lacks."""
        every = self.values.union(values)
        return type(self)(self.name, every, self.encode(every)[:-1])


def label_of(cell: Any) -> str:
    """One cell as `read_cells` reads it, without Polars.

    >>> [label_of(cell) for cell in (" Sci\u00a0Fi", 7.0, True, None, float("nan"))]
    ['Sci Fi', '7', 'true', '', '']
    """
    if type(cell) is str and cell.isascii() and cell.isalnum():
        return cell
    if type(cell) is int:
        return str(cell)
    if isinstance(cell, bool | np.bool_):
        return str(cell).lower()
    if cell is None or str(cell == cell) != "True":  # NaN, or the NA of pandas.
        return ""
    return tidied(str(cell))


def read_cells(column: Column) -> tuple[Ids, Ints]:
    """The distinct values, compared as labels are, and each row's place among them, or -1."""
    if column.values.dtype.is_nested():
        raise InputError(
            f"{column}: it holds {column.values.dtype}, and a facet has one value for each item. "
            "Keep the main one."
        )
    return read_levels(column.values)


def read_facet(column: Column, owner: Ints, n_owners: int) -> tuple[Ids, Ints]:
    """As `read_cells`, with one place for each owner of the rows.

    An owner whose rows differ gets the value that sorts last, whatever the order of the rows.
    """
    values, cell = read_cells(column)
    held = np.full(n_owners, NO_VALUE, np.int32)
    np.maximum.at(held, owner, cell)
    if mixed := len(np.unique(owner[(cell >= 0) & (cell != held[owner])])):
        logger.warning(
            f"{column}: {mixed:,} of {n_owners:,} items have several values, and a facet has one. "
            "Each gets the one that sorts last."
        )
    return values, held
