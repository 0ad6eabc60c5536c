"""The labels in one request's cells. Plain ones need no Polars, whose parser takes milliseconds."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from upliftrec._native.arrays import Ints
from upliftrec.data.categories import Combinations
from upliftrec.data.ids import id_order, plain_id
from upliftrec.data.labels import NO_CATEGORY, read_labels
from upliftrec.data.limits import MAX_ID_LENGTH, MAX_LABELS_PER_ITEM
from upliftrec.data.plain import short_list
from upliftrec.data.tables import Column, open_table

Cell = str | tuple[str, ...]
_WHOLE = re.compile(r"(-?\d+)\.0")


def split_cells(cells: Sequence[Any], separator: str | None) -> list[tuple[str, ...]]:
    """Each cell's labels, as `read_labels` finds them in a table.

    >>> split_cells(["[27, 9]", "b; a", ["x", 7.0], None], ";")
    [('9', '27'), ('a', 'b'), ('7', 'x'), ()]
    """
    keys = list(map(_hashable, cells))
    labels = {cell: _plain_labels(cell, separator) for cell in keys}
    for kind in (str, tuple):
        if rest := tuple(x for x, found in labels.items() if found is None and isinstance(x, kind)):
            labels |= zip(rest, _parsed(rest, separator), strict=True)
    return [labels[cell] or () for cell in keys]


def combined(labels: Sequence[tuple[str, ...]]) -> Combinations:
    """Of items that have these labels. One with none gets the shared one."""
    distinct = {names: k for k, names in enumerate(dict.fromkeys(labels))}
    of_item = np.array([distinct[names] for names in labels])
    return Combinations([names or (NO_CATEGORY,) for names in distinct], of_item)


def read_combinations(
    column: Column, owner: Ints, n_owners: int, separator: str | None
) -> Combinations:
    """Of items that have the labels of all their rows. Owner -1 is no one."""
    if (cells := short_list(column.given)) is None or not column.table.typed:
        return Combinations.of(read_labels(column, owner, n_owners, separator))
    rows, labels = np.flatnonzero(owner >= 0), [set[str]() for _ in range(n_owners)]
    for k, names in zip(
        owner[rows], split_cells([cells[x] for x in rows.tolist()], separator), strict=True
    ):
        labels[k].update(names)
    return combined([tuple(sorted(names)) for names in labels])


def tidied(label: str) -> str:
    """As `labels.tidy`, for one."""
    label = " ".join(unicodedata.normalize("NFC", label).replace("\0", " ").split())
    return found[1] if (found := _WHOLE.fullmatch(label)) else label


def _hashable(cell: Any) -> Cell:
    if isinstance(cell, str):
        return cell.encode(errors="replace").decode()
    if np.iterable(cell):
        return tuple(str(label) for label in cell if label is not None)
    return "" if cell is None or cell != cell else str(cell)


@lru_cache(maxsize=1 << 12)
def _plain_labels(cell: Cell, separator: str | None) -> tuple[str, ...] | None:
    """None for a cell with brackets or unusual spaces, or one that may be beyond a limit."""
    parts = cell.strip().split(separator or "|") if isinstance(cell, str) else cell
    if len(parts) > MAX_LABELS_PER_ITEM or not "".join(cell).isprintable():
        return None
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{", "(")):
        return None
    if any(len(part.encode()) > MAX_ID_LENGTH // 2 for part in parts):
        return None
    return tuple(map(str, id_order(map(plain_id, filter(None, map(tidied, parts))))))


@lru_cache(maxsize=16)
def _parsed(cells: tuple[Cell, ...], separator: str | None) -> list[tuple[str, ...]]:
    values = pl.Series(cells, dtype=pl.String if isinstance(cells[0], str) else pl.List(pl.String))
    column = open_table({"category": values}, "the categories").column("category")
    names, rows = read_labels(column, np.arange(len(cells)), len(cells), separator)
    listed = names.series.to_list()
    return [tuple(listed[code] for code in rows[row].tolist()) for row in range(len(cells))]
