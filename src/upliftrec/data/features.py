"""Code the columns that describe items, users or a slate's context, the same way every time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from upliftrec._native.arrays import Floats, Ints
from upliftrec.data.ids import Ids, dictionary
from upliftrec.data.labels import label_ids, read_labels, tidy
from upliftrec.data.limits import MAX_FEATURE_VALUES, at_most
from upliftrec.data.ragged import Ragged
from upliftrec.data.tables import Column
from upliftrec.data.values import is_text, parse_numbers
from upliftrec.errors import require

MOST_LEVELS = 32
"""A numeric column with more distinct values than this is binned. Hours and weekdays are not."""
BINS = 10
_MISSING = ["", "na", "n/a", "null", "none", "\\n"]
_WITH_UNIT = r"^(?:\p{Sc}\s*-?\d[\d.,]*|-?\d[\d.,]*(?:\s*[%\p{Sc}]|\s+\pL{1,4}))$"


@dataclass(frozen=True)
class Feature:
    """One column's values, or its quantile bins if it is numeric and has many."""

    name: str
    levels: Ids | None = None
    edges: Floats | None = None

    @classmethod
    def learn(cls, name: str, column: Column, several: bool) -> Self:
        """`several` allows a cell to hold several values, as a cell of categories does."""
        # Where a table has types, text is a label even if it spells a number: a postcode, say.
        if not (is_text(column.values) and column.table.typed):
            numbers, is_word = _numbers(column.values)
            known = numbers.drop_nulls()
            if known.n_unique() > MOST_LEVELS and is_word.sum() < len(known) / 10:
                column.refuse(
                    is_word, "a word among numbers", "Correct those cells, or empty them."
                )
                edges = np.quantile(known.to_numpy(), np.arange(1, BINS) / BINS, method="lower")
                return cls(name, edges=np.unique(edges))
            if is_text(column.values):
                _refuse_units(column)
        if several:
            levels = read_labels(column, np.zeros(len(column.values), np.int32), 1).names
        else:
            levels = read_levels(column.values)[0]
        at_most(len(levels), MAX_FEATURE_VALUES, f"Values of {column}", "Is it a column of ids?")
        return cls(name, levels=levels)

    def __len__(self) -> int:
        return len(self.levels) if self.levels is not None else np.size(self.edges) + 1  # type: ignore[arg-type]

    def label(self, code: int) -> str:
        """What messages call one of its codes: the value, or the range of a bin."""
        if self.levels is not None:
            return str(self.levels.series[int(code)])
        edges = np.asarray(self.edges)
        bounds = [f"above {edges[code - 1]:g}"] if code else []
        return " and ".join(bounds + [f"up to {edge:g}" for edge in edges[code : code + 1]])

    def encode(self, column: Column) -> Ints:
        """Each row's code, or -1 for a value that is missing or new (int32)."""
        if self.levels is not None:
            levels, codes = read_levels(column.values)
            return np.append(self.levels.find(levels), np.int32(-1))[codes]
        numbers, is_word = _numbers(column.values)
        column.refuse(is_word, "a value that is not a number", "The log has numbers there.")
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
    owners, codes, start = [owner[:0]], [owner[:0]], 0
    for feature, column in zip(features, columns, strict=True):
        if column is not None:
            who, code = feature.pairs(column, owner, n_owners)
            owners.append(who)
            codes.append(code + start)
        start += len(feature)
    return Ragged.from_pairs(np.concatenate(owners), np.concatenate(codes), n_owners)


def _refuse_units(column: Column) -> None:
    """Prices such as $12.50 would otherwise pass for labels that have nothing in common."""
    cells = column.values.drop_nulls().unique().cast(pl.String)
    if len(cells) > MOST_LEVELS and cells.str.contains(_WITH_UNIT).all():
        remedy = "Write numbers as 1234.5, with no unit."
        column.fail(column.values.is_not_null(), "a number with a unit", remedy)


def _numbers(values: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The column as floats, null where it has none, and which cells hold something else."""
    if is_text(values):
        text, entry = dictionary(
            values.cast(pl.String).fill_null("") if values.null_count() else values
        )
        text = text.set(text.str.to_lowercase().is_in(_MISSING), None)
        parsed = parse_numbers(text)
        numbers, is_word = (
            parsed.gather(entry),
            (parsed.is_null() & text.is_not_null()).gather(entry),
        )
    elif values.dtype.is_numeric() or values.dtype.is_temporal():
        numbers = (values.dt.epoch("s") if values.dtype in (pl.Date, pl.Datetime) else values).cast(
            pl.Float64
        )
        is_word = pl.repeat(False, len(values), eager=True)
    else:
        numbers, is_word = (
            pl.repeat(None, len(values), dtype=pl.Float64, eager=True),
            values.is_not_null(),
        )
    return numbers.set(~numbers.is_finite().fill_null(False), None), is_word


def read_levels(values: pl.Series) -> tuple[Ids, Ints]:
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
    text = tidy(text)
    named = (text != "").to_numpy()
    codes = np.full(len(text), -1, np.int32)
    levels, codes[named] = label_ids(text.filter(named))
    return levels, codes[entry]
