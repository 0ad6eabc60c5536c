"""Facets: columns such as creator or brand, which have one value for each item."""

import logging
from dataclasses import dataclass
from typing import Self

import numpy as np

from upliftrec._native.arrays import Ints
from upliftrec.data.features import read_levels
from upliftrec.data.ids import Ids
from upliftrec.data.tables import Column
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
