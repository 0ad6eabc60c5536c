"""Pass tables between Spark and the readers in `data`."""

import inspect
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
from pyspark import TaskContext
from pyspark.errors import PySparkRuntimeError
from pyspark.sql import Column, DataFrame, SparkSession, types
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import to_arrow_schema

from upliftrec._native.threads import limit_threads
from upliftrec.data.formats.part import FIRST_ROWS
from upliftrec.data.sources import Described, matches, paths_in
from upliftrec.data.tables import Source, Table, open_table, renaming
from upliftrec.data.visitors import VISITOR
from upliftrec.errors import InputError
from upliftrec.spark.files import is_text, read_files
from upliftrec.spark.paths import is_on_cluster


class Remote(Table):
    """A Spark table, which looks empty to a reader on the driver.

    The reader checks the header as usual, and the columns that it finds are the ones to ship.
    """

    def __init__(self, source: Source, what: str, spark: SparkSession) -> None:
        frame = spark_frame(source, what, spark)
        super().__init__(what[0].upper() + what[1:], frame.columns)
        # By position, because Spark would parse dots and backticks in a name.
        self.rows = frame.toDF(*(f"c{k}" for k in range(len(self.header))))
        self.found: list[str] = []
        self._first: dict[str, list[Any]] = {}

    def find(self, *names: str | None) -> str | None:
        name = super().find(*names)
        if name is not None and name not in self.found:
            self.found.append(name)
        return name

    def first(self, name: str) -> Sequence[Any]:
        kind = self.type_of(name)
        if not isinstance(kind, types.StringType):
            return [[]] if isinstance(kind, types.ArrayType) else []
        if name not in self._first:
            self._first[name] = [row[0] for row in self.select([name]).head(FIRST_ROWS)]
        return self._first[name]

    def at(self, name: str) -> str:
        """What `rows` calls a column."""
        return f"c{self.header.index(name)}"

    def type_of(self, name: str) -> types.DataType:
        return self.rows.schema[self.at(name)].dataType

    def select(self, names: Sequence[str]) -> DataFrame:
        return self.rows.select([self.at(name) for name in names])

    def key(self, name: str) -> Column:
        """A column of ids as text, so that 7, 7.0 and "7" meet, as they do on one machine.

        It is null where the readers find no id.
        """
        ids, kind = sql.col(self.at(name)), self.type_of(name)
        if isinstance(kind, types.FractionalType):  # The reader refuses those that are not whole.
            text = sql.coalesce(ids.try_cast("decimal(38,0)").cast("string"), ids.cast("string"))
            return sql.when(~sql.isnan(ids), text)
        text = ids.cast("string")
        return sql.when(text.rlike(r"(?U)\S"), text) if isinstance(kind, types.StringType) else text

    def person(self, user: str, *others: str | None) -> Column:
        """The key of each row's user. With no user, the first id in `others` keys a visitor."""
        slate = sql.coalesce(*(self.key(name) for name in others if name), sql.lit(""))
        return sql.coalesce(self.key(user), sql.concat(sql.lit(VISITOR), slate))

    def _read(self, name: str, repetitive: bool) -> pl.Series:
        return pl.Series(dtype=pl.Int64)


def local_table(rows: pa.Table, names: Sequence[str], what: str) -> Table:
    """Rows that came from `Remote.select(names)`, under their own names again."""
    return open_table(rows.rename_columns(list(names)), what)


def id_type(given: types.DataType) -> types.DataType:
    """The type in which ids go back to the user."""
    if isinstance(given, types.IntegralType):
        return given
    fits = isinstance(given, types.FractionalType) and getattr(given, "precision", 0) <= 18
    return types.LongType() if fits else types.StringType()


def session(source: object = None) -> SparkSession:
    try:  # A thread that did not make the session has no active one, and gets the default.
        spark = source.sparkSession if is_spark(source) else SparkSession.active()  # type: ignore[attr-defined]
    except PySparkRuntimeError:
        raise InputError(
            "There is no Spark session. Call SparkSession.builder.getOrCreate() first."
        ) from None
    if ".connect." in type(spark).__module__:
        raise InputError("Spark Connect lacks the RDDs that this needs. Use a classic session.")
    return spark


def is_spark(source: object) -> bool:
    return isinstance(source, DataFrame)


def spark_frame(source: Source, what: str, spark: SparkSession) -> DataFrame:
    """A Spark table as it is, files as Spark reads them, and a table in memory sent to it."""
    if is_spark(source):
        if source.isStreaming:
            raise InputError(f"Cannot take {what} from a stream. Make the call in foreachBatch.")
        return source
    inner = source.source if isinstance(source, Described) else source
    if not is_spark(inner) and not paths_in(inner):
        return spark.createDataFrame(for_spark(open_table(source, what).frame()))
    if inner is source:
        return read_files(paths_in(source), what, spark)
    frame = spark_frame(inner, what, spark)
    header = Table(what[0].upper() + what[1:], frame.columns)
    open_table(replace(source, source=header), what)  # Refuses what does not apply.
    own, numbered = renaming(header, source.names), frame.toDF(*map(str, range(len(frame.columns))))
    return numbered.select([str(header.header.index(x)) for x in own.values()]).toDF(*own)


def collected(source: Source | None, what: str, spark: SparkSession) -> Source | None:
    """A table that the driver needs whole. A path is looked for as the log's is, and then there."""
    inner = source.source if isinstance(source, Described) else source
    is_remote = is_spark(inner)
    for path in paths_in(inner)[:1]:
        is_url = ":/" in path and not Path(path).exists()
        is_remote = is_url or (is_on_cluster(spark, path) and not (is_text(path) and matches(path)))
    return spark_frame(source, what, spark).toArrow() if is_remote else source


def for_spark(frame: pl.DataFrame) -> pa.Table:
    """The table in types that Spark has."""

    def plain(values: pl.Series) -> pl.Series:
        if values.dtype.is_unsigned_integer() or values.dtype == pl.Int128:
            signed = values.cast(pl.Int64, strict=False)
            return signed if signed.null_count() == values.null_count() else values.cast(pl.String)
        is_coded = isinstance(values.dtype, pl.Categorical | pl.Enum | pl.Null)
        return values.cast(pl.String) if is_coded else values

    return pl.DataFrame(list(map(plain, frame))).to_arrow()


def arrow_schema(schema: types.StructType) -> pa.Schema:
    """What Spark expects back from a task. Later versions must be told the zone of its times."""
    takes_zone = "timezone" in inspect.signature(to_arrow_schema).parameters
    zone: dict[str, Any] = {"timezone": "UTC"} if takes_zone else {}
    return to_arrow_schema(schema, **zone)


def task_threads() -> AbstractContextManager[Any]:
    """Keep a task to the cores that Spark gave it."""
    task = TaskContext.get()
    return limit_threads(task.cpus() if task else None)
