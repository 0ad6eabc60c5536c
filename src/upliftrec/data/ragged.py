"""Rows of different lengths, stored flat."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from upliftrec._native.arrays import Ints
from upliftrec.errors import require


def offsets(lengths: Ints) -> Ints:
    """Where each row starts, and where the last one ends.

    >>> offsets(np.array([2, 0, 1]))
    array([0, 2, 2, 3])
    """
    indptr = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=indptr[1:])
    return indptr


def owners(indptr: Ints) -> Ints:
    """The row that each flat entry belongs to."""
    return np.repeat(np.arange(len(indptr) - 1, dtype=np.int32), np.diff(indptr))


def gather(indptr: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """The offsets and flat positions of the chosen rows. Row -1 is empty."""
    starts = indptr[rows]
    lengths = np.where(rows < 0, 0, indptr[rows + 1] - starts)
    taken = offsets(lengths)
    return taken, np.repeat(starts - taken[:-1], lengths) + np.arange(taken[-1])


@dataclass(frozen=True)
class Ragged:
    """Row r holds `values[indptr[r]:indptr[r + 1]]`. Offsets are int64 and values int32."""

    indptr: Ints
    values: Ints

    @classmethod
    def empty(cls, n_rows: int) -> Self:
        return cls(np.zeros(n_rows + 1, np.int64), np.zeros(0, np.int32))

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        """The rows of each, one after another."""
        parts = parts or [cls.empty(0)]
        lengths = np.concatenate([part.lengths for part in parts])
        return cls(offsets(lengths), np.concatenate([part.values for part in parts]))

    @classmethod
    def from_pairs(cls, rows: Ints, values: Ints, n_rows: int) -> Self:
        """Each row's distinct values, in ascending order.

        >>> Ragged.from_pairs(np.array([1, 1, 1]), np.array([7, 3, 7]), 2)[1].tolist()
        [3, 7]
        """
        # One sort of both, packed together. NumPy sorts 32 bits twice as fast as 64.
        bits = int(values.max(initial=0)).bit_length()
        dtype: Any = np.int32 if int(n_rows) << bits < 2**31 else np.int64
        keys = rows.astype(dtype) << bits
        keys |= values
        keys.sort()
        is_new = keys >= 0
        is_new[1:] &= keys[1:] != keys[:-1]
        keys = keys.compress(is_new)
        indptr = keys.searchsorted(np.arange(n_rows + 1, dtype=dtype) << bits)
        return cls(indptr, (keys & (1 << bits) - 1).astype(np.int32, copy=False))

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def __getitem__(self, row: int) -> Ints:
        return self.values[self.indptr[row] : self.indptr[row + 1]]

    @property
    def lengths(self) -> Ints:
        return np.diff(self.indptr)

    @property
    def rows(self) -> Ints:
        """The row of each value."""
        return owners(self.indptr)

    def take(self, rows: Ints) -> Self:
        """The chosen rows. Row -1 is empty."""
        indptr, flat = gather(self.indptr, rows)
        return type(self)(indptr, self.values[flat])

    def check(self) -> None:
        require(self.indptr.dtype == np.int64 and self.values.dtype == np.int32, "row types")
        require(self.indptr.ndim == self.values.ndim == 1 and len(self.indptr), "row shapes")
        require(self.indptr[0] == 0 and self.indptr[-1] == len(self.values), "row offsets")
        require((self.lengths >= 0).all() and (self.values >= 0).all(), "rows")
