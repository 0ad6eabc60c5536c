"""Read a log into blocks on the executors. The driver gets the catalogue and a sample of users."""

import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import Row
from pyspark.sql import functions as sql

from upliftrec.data import values
from upliftrec.data.columns import Columns
from upliftrec.data.copies import Repairs
from upliftrec.data.features import Feature
from upliftrec.data.ids import Ids
from upliftrec.data.impressions import Impressions
from upliftrec.data.items import build_items
from upliftrec.data.limits import at_most
from upliftrec.data.log import Log
from upliftrec.data.rows import LogReader
from upliftrec.data.tables import Source, shown
from upliftrec.data.visitors import Roster, Tally
from upliftrec.errors import InputError
from upliftrec.spark.blocks import SparkBlocks, Workspace
from upliftrec.spark.frames import Remote, local_table
from upliftrec.spark.sample import draw_sample

MAX_ITEM_ROWS = 50_000_000
"""Distinct items, with their categories and features, that the driver takes from a log."""
_BLOCK_ROWS = (1_000_000, 5_000_000)
_ROWS_PER_ITEM = 25  # A block's statistics have a row per item, which its work should dwarf.
_CONTEXT_ROWS = 500_000
_CHUNK_BYTES = 8 << 20


def count_rows(table: Remote, columns: Columns) -> int:
    """Check the header, and the columns that every row needs. Then `table.found` is complete."""
    LogReader(table, columns, strict=True)
    needed = [columns.need(table, word, strict=True) for word in ("item", columns.kind)]
    counts = [sql.count(table.at(name)) for name in needed]
    rows, *filled = table.rows.agg(sql.count("*"), *counts).collect()[0]
    for name, count in zip(needed, filled, strict=True):
        if count < rows and not (name == needed[1] and _has_only_clicks(table, name, columns)):
            raise InputError(
                f"{table.name}, column {shown(name)}: no value in {rows - count:,} of {rows:,} "
                f"rows. {values.FILL_IN}"
            )
    return rows


def _has_only_clicks(table: Remote, name: str, columns: Columns) -> bool:
    """As a left join leaves them, so that a null is no click."""
    if columns.kind != "click" or columns.threshold is not None:
        return False
    cells = local_table(table.select([name]).distinct().limit(100).toArrow(), [name], table.name)
    return values.are_clicks(cells.column(name))


def item_columns(table: Remote, columns: Columns) -> list[str]:
    """The columns of the log that describe its items."""
    names = [columns.need(table, "item", strict=True), columns.find(table, "category")]
    names += map(table.find, (*columns.features, *columns.facets))
    return list(dict.fromkeys(filter(None, names)))


class SparkLog(Log):
    """A `Log` whose rows are `blocks`. After `draw_sample`, `impressions` holds some users'."""

    def __init__(
        self,
        table: Remote,
        n_rows: int,
        items: Source | None,
        columns: Columns,
        partitions: int | None,
        workspace: Workspace,
    ) -> None:
        self.columns, self.name, self.library = columns, "A sample of the log's users", None
        self._n_rows, names = n_rows, list(table.found)
        self._read_items(table, items)
        self.contexts = self._learn_contexts(table, names) if columns.context else ()
        # By default the cut follows from the log alone, so that any cluster fits the same model.
        block_rows = int(np.clip(_ROWS_PER_ITEM * len(self.items), *_BLOCK_ROWS))
        visitor = (columns.find(table, word, strict=True) for word in ("slate", "time"))
        user = table.person(columns.need(table, "user", strict=True), *visitor)
        rows = table.select(names).repartition(partitions or -(-n_rows // block_rows), user)
        read = workspace.send(_Reader(names, columns, self.items, self.contexts))
        chunks = rows.mapInArrow(partial(_pack, read), "chunk binary").rdd
        self.blocks: SparkBlocks[Impressions] = SparkBlocks(
            chunks.mapPartitions(_unpack), workspace
        )
        """Paired with the `Roster.keys` of their people."""
        self._n_users, visitors, repairs, problems = self.blocks.sum_pairs(_inspect)
        if problems:
            raise problems[0]
        visitors.report(table.name)
        repairs.report(table.name)

    def draw_sample(self, rows: int, seed: int) -> None:
        self.impressions = draw_sample(self.blocks, self._n_users, rows, seed)

    def _read_items(self, table: Remote, items: Source | None) -> None:
        names = item_columns(table, self.columns)
        rows = table.select(names).distinct().limit(MAX_ITEM_ROWS + 1).toArrow()
        remedy = "Describe the items in a table of their own, and drop those columns from the log."
        at_most(len(rows), MAX_ITEM_ROWS, f"Distinct rows of {', '.join(names)}", remedy)
        described = local_table(rows, names, "the log")
        self.items, self.catalog, self.categories, self.features, self.facets = build_items(
            self.columns, *Ids.read(described.column(names[0])), described, items
        )

    def _learn_contexts(self, table: Remote, names: list[str]) -> tuple[Feature, ...]:
        """From rows picked by their contents. A value too rare to be among them is unknown."""
        rows, one_in = table.select(names), -(-self._n_rows // _CONTEXT_ROWS)
        picked = rows.filter(sql.pmod(sql.xxhash64(*rows.columns), one_in) == 0).toArrow()
        sample = local_table(picked, names, "a sample of the log")
        return LogReader(sample, self.columns, strict=True).learn_contexts()


@dataclass(frozen=True, eq=False)
class _Keys(Ids):
    """Those of a block's people, and what was mended among its rows."""

    repairs: Repairs = field(default_factory=Repairs)


@dataclass(frozen=True)
class _Reader:
    names: list[str]
    columns: Columns
    items: Ids
    contexts: tuple[Feature, ...]

    def __call__(self, rows: pa.Table) -> tuple[Impressions, Ids] | tuple[InputError, None]:
        """Bad input comes back as a value. Raised, it would be retried and buried in a trace."""
        try:
            table = local_table(rows, self.names, "one partition of the log")
            reader = LogReader(table, self.columns, strict=True, quiet=True)
            items, item = reader.items()
            (people, user), item = reader.people(item), self.items.find(items)[item]
            log = reader.impressions(user, len(people), item, len(self.items), self.contexts)
            keys = people.keys()
            return log, _Keys(keys.numbers, keys.spelling, keys.dtype, reader.repairs)
        except InputError as error:
            return error, None


def _pack(read: Any, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """A block leaves the DataFrame in pieces, because the JVM copies each row several times."""
    rows = list(batches)
    if any(map(len, rows)):
        packed = pickle.dumps(read(pa.Table.from_batches(rows)), protocol=5)
        for start in range(0, len(packed), _CHUNK_BYTES):
            yield pa.record_batch({"chunk": [packed[start : start + _CHUNK_BYTES]]})


def _unpack(chunks: Iterable[Row]) -> Iterator[Any]:
    if rows := list(chunks):
        yield pickle.loads(b"".join(row[0] for row in rows))


class _Inspection(NamedTuple):
    users: int
    visitors: Tally
    repairs: Repairs
    problems: list[InputError]


def _inspect(pair: tuple[Impressions | InputError, _Keys]) -> _Inspection:
    block, keys = pair
    if isinstance(block, InputError):
        return _Inspection(0, Tally(0, 0, 0), Repairs(), [block])
    visitors = Tally.of(block, len(Roster.from_keys(keys).users))
    return _Inspection(block.n_users, visitors, keys.repairs, [])
