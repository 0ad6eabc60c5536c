"""Read tables a column at a time, from files and from Polars, pandas and Arrow."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NoReturn, get_args

import numpy as np
import polars as pl

from upliftrec._native.arrays import Array, Bools
from upliftrec.data.dialect import find_dialect, not_utf8, plain_name
from upliftrec.data.forks import require_polars
from upliftrec.data.limits import MAX_ROWS, at_most
from upliftrec.data.plain import plain_numbers
from upliftrec.errors import InputError
from upliftrec.spelling import spelled

Source = Any
"""A path; a Polars, pandas or Arrow table; a dict of columns; or a list of rows as dicts."""
Library = Literal["polars", "pandas", "pyarrow"]

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".tab")
PARQUET_SUFFIXES = (".parquet", ".pq")


def shown(value: object) -> str:
    """A user's value, short and harmless enough for a message."""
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
        row = self.table.row_number(rows[0])
        raise InputError(f"{self}: {count} {cause}, first in row {row}{found}. {remedy}")

    def __str__(self) -> str:
        return f"{self.table.name}, column {shown(self.name)}"


class Table:
    """Named columns. Names match whatever their case, spaces and punctuation."""

    typed = True
    """False where values arrive as text, or as the integers that it spells, whatever they mean."""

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
        remedy = "Add it, or rename one."
        if keyword:
            remedy = f"Name the right one with {spelled(keyword)}."
        if not self.typed and any(name.isdecimal() for name in self.header[:1]):
            remedy = "If that is a row of data, add a header above it."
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

    def frame(self) -> pl.DataFrame:
        """Every named column. Those of a CSV file are text."""
        names = [self.need(name) for name in self.header if name]
        self.prefetch(names)
        frame = pl.DataFrame([self.column(name).values for name in names])
        return frame if self.typed else frame.cast(pl.String)

    def row_number(self, index: int) -> int:
        """Rows count from 1, and in a CSV file as a spreadsheet would show them."""
        return index + 1

    def _read(self, name: str, repetitive: bool) -> Any:
        raise NotImplementedError

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            cause = str(error).strip().partition("\n")[0][:200].rstrip(".")
            if not self.typed and "utf-8" in cause.lower().replace("utf8", "utf-8"):
                raise not_utf8(self.name) from None
            remedy = "Export it again" if self.typed else "Check its quotes and separators"
            raise InputError(f"Cannot read {self.name}: {cause}. {remedy}.") from None


def as_categorical(text: pl.Expr) -> pl.Expr:
    """Four bytes a row however long the text, in a dictionary that no other column shares."""
    return text.cast(pl.Categorical(pl.Categories.random()))


class _Lazy(Table):
    def __init__(self, name: str, scan: pl.LazyFrame, library: Library | None = None) -> None:
        super().__init__(name, [], library)
        with self._reading():
            self._scan, self._schema = scan, scan.collect_schema()
        self.header = self._schema.names()

    def _read(self, name: str, repetitive: bool) -> pl.Series:
        column = pl.nth(self.header.index(name))
        if repetitive and self._schema[name] == pl.String:
            column = as_categorical(column)
        return self._scan.select(column).collect(engine="streaming").to_series()


class _Csv(Table):
    typed = False

    def __init__(self, path: Path, expected: Collection[str]) -> None:
        self._path, self._dialect = path, find_dialect(path, expected)
        super().__init__(str(path), self._dialect.header)
        self._fetched: dict[str, pl.Series] = {}
        self._blank_rows: list[int] = []

    def prefetch(
        self, names: Collection[str | None], repetitive: Collection[str | None] = ()
    ) -> None:
        wanted = {self.header.index(name): name for name in names if name is not None}
        coded = {k for k, name in wanted.items() if name in repetitive}
        integers = self._dialect.integers.intersection(wanted)
        frame = self._parse(wanted, coded, integers)
        if broken := {k for k in integers if frame[str(k)].null_count() > frame["blank"].sum()}:
            frame = self._parse(wanted, coded, integers - broken)
        self._blank_rows = []
        if frame["long"].any():
            raise InputError(
                f"{self.name}: row {self.row_number(frame['long'].arg_true()[0])} has more cells "
                f"than the header's {len(self.header)}. Put quotes around values that contain "
                f"{self._dialect.separator!r}."
            )
        if frame["blank"].any():
            self._blank_rows = frame["blank"].arg_true().to_list()
            frame = frame.filter(~frame["blank"])
        self._fetched = {name: frame[str(k)] for k, name in wanted.items()}

    def _parse(
        self, wanted: Collection[int], coded: Collection[int], integers: Collection[int]
    ) -> pl.DataFrame:
        """The `wanted` columns, and which rows are blank or too long.

        Text is slow to handle, so `integers` are cast at once: to null, unless plainly written.
        """
        # One column more than the header catches rows that a stray separator has shifted.
        raw = [pl.nth(k) for k in range(len(self.header) + 1)]
        cells = [pl.when(cell != "").then(cell) for cell in (x.str.strip_chars() for x in raw)]
        # A row of spaces leaves a null among the integers, and so is read again as text.
        blank = pl.all_horizontal(x.is_null() for x in (raw if integers else cells))
        query = {"blank": blank, "long": cells[-1].is_not_null()}
        for k in wanted:
            query[str(k)] = as_categorical(cells[k]) if k in coded else cells[k]
        for k in integers:
            is_plain = (raw[k] >= "1") | (raw[k] == "0")
            query[str(k)] = pl.when(is_plain).then(raw[k].cast(pl.Int64, strict=False))
        with self._reading():
            scan = pl.scan_csv(
                self._path,
                has_header=False,
                separator=self._dialect.separator,
                eol_char=self._dialect.line_end,
                skip_lines=self._dialect.title_lines + 1,
                schema={f"column_{k + 1}": pl.String for k in range(len(raw))},
                missing_columns="insert",
                raise_if_empty=False,
                glob=False,
            )
            return scan.select(**query).collect(engine="streaming")

    def row_number(self, index: int) -> int:
        for blank in self._blank_rows:
            index += blank <= index
        return index + self._dialect.title_lines + 2

    def _read(self, name: str, repetitive: bool) -> pl.Series:
        if name not in self._fetched:
            kept = self._fetched
            self.prefetch([name], [name] if repetitive else [])
            self._fetched |= kept
        return self._fetched.pop(name)  # Text is bulky: let it go as soon as it is parsed.


class _Columns(Table):
    """Columns that are already in memory, each converted when it is asked for."""

    def __init__(self, name: str, columns: list[tuple[Any, Any]], library: Library | None) -> None:
        super().__init__(name, [str(key) for key, _ in columns], library)
        self._columns = [values for _, values in columns]
        if any(isinstance(x, str) or not hasattr(x, "__len__") for x in self._columns):
            raise InputError(f"{name}: each column must be a list or an array of values.")
        if len(set(map(len, self._columns))) > 1:
            raise InputError(f"{name}: the columns differ in length. Give each one value per row.")

    def _read(self, name: str, repetitive: bool) -> Any:
        return self._columns[self.header.index(name)]


def to_series(values: Any) -> pl.Series:
    """Any library's column. One that mixes types becomes text."""
    if isinstance(values, pl.Series):
        return values
    try:
        if library_of(values) == "pandas":
            series = pl.Series(pl.from_pandas(values))
        else:
            is_objects = isinstance(values, np.ndarray) and values.dtype == object
            series = pl.Series(values.tolist() if is_objects else values)
        if series.dtype != pl.Object:
            return series
    except (TypeError, ValueError, OverflowError, ImportError, pl.exceptions.PolarsError):
        pass
    missing = values.isna() if library_of(values) == "pandas" else [x is None for x in values]
    text = [None if gap else _as_text(x) for x, gap in zip(values, missing, strict=True)]
    return pl.Series(text, dtype=pl.String)


def _as_text(value: Any) -> str | None:
    if isinstance(value, list | tuple | set | np.ndarray):
        return "|".join(filter(None, map(_as_text, value)))
    if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:
        return str(int(value))
    return None if value is None or value != value else str(value).encode(errors="replace").decode()


def library_of(source: object) -> Library | None:
    package = type(source).__module__.partition(".")[0]
    return next((library for library in get_args(Library) if library == package), None)


def is_table(source: object) -> bool:
    """Whether `source` is a path or a table, as opposed to a plain sequence of values."""
    is_frame = hasattr(source, "columns") or isinstance(source, pl.LazyFrame)
    return isinstance(source, str | os.PathLike | Mapping | Table) or is_frame


def open_table(source: Source, what: str, expected: Collection[str | None] = ()) -> Table:
    """Open `source` without reading its rows.

    `what` names a table that is not a file in messages: "the log". `expected` lists column names
    that it may have, by which a CSV file's header is told from a title above it.
    """
    if isinstance(source, Table):
        return source
    if not isinstance(source, Mapping | list):
        require_polars()
    if isinstance(source, str | os.PathLike):
        return _open_file(Path(source).expanduser(), [name for name in expected if name])
    name = what[0].upper() + what[1:]
    if isinstance(source, pl.LazyFrame):
        return _Lazy(name, source, "polars")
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


def _open_file(path: Path, expected: list[str]) -> Table:
    if not path.exists():
        raise InputError(f"There is no file {path}. Check the name.")
    if path.is_dir():
        parts = sorted(
            part
            for part in path.rglob("*")
            if part.suffix.lower() in PARQUET_SUFFIXES
            and part.is_file()
            and not any(x.startswith((".", "_")) for x in part.relative_to(path).parts)
        )
        if not parts:
            raise InputError(f"The folder {path} holds no .parquet files. Name a table's file.")
        return _Lazy(str(path), pl.scan_parquet(parts, glob=False, hive_partitioning=True))
    if path.suffix.lower() in PARQUET_SUFFIXES:
        return _Lazy(str(path), pl.scan_parquet(path, glob=False))
    if path.name.lower().removesuffix(".gz").endswith(TEXT_SUFFIXES):
        return _Csv(path, expected)
    raise InputError(
        f"Cannot tell the format of {path} from its name. "
        "Save it as .csv, .tsv, .csv.gz or .parquet."
    )
