"""Read tables a column at a time, from files and from Polars, pandas and Arrow."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, NoReturn, get_args

import numpy as np
import polars as pl

from upliftrec._native.arrays import Array, Bools, Ints
from upliftrec.data.forks import require_polars
from upliftrec.data.formats import parquet
from upliftrec.data.formats.dialect import plain_name
from upliftrec.data.formats.part import FIRST_ROWS, private_categorical
from upliftrec.data.formats.parts import Parts
from upliftrec.data.formats.series import from_objects
from upliftrec.data.limits import MAX_ROWS, at_most
from upliftrec.data.plain import FEW, plain_numbers
from upliftrec.data.sources import Described, find_files, names_files, paths_in
from upliftrec.data.sources import Source as Source
from upliftrec.errors import InputError
from upliftrec.spelling import in_command, spelled

Library = Literal["polars", "pandas", "pyarrow"]

# Polars otherwise panics at a zone such as +05:30, even in a column that nobody reads. Times are
# only ever read as instants here, for which the zone's name is not needed.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")


def shown(value: object) -> str:
    """A user's value, short and harmless enough for a message."""
    value = value.head(60).to_list() if isinstance(value, pl.Series) else value
    text = repr(value.item() if isinstance(value, np.generic) else value)
    return text if len(text) <= 60 else f"{text[:57]}..."


class Column:
    """A column's values, and where they came from, for messages."""

    def __init__(self, given: Any, table: "Table", name: str | None = None) -> None:
        self.given = given
        """The values in the form that they came in."""
        self.table = table
        self.name = given.name if name is None else name

    @cached_property
    def values(self) -> pl.Series:
        require_polars()
        with self.table._reading():
            return to_series(self.given).alias(self.name)

    @cached_property
    def plain(self) -> Array | None:
        """The values as an array, if they came as bare numbers. Those need no Polars."""
        return plain_numbers(self.given)

    def refuse(self, bad: pl.Series | Bools, cause: str, remedy: str) -> None:
        """Raise if any row is `bad`, with their count and the first of them."""
        if bad.any():
            self.fail(bad, cause, remedy)

    def fail(self, bad: pl.Series | Bools, cause: str, remedy: str) -> NoReturn:
        rows = pl.Series(bad).arg_true()
        value = self.values[rows[0]]
        found = "" if value is None else f" ({shown(value)})"
        count = "1 row has" if len(rows) == 1 else f"{len(rows):,} rows have"
        place = self.table.place(rows[0])
        raise InputError(f"{self}: {count} {cause}, first in {place}{found}. {remedy}")

    def take(self, rows: Ints) -> Any:
        """Some of the values. Those of a request stay as they are, so that they need no Polars."""
        if type(self.given) is np.ndarray:
            return self.given[rows]
        if isinstance(self.given, list | tuple) and len(rows) <= FEW:
            return [self.given[row] for row in rows.tolist()]
        return self.values.gather(rows)

    def only(self, kept: Bools) -> "Column":
        """Part of the column, whose messages number the rows as the whole does."""
        return _SomeRows(self, kept)

    def __str__(self) -> str:
        return f"{self.table.name}, column {shown(self.name)}"


class _SomeRows(Column):
    def __init__(self, whole: Column, kept: Bools) -> None:
        super().__init__(whole.take(np.flatnonzero(kept)), whole.table, whole.name)
        self._whole, self._kept = whole, kept

    def fail(self, bad: pl.Series | Bools, cause: str, remedy: str) -> NoReturn:
        marked = self._kept.copy()
        marked[self._kept] = np.asarray(bad)
        self._whole.fail(marked, cause, remedy)


class Table:
    """Named columns. Names match whatever their case, spaces and punctuation."""

    typed = True
    """False where values arrive as text, or as the integers that it spells, whatever they mean."""
    path: str | None = None
    """The first path or glob that it was given as."""

    def __init__(self, name: str, header: Sequence[str], library: Library | None = None) -> None:
        self.name = name
        self.header = list(header)
        self.library = library
        """The library of the caller's table, if it was one."""

    def find(self, *names: str | None) -> str | None:
        """The table's own name for the first of `names` that it has."""
        for name in filter(None, names):
            found = [x for x in self.header if x == name] or [
                x for x in self.header if plain_name(x) == plain_name(name) != ""
            ]
            if len(found) > 1:
                raise InputError(
                    f"{self.name} has {len(found)} columns that could be {name!r}: "
                    f"{', '.join(map(shown, found))}. Rename or remove all but one."
                )
            if found:
                return found[0]
        return None

    def need(self, *names: str | None, keyword: str | None = None) -> str:
        """As `find`, but the column must be there. `keyword` is the one that names another."""
        if (found := self.find(*names)) is not None:
            return found
        wanted = " or ".join(map(repr, dict.fromkeys(filter(None, names))))
        have = ", ".join(map(shown, self.header[:30])) + (", ..." if len(self.header) > 30 else "")
        remedy = f"Name the right one with {spelled(keyword)}." if keyword else ""
        if not self.typed and any(map(str.isdigit, self.header[0])):
            naming = self._naming(",".join("ABC"[: len(self.header)]))
            remedy = f"If that is a row of data, add a header, or name the columns with {naming}."
        elif not keyword:
            last = [*filter(None, names)][-1]
            remedy = f"Add it, or say which it is with {self._naming(f'{last}=NAME')}."
        raise InputError(f"{self.name} has no column {wanted}. Its columns are: {have}. {remedy}")

    def prefetch(
        self, names: Collection[str | None], repetitive: Collection[str | None] = ()
    ) -> None:
        """Announce the columns about to be read, so that a CSV file is parsed once."""

    def column(self, name: str, repetitive: bool = False) -> Column:
        """One column. Text that is `repetitive`, such as ids, may come as a Categorical."""
        with self._reading():
            values = self._read(name, repetitive)
        at_most(len(values), MAX_ROWS, f"Rows of {self.name}", "Use a sample of users, or Spark.")
        return Column(values, self, name)

    def frame(self, inner: bool = False) -> pl.DataFrame:
        """Every named column, and if `inner` those such as `user.id` too. A CSV file's are text."""
        names = [self.need(name) for name in self.header if name]
        self.prefetch(names)
        frame = pl.DataFrame([self.column(name).values for name in names])
        outer = {x.name for x in frame if isinstance(x.dtype, pl.Struct) and not inner}
        frame = frame.drop(x for x in names if x.rpartition(".")[0] in outer)
        return frame if self.typed else frame.with_columns((~pl.selectors.nested()).cast(pl.String))

    def first(self, name: str) -> Sequence[Any]:
        """Some of a column's first values, if they are text or lists. It costs next to nothing."""
        return []

    def place(self, index: int) -> str:
        """Rows count from 1, and in a CSV file as a spreadsheet would show them."""
        return f"row {index + 1}"

    def _naming(self, columns: str) -> str:
        if in_command():
            return spelled("columns", f"{self.path or 'FILE'}:{columns}")
        return f'`upliftrec.table(..., columns="{columns}")`'

    def _read(self, name: str, repetitive: bool) -> Any:
        raise NotImplementedError

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise InputError(
                f"{self.name} cannot be read. Check that it can be computed, and that its columns "
                "hold numbers, text, times or lists."
            ) from error
        except OSError as error:
            cause = f": {error.strerror}" if error.strerror else ""
            raise InputError(f"Cannot read {error.filename or self.name}{cause}.") from error


def as_categorical(text: pl.Expr) -> pl.Expr:
    return text.cast(private_categorical())


class _Lazy(Table):
    def __init__(self, name: str, scan: pl.LazyFrame) -> None:
        super().__init__(name, [], "polars")
        with self._reading():
            self._scan, self._schema = scan, scan.collect_schema()
        self._columns = {x: (pl.nth(k), self._schema[x]) for k, x in enumerate(self._schema)}
        self.header = self._schema.names()

    def first(self, name: str) -> Sequence[Any]:
        with self._reading():
            return parquet.first_of(self._scan, *self._columns[name])

    def _read(self, name: str, repetitive: bool) -> pl.Series:
        wanted = {name: private_categorical() if repetitive else None}
        return parquet.select(self._scan, self._columns, wanted)[name]


class _Files(Table):
    def __init__(self, paths: list[str], expected: list[str], header: Sequence[str]) -> None:
        others = f" and {len(paths) - 1:,} more" * (len(paths) > 1)
        super().__init__(os.path.expanduser(paths[0]) + others, [])  # noqa: PTH111 (it may be a glob)
        with self._reading():
            self._parts = Parts(find_files(paths), expected, header)
        self.path, self.header, self.typed = paths[0], self._parts.header, self._parts.typed

    def prefetch(
        self, names: Collection[str | None], repetitive: Collection[str | None] = ()
    ) -> None:
        with self._reading():
            self._parts.prefetch([name for name in names if name is not None], repetitive)

    def first(self, name: str) -> Sequence[Any]:
        return self._parts.first(name)

    def place(self, index: int) -> str:
        return self._parts.place(index)

    def _read(self, name: str, repetitive: bool) -> pl.Series:
        return self._parts.read(name, repetitive)


class _Renamed(Table):
    def __init__(self, table: Table, names: Mapping[str, str]) -> None:
        self._table, self._own = table, renaming(table, names)
        super().__init__(table.name, list(self._own), table.library)
        self.typed, self.path = table.typed, table.path

    def prefetch(
        self, names: Collection[str | None], repetitive: Collection[str | None] = ()
    ) -> None:
        self._table.prefetch(*([self._own[x] for x in some if x] for some in (names, repetitive)))

    def first(self, name: str) -> Sequence[Any]:
        return self._table.first(self._own[name])

    def place(self, index: int) -> str:
        return self._table.place(index)

    def _read(self, name: str, repetitive: bool) -> Any:
        return self._table._read(self._own[name], repetitive)


def renaming(table: Table, names: Mapping[str, str]) -> dict[str, str]:
    """Each column's name, and the table's own for it. One that had a new name already is hidden."""
    own = {new: table.need(old, keyword="columns") for new, old in names.items()}
    taken, columns = set(map(plain_name, own)), dict[str, str]()
    for name in table.header:
        new = [x for x in own if own[x] == name] or [name] * (plain_name(name) not in taken)
        columns |= dict.fromkeys(new, name)
    return columns


class _Columns(Table):
    """Columns that are already in memory, each converted when it is asked for."""

    def __init__(self, name: str, columns: list[tuple[Any, Any]], library: Library | None) -> None:
        super().__init__(name, [str(key) for key, _ in columns], library)
        self._columns = [values for _, values in columns]
        if any(isinstance(x, str) or not hasattr(x, "__len__") for x in self._columns):
            raise InputError(f"{name}: each column must be a list or an array of values.")
        if len(set(map(len, self._columns))) > 1:
            raise InputError(f"{name}: the columns differ in length. Give each one value per row.")

    def first(self, name: str) -> Sequence[Any]:
        values = self._columns[self.header.index(name)]
        if isinstance(values, pl.Series):
            if values.dtype != pl.String:
                return [[]] if isinstance(values.dtype, pl.List | pl.Array) else []
        elif library_of(values) == "pyarrow":
            return to_series(values[:FIRST_ROWS]).to_list() if _is_wordy(values.type) else []
        return list(getattr(values, "iloc", values)[:FIRST_ROWS])

    def _read(self, name: str, repetitive: bool) -> Any:
        return self._columns[self.header.index(name)]


def _is_wordy(arrow_type: object) -> bool:
    return any(word in str(arrow_type) for word in ("string", "list"))


def to_series(values: Any) -> pl.Series:
    """Any library's column. One that mixes types becomes text."""
    if isinstance(values, pl.Series):
        return values
    is_pandas = library_of(values) == "pandas"
    is_objects = isinstance(values, np.ndarray) and values.dtype == object
    if not (isinstance(values, list | tuple) or is_objects):
        with suppress(TypeError, ValueError, OverflowError, ImportError, pl.exceptions.PolarsError):
            series = pl.Series(pl.from_pandas(values) if is_pandas else values)
            if series.dtype != pl.Object:
                return series
    if is_pandas:
        return from_objects(
            [None if gap else x for x, gap in zip(values, values.isna(), strict=True)]
        )
    return from_objects(values.to_pylist() if library_of(values) == "pyarrow" else list(values))


def library_of(source: object) -> Library | None:
    package = type(source).__module__.partition(".")[0]
    return next((library for library in get_args(Library) if library == package), None)


def is_table(source: object) -> bool:
    """Whether `source` is a path or a table, as opposed to a plain sequence of values."""
    is_frame = hasattr(source, "columns") or isinstance(source, pl.LazyFrame)
    return isinstance(source, str | Mapping | Table | Described) or is_frame or names_files(source)


def open_table(source: Source, what: str, expected: Collection[str | None] = ()) -> Table:
    """Open `source` without reading its rows.

    `what` names a table that is not a file in messages: "the log". `expected` lists column names
    that it may have, by which a CSV file's header is told from a title above it.
    """
    header: Sequence[str] = ()
    if isinstance(source, Described):
        if source.clicks is not None:
            raise InputError(f"Only a log has {spelled('clicks')}, and {what} is not one.")
        if source.names:
            inner = open_table(replace(source, names={}), what, [*expected, *source.names.values()])
            return _Renamed(inner, source.names)
        source, header = source.source, source.header
    if paths := paths_in(source):
        require_polars()
        return _Files(paths, [name for name in expected if name], header)
    if header:
        raise InputError(
            f"{spelled('columns')} names every column only of a file with no header. For {what}, "
            'rename those that need it, as in {"item_id": "product"}.'
        )
    if isinstance(source, Table):
        return source
    if not isinstance(source, Mapping | list):
        require_polars()
    name = what[0].upper() + what[1:]
    if isinstance(source, pl.LazyFrame):
        return _Lazy(name, source)
    if isinstance(source, pl.DataFrame):
        return _Columns(name, list(source.to_dict().items()), "polars")
    if library_of(source) == "pandas" and hasattr(source, "columns"):
        levels = [x for x in source.index.names if x is not None and x not in source.columns]
        index = [(x, source.index.get_level_values(x).to_series()) for x in levels]
        return _Columns(name, [*index, *source.items()], "pandas")
    if library_of(source) == "pyarrow" and hasattr(source, "columns"):
        return _Columns(
            name, list(zip(source.column_names, source.columns, strict=True)), "pyarrow"
        )
    if isinstance(source, Mapping):
        return _Columns(name, list(source.items()), None)
    if isinstance(source, list) and all(isinstance(row, Mapping) for row in source):
        keys = dict.fromkeys(key for row in source for key in row)
        return _Columns(name, [(key, [row.get(key) for row in source]) for key in keys], None)
    raise InputError(
        f"{name} cannot be of type {type(source).__name__}. "
        "Give a path, a Polars, pandas or Arrow table, or a dict of columns."
    )
