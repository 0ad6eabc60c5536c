"""Code the columns that describe items, users or a slate's context, the same way every time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from upliftrec.core.arrays import Floats, Ints
from upliftrec.core.limits import MAX_FEATURE_VALUES, at_most
from upliftrec.core.ragged import Ragged
from upliftrec.core.state import require, saved
from upliftrec.io.ids import Ids, dictionary
from upliftrec.io.labels import label_ids, read_labels
from upliftrec.io.tables import Column
from upliftrec.io.values import is_text, parse_numbers

MOST_LEVELS = 32
"""A numeric column with more distinct values than this is binned. Hours and weekdays are not."""
BINS = 10


@saved("feature")
@dataclass(frozen=True)
class Feature:
    """One column's values, or its quantile bins if it is numeric and has many."""

    name: str
    levels: Ids | None = None
    edges: Floats | None = None

    @classmethod
    def learn(cls, name: str, column: Column, several: bool) -> Self:
        """`several` allows a cell to hold several values, as a cell of categories does."""
        numbers = _numbers(column.values)
        if numbers is not None and numbers.drop_nulls().n_unique() > MOST_LEVELS:
            known = numbers.drop_nulls().to_numpy()
            edges = np.quantile(known, np.arange(1, BINS) / BINS, method="lower")
            return cls(name, edges=np.unique(edges))
        if several:
            levels = read_labels(column, np.zeros(len(column.values), np.int32), 1).names
        else:
            levels = _levels(column.values)[0]
        at_most(len(levels), MAX_FEATURE_VALUES, f"Values of {column}", "Is it a column of ids?")
        return cls(name, levels=levels)

    def __len__(self) -> int:
        return len(self.levels) if self.levels is not None else np.size(self.edges) + 1  # type: ignore[arg-type]

    def encode(self, column: Column) -> Ints:
        """Each row's code, or -1 for a value that is missing or new (int32)."""
        if self.levels is not None:
            levels, codes = _levels(column.values)
            return np.append(self.levels.find(levels), np.int32(-1))[codes]
        numbers = _numbers(column.values)
        if numbers is None:
            numbers = parse_numbers(column.values.cast(pl.String))
        values = numbers.to_numpy()
        return np.where(np.isnan(values), -1, np.searchsorted(self.edges, values)).astype(np.int32)  # type: ignore[arg-type]

    def pairs(self, column: Column, owner: Ints, n_owners: int) -> tuple[Ints, Ints]:
        """Owners and their codes, where a cell may hold several values."""
        if self.levels is None:
            codes = self.encode(column)
        else:
            labels = read_labels(column, owner, n_owners)
            owner, codes = labels.rows.rows, self.levels.find(labels.names)[labels.rows.values]
        known = (owner >= 0) & (codes >= 0)
        return owner[known], codes[known]

    def check(self) -> None:
        require(isinstance(self.levels, Ids) or np.ndim(self.edges) == 1, "features")  # type: ignore[arg-type]


def one_hot(
    features: Sequence[Feature], columns: Sequence[Column | None], owner: Ints, n_owners: int
) -> Ragged:
    """Each owner's values, with the features' codes laid end to end."""
    owners, codes, start = [owner[:0]], [np.zeros(0, np.int32)], 0
    for feature, column in zip(features, columns, strict=True):
        if column is not None:
            who, code = feature.pairs(column, owner, n_owners)
            owners.append(who)
            codes.append(code + start)
        start += len(feature)
    return Ragged.from_pairs(np.concatenate(owners), np.concatenate(codes), n_owners)


def _numbers(values: pl.Series) -> pl.Series | None:
    """The column as floats with nulls for gaps, if it holds only numbers."""
    if is_text(values):
        if parse_numbers(values.drop_nulls().head(100).cast(pl.String)).null_count() > 90:
            return None
        text = values.cast(pl.String).replace(["", "NA", "N/A", "null", "NULL", "\\N"], None)
        values = parse_numbers(text)
        if values.null_count() > text.null_count():
            return None
    elif values.dtype.is_temporal():
        values = values.to_physical()
    elif not values.dtype.is_numeric():
        return None
    values = values.cast(pl.Float64)
    return values.set(~values.is_finite().fill_null(False), None)


def _levels(values: pl.Series) -> tuple[Ids, Ints]:
    """The distinct values as text, and each row's code, or -1 where it is empty."""
    if values.dtype.is_float():
        values = values.fill_nan(None)
    if values.dtype.is_nested():
        values = pl.Series(
            [None if x is None else str(x) for x in values.to_list()], dtype=pl.String
        )
    text, entry = dictionary(
        values.cast(pl.String).fill_null("") if values.null_count() else values
    )
    text = text.str.strip_chars().str.replace(r"^(-?\d+)\.0$", "$1")
    named = (text != "").to_numpy()
    codes = np.full(len(text), -1, np.int32)
    levels, codes[named] = label_ids(text.filter(named))
    return levels, codes[entry]
