"""Cells that hold a request's items: lists, lists of records, or either of them as text."""

import ast
import re
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from upliftrec._native.arrays import Bools, Ints
from upliftrec.data.formats.series import from_objects
from upliftrec.data.labels import split_lists
from upliftrec.data.limits import MAX_FIELDS, MAX_LABEL_LENGTH, MAX_REQUEST_ITEMS
from upliftrec.data.plain import short_list
from upliftrec.data.tables import Column
from upliftrec.data.values import is_text

LABELLED = r"\S+-[01]"
"""An item and whether it was clicked, as MIND writes them."""
_LISTS = list, tuple, np.ndarray
_BRACKETS = re.compile(r"\s*(?:\[.*\]|\{[^:]*\})\s*", re.DOTALL)
_MOST_BYTES = 10 * MAX_LABEL_LENGTH


class Cells(NamedTuple):
    lengths: Ints
    absent: Bools
    """Cells that are null, as opposed to empty lists."""
    values: Any
    """All the entries end to end, unless they are records."""
    fields: dict[str, Any]
    """The same for each field of records."""


def holds_lists(first: Sequence[Any], labelled: bool = False) -> bool:
    """Whether a column's first values are lists. `labelled` allows MIND's.

    >>> holds_lists(["[1, 2]", "[3]"]), holds_lists(["[a]"]), holds_lists(["N1-0 N2-1"], True)
    (True, False, True)
    """
    if any(isinstance(cell, _LISTS) for cell in first):
        return True
    text = [cell for cell in first if isinstance(cell, str) and cell]
    if not any(re.search(r"\S[,\s]+\S", cell) for cell in text):
        return False
    if labelled and all(re.fullmatch(LABELLED, x) for cell in text for x in cell.split()):
        return True
    return all(map(_BRACKETS.fullmatch, text))


def is_listed(column: Column) -> bool:
    """As `holds_lists`, for a column that has been read."""
    if (cells := short_list(column.given)) is not None or isinstance(column.given, list):
        return holds_lists(cells or column.given[:100])
    if column.plain is not None:
        return False
    if is_text(values := column.values):
        return holds_lists(values.drop_nulls().head(100).to_list())
    return isinstance(values.dtype, pl.List | pl.Array)


def read_cells(column: Column) -> Cells:
    """A value that is no list is a list of one, and text is split."""
    given = short_list(column.given)
    if given is not None and not any(isinstance(cell, str) for cell in given):
        cells = _from_python(given)
    else:
        cells = _from_series(_from_text(column) if is_text(column.values) else column.values)
    too_many = f"a list of more than {MAX_REQUEST_ITEMS:,}, which is the limit"
    column.refuse(cells.lengths > MAX_REQUEST_ITEMS, too_many, "Give each request its own row.")
    if isinstance(cells.values, pl.Series) and cells.values.dtype == pl.String:
        # Records that could not be given common fields have become text.
        rows = np.repeat(np.arange(len(cells.lengths)), cells.lengths)
        is_record = cells.values.str.starts_with("{'").fill_null(False).to_numpy()
        bad = np.bincount(rows[is_record], minlength=len(cells.lengths)) > 0
        column.refuse(bad, "records unlike the others", "Give every record the same fields.")
    return cells


def _from_python(given: Sequence[Any]) -> Cells:
    absent = np.array([not isinstance(x, _LISTS) and (x is None or x != x) for x in given])
    lists = [
        () if gap else x if isinstance(x, _LISTS) else (x,)
        for x, gap in zip(given, absent, strict=True)
    ]
    lengths, flat = np.array([*map(len, lists)]), [*chain.from_iterable(lists)]
    if not flat or not all(isinstance(entry, dict) for entry in flat):
        return Cells(lengths, absent, flat, {})
    names = [*dict.fromkeys(chain.from_iterable(flat))][:MAX_FIELDS]
    return Cells(lengths, absent, None, {str(k): [x.get(k) for x in flat] for k in names})


def _from_series(lists: pl.Series) -> Cells:
    absent = (lists.fill_nan(None) if lists.dtype.is_float() else lists).is_null().to_numpy()
    if isinstance(lists.dtype, pl.List | pl.Array):
        lists = lists.arr.to_list() if isinstance(lists.dtype, pl.Array) else lists
        lengths = lists.list.len().fill_null(0).to_numpy().astype(np.int64)
        flat = lists.filter(lengths > 0).explode()
    else:
        lengths, flat = (~absent).astype(np.int64), lists.filter(~absent)
    if isinstance(flat.dtype, pl.Struct):
        return Cells(lengths, absent, None, flat.struct.unnest().to_dict())
    return Cells(lengths, absent, flat, {})


def _from_text(column: Column) -> pl.Series:
    text = column.values.cast(pl.String).str.strip_chars()
    too_long = (text.str.len_bytes() > _MOST_BYTES).fill_null(False)
    column.refuse(too_long, f"a list beyond the limit of {_MOST_BYTES:,} bytes", "Shorten them.")
    if text.str.contains(r"^\[\s*\{").any():
        return _records(column, text)
    separator = next((x for x in "|,;" if text.str.contains(x, literal=True).any()), " ")
    lists = split_lists(text.str.replace_all(r"\s+", " "), separator)
    entry = pl.element().str.strip_chars()
    return lists.list.eval(entry.filter(entry != ""))


def _records(column: Column, text: pl.Series) -> pl.Series:
    """JSON, or what Python prints."""
    from pydantic_core import from_json

    cells = []
    for row, cell in enumerate(text):
        try:
            cells.append(cell and (ast.literal_eval if "{'" in cell[:4] else from_json)(cell))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            column.fail(
                np.arange(len(text)) == row, "a broken list of records", "Write it as JSON."
            )
    return from_objects(cells)
