"""Cells that hold several labels: an item's categories, or the values of one of its features."""

from typing import NamedTuple

import numpy as np
import polars as pl

from upliftrec._native.arrays import Ints
from upliftrec.data.catalog import Membership
from upliftrec.data.ids import Ids, dictionary
from upliftrec.data.limits import MAX_ID_LENGTH, MAX_LABEL_LENGTH, MAX_LABELS_PER_ITEM
from upliftrec.data.ragged import Ragged, offsets
from upliftrec.data.tables import Column
from upliftrec.data.values import is_text, unescaped
from upliftrec.errors import InputError

NO_CATEGORY = "(none)"
"""The category that items without one share."""

_ELEMENT = r""""[^"]*"|'[^']*'|[^,\s][^,]*"""
_NESTED = (
    r"(?s)^\s*(?:[\[(]\s*(?:[\[{(]|array\().*[\]})]\s*[\])]"
    r"""|\{\s*(?:"[^"]*"|'[^']*'|\d+)\s*:.*\})\s*$"""
)
_BRACKETED = r"^(?:\[[^\[\]]*\]|\[\s*[\"'].*[\"']\s*\]|\{[^{}]*\})$"


class Labels(NamedTuple):
    names: Ids
    """The distinct labels, as text."""
    rows: Ragged
    """Each owner's label codes, ascending."""


def read_labels(column: Column, owner: Ints, n_owners: int, separator: str | None = None) -> Labels:
    """Split cells into labels. An owner has the labels of all its rows, and owner -1 is no one.

    A cell is a list, `a|b`, `[27, 9]` or `['a', 'b']`. `separator` replaces `|`.
    """
    values = column.values
    if isinstance(values.dtype, pl.List | pl.Array):
        lists = values.arr.to_list() if isinstance(values.dtype, pl.Array) else values
        entry: Ints = np.arange(len(values))
        lengths = lists.list.len().fill_null(0).to_numpy()
        labels = _text(column, lists.filter(lengths > 0).explode())
    else:
        is_coded = is_text(values) and not values.null_count()
        cells, entry = dictionary(values if is_coded else _text(column, values).fill_null(""))
        _refuse(column, cells.str.len_bytes() > MAX_LABEL_LENGTH, entry, "a very long cell")
        nested = cells.str.contains(_NESTED)
        if nested.any():
            remedy = "Give the names alone, as a|b or ['a', 'b']."
            column.fail(nested.to_numpy()[entry], "records or lists of lists", remedy)
        lists = split_lists(cells if column.table.typed else unescaped(cells), separator or "|")
        lengths = lists.list.len().to_numpy()
        labels = lists.filter(lengths > 0).explode()
    too_many = pl.Series(lengths > MAX_LABELS_PER_ITEM)
    _refuse(column, too_many, entry, f"more than {MAX_LABELS_PER_ITEM:,} labels")

    labels = tidy(labels)
    cell = np.repeat(np.arange(len(lengths)), lengths)
    too_long = np.bincount(cell, labels.str.len_bytes().to_numpy() > MAX_ID_LENGTH, len(lengths))
    _refuse(column, pl.Series(too_long > 0), entry, "a very long label")
    named = (labels != "").to_numpy()
    names, codes = label_ids(labels.filter(named))
    of_cell = Ragged.from_pairs(cell[named], codes, len(lengths))
    # A log repeats each item's cell on every row: expand each distinct pair only once.
    pairs = Ragged.from_pairs(owner[owner >= 0], entry[owner >= 0].astype(np.int32), n_owners)
    found = of_cell.take(pairs.values)
    return Labels(names, Ragged.from_pairs(pairs.rows[found.rows], found.values, n_owners))


def tidy(labels: pl.Series) -> pl.Series:
    """Make labels that look the same be the same.

    >>> tidy(pl.Series([" Sci\u00a0Fi", "7.0", None])).to_list()
    ['Sci Fi', '7', '']
    """
    labels = labels.fill_null("").str.normalize("NFC").str.replace_all(r"[\s\x00]+", " ")
    # A column of integers that has gaps is often saved as floats.
    return labels.str.strip_chars().str.replace(r"^(-?\d+)\.0$", "$1")


def label_ids(labels: pl.Series | list[str]) -> tuple[Ids, Ints]:
    """As `Ids.of`, for labels, which are always text."""
    names, codes = Ids.of(pl.Series(labels, dtype=pl.String))
    return Ids(names.numbers, names.spelling, "String"), codes


def membership(rows: Ragged, n_categories: int) -> Membership:
    """Store each distinct row once, in an order that depends only on the rows' contents."""
    set_of = np.zeros(len(rows), np.int32)
    lengths = rows.lengths
    sets: list[Ints] = [np.zeros(0, np.int32)]
    set_lengths = [np.zeros(0, np.int64)]
    for length in np.unique(lengths):
        members = np.flatnonzero(lengths == length)
        table = rows.take(members).values.reshape(-1, length)
        order = np.lexsort(table.T[::-1])
        table = table[order]
        is_new = np.r_[True, (table[1:] != table[:-1]).any(1)]
        set_of[members[order]] = sum(map(len, set_lengths)) + np.cumsum(is_new) - 1
        sets.append(table[is_new].ravel())
        set_lengths.append(np.full(is_new.sum(), length))
    distinct = Ragged(offsets(np.concatenate(set_lengths)), np.concatenate(sets))
    return Membership(set_of, distinct, n_categories)


def with_default(labels: Labels) -> Labels:
    """Give owners without a label the shared one."""
    bare = np.flatnonzero(labels.rows.lengths == 0)
    if not len(bare):
        return labels
    names = labels.names.union(label_ids([NO_CATEGORY])[0])
    owners = np.r_[labels.rows.rows, bare]
    default = np.full(len(bare), names.find_one(NO_CATEGORY), np.int32)
    codes = np.r_[names.find(labels.names)[labels.rows.values], default]
    return Labels(names, Ragged.from_pairs(owners, codes, len(labels.rows)))


def _text(column: Column, values: pl.Series) -> pl.Series:
    if values.dtype.is_nested() or values.dtype in (pl.Object, pl.Binary):
        raise InputError(f"{column}: it holds {column.values.dtype}. Use text, numbers or lists.")
    return (values.fill_nan(None) if values.dtype.is_float() else values).cast(pl.String)


def split_lists(cells: pl.Series, separator: str) -> pl.Series:
    """Text as lists: those written in brackets, and otherwise the parts between separators."""
    cell = pl.col("cell").str.strip_chars()
    inside = cell.str.slice(1, cell.str.len_chars().clip(2) - 2)
    # NumPy prints its arrays without commas.
    spaced = inside.str.replace_all(r"""(['"])\s+(['"])""", "$1,$2")
    spaced = (
        pl.when(inside.str.contains(r"^[\d\s]+$"))
        .then(inside.str.replace_all(r"\s+", ","))
        .otherwise(spaced)
    )
    bare = pl.element().str.strip_chars().str.replace(r"""^"(.*)"$|^'(.*)'$""", "$1$2")
    elements = spaced.str.extract_all(_ELEMENT).list.eval(bare)
    split = (
        pl.when(cell.str.contains(_BRACKETED)).then(elements).otherwise(cell.str.split(separator))
    )
    return pl.DataFrame({"cell": cells}).select(split).to_series()


def _refuse(column: Column, bad: pl.Series, entry: Ints, cause: str) -> None:
    if bad.any():
        column.fail(bad.to_numpy()[entry], cause, "Check the column, the quotes and the separator.")
