"""Parquet files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from upliftrec.data.formats.part import FIRST_ROWS, Part, Wanted
from upliftrec.errors import InputError

_SMALL_BYTES = 1 << 20


def is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


class Parquet(Part):
    """The fields of a struct are columns too, under names such as `user.id`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        with self._reading():
            schema = self._scan.collect_schema()
            self.together = path.stat().st_size < _SMALL_BYTES
        self._columns = columns_of(schema)
        self.header = list(self._columns)

    def read(self, wanted: Wanted) -> dict[str, pl.Series]:
        with self._reading():
            return select(self._scan, self._columns, wanted)

    def first(self, name: str) -> list[Any]:
        with self._reading():
            return first_of(self._scan, *self._columns[name])

    def __len__(self) -> int:
        with self._reading():
            return int(self._scan.select(pl.len()).collect().item())

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except PermissionError:
            raise InputError(f"Cannot read {self.path}: permission is denied.") from None
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            raise InputError(
                f"Cannot read {self.path}: it is cut short, damaged or not Parquet. "
                "Export it again."
            ) from error


def columns_of(schema: pl.Schema) -> dict[str, tuple[pl.Expr, Any]]:
    """How to select each column and each field of a struct, and its type."""
    found: dict[str, tuple[pl.Expr, Any]] = {
        x: (pl.nth(k), schema[x]) for k, x in enumerate(schema)
    }
    for name in (names := list(found)):
        column, dtype = found[name]
        for k, inner in enumerate(dtype.fields if isinstance(dtype, pl.Struct) else ()):
            if (dotted := f"{name}.{inner.name}") not in found:
                found[dotted] = column.struct[k], inner.dtype
                names.append(dotted)
    return found


def select(
    scan: pl.LazyFrame, columns: dict[str, tuple[pl.Expr, Any]], wanted: Wanted
) -> dict[str, pl.Series]:
    query = []
    for k, (name, coding) in enumerate(wanted.items()):
        column, dtype = columns[name]
        query.append(
            (column.cast(coding) if coding and dtype == pl.String else column).alias(str(k))
        )
    return dict(zip(wanted, scan.select(query).collect(engine="streaming"), strict=True))


def first_of(scan: pl.LazyFrame, column: pl.Expr, dtype: Any) -> list[Any]:
    """As `Part.first`. Only text needs to be read, since any other type says what it is."""
    if dtype == pl.String:
        return scan.select(column).head(FIRST_ROWS).collect().to_series().to_list()
    return [[]] if isinstance(dtype, pl.List | pl.Array) else []
