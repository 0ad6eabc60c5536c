"""Carry the columns of a caller's table over to the rows of a result."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from upliftrec._native.arrays import Ints
from upliftrec.data.formats.dialect import plain_name
from upliftrec.data.output import to_library
from upliftrec.data.tables import Column, Library, library_of
from upliftrec.data.values import is_text, unescaped

PREFIX = "candidate_"


def carried_names(own: Sequence[str], others: Sequence[str]) -> dict[str, str]:
    """What a result with the columns `own` calls each of `others`.

    >>> carried_names(["rank"], ["price", "Rank"])
    {'price': 'price', 'Rank': 'candidate_Rank'}
    """
    reserved, taken = set(map(plain_name, own)), set(map(plain_name, [*own, *others]))
    names = {name: name for name in others}
    for name in others:
        if plain_name(name) in reserved:
            while plain_name(names[name]) in taken:
                names[name] = PREFIX + names[name]
            taken.add(plain_name(names[name]))
    return names


def with_carried(
    frame: pl.DataFrame, columns: Mapping[str, Column], rows: Ints, library: Library | None
) -> Any:
    """`frame` as a table of `library`, and after it these `rows` of each of `columns`.

    A column that came in that library stays in it, and so keeps its type.
    """
    native = {
        name: column.given.take(rows)
        for name, column in columns.items()
        if library in ("pandas", "pyarrow") and library_of(column.given) == library
    }
    frame = frame.with_columns(
        _taken(column, rows).alias(name) for name, column in columns.items() if name not in native
    )
    table = to_library(frame, library)
    for name, cells in native.items():
        if library == "pandas":
            table[name] = cells.set_axis(table.index)
        else:
            table = table.append_column(name, cells)
    return table


def _taken(column: Column, rows: Ints) -> pl.Series:
    cells = column.values.gather(rows)
    return unescaped(cells.cast(pl.String)) if is_text(cells) and not column.table.typed else cells
