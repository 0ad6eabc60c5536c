"""Turn requests and events into one row for each impression, with the readers of one machine.

Lists are expanded where they lie. Clicks then meet their impressions in one shuffle.
"""

import pickle
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_schema

from upliftrec.data import arms
from upliftrec.data.columns import SLATE_ID, STANDARD, Columns
from upliftrec.data.layouts import opening
from upliftrec.data.layouts.events import event_columns, find_events, require_clicks
from upliftrec.data.layouts.matching import match, with_outcomes
from upliftrec.data.layouts.requests import Expanded, with_slates
from upliftrec.data.layouts.tally import Events
from upliftrec.data.limits import MAX_EVENT_KINDS, at_most
from upliftrec.data.tables import Source, Table, open_table
from upliftrec.errors import InputError
from upliftrec.spark.dates import settle_dates
from upliftrec.spark.frames import Remote, arrow_schema, for_spark, local_table, task_threads

_ROW, _REQUEST = "upliftrec row", "upliftrec request"
"""Columns of our own: a row's place in its table, and a slate for a request that has no id."""
_SHOWN, _CLICKS, _ITEMS, _NOTE = "shown", "clicks", "items", "note"
_PIECE_ROWS = 100_000
_Result = tuple[dict[str, pl.DataFrame], Events]


class FlatLog(NamedTuple):
    table: Remote | None
    """None if it has no impressions."""
    columns: Columns
    """What to read `table` by."""
    remembered: Columns | None = None
    """What to read later tables by, if that differs."""
    items: Source | None = None
    """The rows of a stream that describe items."""


def flat_log(
    source: Source, columns: Columns, what: str, spark: SparkSession, strict: bool
) -> FlatLog:
    """As `open_log`."""
    source, given = opening.without_clicks(source)
    table, stream = Remote(source, what, spark), None
    if strict and columns.event:
        table.need(columns.event, keyword="event")
    if event_columns(table, columns):
        kinds = kinds_of(table, columns)
        stream = find_events(kinds, columns, strict)
        if stream and strict and given is None:
            require_clicks(kinds, stream)
    if stream and not strict and table.find(stream.event) == columns.find(table, columns.kind):
        list(map(table.find, opening.needed(table, columns)))  # Each batch of users merges its own.
        return FlatLog(table, columns)
    if not stream and given is None and not opening.has_lists(table, columns):
        return FlatLog(table, columns)

    plain = replace(columns, event="")
    parts, events = _in_place(table, columns, partial(_separate, stream or plain, given is None))
    shown, sets = parts.get(_SHOWN), [(parts.get(_CLICKS), True)]
    if given is not None:
        clicks = Remote(given, opening.CLICKS, spark)
        names = event_columns(clicks, columns)
        theirs = opening.events_of_clicks(kinds_of(clicks, columns), columns) if names else None
        found, others = _in_place(clicks, columns, partial(_clicks, columns, theirs))
        sets, events = [*sets, (found.get(_CLICKS), False)], events + others
    for some, in_stream in sets:
        if shown is not None and some is not None:
            shown, counted = _matched(shown, some, columns, in_stream)
            events += counted
    events.report(table.name, strict)
    if shown is not None:
        shown = _finished(shown, columns, has_clicks=bool(stream) or given is not None)
    items = parts.get(_ITEMS)
    described = items and local_table(items.rows.toArrow(), items.header, what)
    return FlatLog(shown, plain, stream or columns, described)


def kinds_of(table: Remote, columns: Columns, force: bool = False) -> Table:
    """Its distinct events, with its outcome's name beside them."""
    names = event_columns(table, columns, force)
    found, count = {}, 0
    if names:
        rows = table.select(names).distinct().limit(MAX_EVENT_KINDS + 1).toArrow()
        found, count = dict(zip(names, rows.columns, strict=True)), len(rows)
    at_most(count, MAX_EVENT_KINDS, f"Events of {table.name}", "Name their column.")
    if outcome := columns.find(table, columns.kind):
        found.setdefault(outcome, np.zeros(count))
    return open_table(found, table.name)


def _in_place(
    table: Remote, columns: Columns, work: Callable[[Table], _Result]
) -> tuple[dict[str, Remote], Events]:
    settle_dates(table, columns)
    names = opening.needed(table, columns)
    rows = table.select(names).withColumn("row", sql.monotonically_increasing_id())
    return _stage(rows, table.name, partial(_on_rows, [*names, _ROW], table.name, columns, work))


def _on_rows(
    names: list[str], name: str, columns: Columns, work: Callable[[Table], _Result], rows: pa.Table
) -> _Result:
    return work(opening.hold(local_table(rows, names, _part_of(name)), columns))


def _separate(columns: Columns, with_clicks: bool, table: Table) -> _Result:
    parts = opening.separate(table, columns, with_clicks)
    found = {_SHOWN: parts.shown, _CLICKS: parts.clicks, _ITEMS: parts.items}
    frames = {kind: _frame(x, columns) for kind, x in found.items() if x is not None}
    if isinstance(parts.shown, Expanded):
        slated = with_slates(parts.shown, frames[_SHOWN][_ROW].to_numpy(), columns)
        if slated is not parts.shown:
            slates = slated.column(SLATE_ID).values.alias(_REQUEST)
            frames[_SHOWN] = frames[_SHOWN].with_columns(slates)
    return frames, parts.events


def _clicks(columns: Columns, stream: Columns | None, table: Table) -> _Result:
    clicks, events = opening.read_clicks(table, columns, stream)
    return {_CLICKS: _frame(clicks, columns)}, events


def _frame(table: Table, columns: Columns) -> pl.DataFrame:
    names = map(table.find, (*columns.names, "jitter", arms.COLUMN, _ROW, _REQUEST))
    return pl.DataFrame([table.column(name).values for name in dict.fromkeys(names) if name])


def _matched(
    shown: Remote, clicks: Remote, columns: Columns, in_stream: bool
) -> tuple[Remote, Events]:
    def ids(table: Remote, word: str) -> Column:
        name = columns.find(table, word) if columns.find(shown, word) else None
        return sql.lit(None).cast("string") if name is None else table.key(name)

    has_user, has_slate = (ids(clicks, word).isNotNull() for word in ("user", "slate"))
    every = sql.every(has_user | ~has_slate), sql.every(has_slate)
    by_user, by_slate = clicks.rows.agg(*every).collect()[0]
    # A click's impression shares its item, and also its user or its slate if it has one.
    words = ("slate",) if by_slate else ("user", "slate") if by_user else ("item",)
    own, theirs = (
        table.rows.select(
            sql.coalesce(*(ids(table, word) for word in words)).alias("key"),
            sql.struct(*table.rows.columns).alias(kind),
        )
        for table, kind in ((shown, _SHOWN), (clicks, _CLICKS))
    )
    rows = own.unionByName(theirs, allowMissingColumns=True).repartition("key")
    headers = {kind: (x.header, x.name) for kind, x in ((_SHOWN, shown), (_CLICKS, clicks))}
    parts, events = _stage(rows, shown.name, partial(_match, headers, columns, in_stream))
    return parts[_SHOWN], events


def _match(
    headers: dict[str, tuple[list[str], str]], columns: Columns, in_stream: bool, rows: pa.Table
) -> _Result:
    shown, clicks = (
        local_table(pa.table(rows[kind].drop_null().flatten(), names), names, _part_of(name))
        for kind, (names, name) in headers.items()
    )
    own, theirs = (table.column(_ROW).values.to_numpy() for table in (shown, clicks))
    # As floats, such large numbers would lose their last digits.
    place = np.unique(np.r_[own, theirs], return_inverse=True)[1]
    order = place[: len(own)], place[len(own) :] if in_stream else np.full(len(theirs), np.inf)
    flat, events = with_outcomes(shown, clicks, match(shown, clicks, columns, order), columns)
    return {_SHOWN: _frame(flat, columns)}, events


def _finished(shown: Remote, columns: Columns, has_clicks: bool) -> Remote:
    """Without our own columns. Rows with neither times nor slates go by their order."""
    rows, names = shown.rows, {x: x for x in shown.header if x != _ROW}
    if _REQUEST in names:
        names[_REQUEST] = SLATE_ID
    elif not (columns.find(shown, "time") or columns.find(shown, "slate")):
        rows = rows.orderBy(shown.at(_ROW))
    rows = rows.select([shown.at(name) for name in names])
    header = list(names.values())
    if has_clicks and not columns.find(shown, columns.kind):  # None of them has happened.
        rows = rows.withColumn("outcome", sql.lit(0))
        header.append(getattr(columns, columns.kind) or STANDARD[columns.kind])
    return Remote(rows.toDF(*header), shown.name, rows.sparkSession)


def _stage(
    rows: DataFrame, name: str, work: Callable[[pa.Table], _Result]
) -> tuple[dict[str, Remote], Events]:
    """Run `work` once on each partition. Its tables' types are known only afterwards."""
    spark = rows.sparkSession
    pieces = rows.mapInArrow(partial(_pieces, work), "kind string, piece binary")
    is_reliable = spark.sparkContext.getCheckpointDir() is not None
    pieces = pieces.checkpoint() if is_reliable else pieces.localCheckpoint()
    events, schemas = Events(), dict[str, list[pa.Schema]]()
    for row in pieces.filter(sql.col("kind") == _NOTE).collect():
        if isinstance(note := pickle.loads(row["piece"]), InputError):
            raise note
        events += note[0]
        for kind, schema in note[1].items():
            schemas.setdefault(kind, []).append(schema)
    tables = {}
    for kind, found in schemas.items():
        blanks = [pl.DataFrame(schema.empty_table()) for schema in dict.fromkeys(found)]
        common = for_spark(pl.concat(blanks, how="diagonal_relaxed")).schema
        own = from_arrow_schema(pa.schema(x.with_name(f"c{k}") for k, x in enumerate(common)))
        opened = partial(_opened, common.names, arrow_schema(own))
        frame = pieces.filter(sql.col("kind") == kind).mapInArrow(opened, own)
        tables[kind] = Remote(frame.toDF(*common.names), name, spark)
    return tables, events


def _pieces(
    work: Callable[[pa.Table], _Result], batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """Bad input comes back as a value. Raised, it would be retried and buried in a trace."""

    def piece(kind: str, value: object) -> pa.RecordBatch:
        return pa.record_batch({"kind": [kind], "piece": [pickle.dumps(value, protocol=5)]})

    if not (rows := list(filter(len, batches))):
        return
    try:
        with task_threads():
            frames, events = work(pa.Table.from_batches(rows))
    except InputError as error:
        yield piece(_NOTE, error)
        return
    frames = {kind: frame for kind, frame in frames.items() if len(frame)}
    yield piece(_NOTE, (events, {kind: for_spark(x.head(1)).schema for kind, x in frames.items()}))
    for kind, frame in frames.items():
        yield from (piece(kind, for_spark(part)) for part in frame.iter_slices(_PIECE_ROWS))


def _opened(
    names: list[str], schema: pa.Schema, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for piece in (piece for batch in batches for piece in batch["piece"]):
        rows = pickle.loads(piece.as_py())
        columns = [rows[x] if x in rows.column_names else pa.nulls(len(rows)) for x in names]
        yield from pa.table(columns, schema.names).cast(schema).to_batches()


def _part_of(name: str) -> str:
    return f"one partition of {name[0].lower()}{name[1:]}"
