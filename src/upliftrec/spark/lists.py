"""Lists and predictions as DataFrames.

Each user's state, candidates, recent rows and items above meet in one row of a join. An executor
makes a small model of each batch of those rows, and calls it as `UpliftRec` would.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyspark import Accumulator, Broadcast
from pyspark.sql import DataFrame, types
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_schema

from upliftrec.data.candidates import read_candidates
from upliftrec.data.columns import ITEM_ID, SLATE_ID, USER_ID, Columns
from upliftrec.data.ids import Ids
from upliftrec.data.pairs import PREDICTION
from upliftrec.data.tables import Table
from upliftrec.estimator import UpliftRec
from upliftrec.model import calls
from upliftrec.model.inventory import Inventory
from upliftrec.model.related import in_known_categories
from upliftrec.model.state import State
from upliftrec.ranking.checks import Unmet
from upliftrec.ranking.plan import plan_for_call
from upliftrec.spark.dates import settle_dates
from upliftrec.spark.frames import (
    Remote,
    arrow_schema,
    for_spark,
    id_type,
    local_table,
    task_threads,
)
from upliftrec.spark.unmet import Telling
from upliftrec.spark.users import with_users

_IDS_TO_COMPARE = (1_000, 1_000_000)
_Call = Callable[[State, Inventory, pa.RecordBatch, dict[str, Any]], tuple[pa.Table, Unmet]]
"""From a model of a batch's users, the batch, and the keywords with these users' tables."""


class WithInventory(UpliftRec):
    """A model with a catalogue that has already been read."""

    def __init__(self, state: State, inventory: Inventory) -> None:
        super().__init__(state.shared.method, seed=state.shared.seed)
        self.settings, self._fitted = state.shared.settings, (state, inventory)
        self.backend = state.shared.backend


def recommend(
    base: UpliftRec, known: DataFrame, users: Remote | None, **keywords: Any
) -> DataFrame:
    # A call for nobody refuses bad options and headers now, and shows the result's columns.
    blank = base.recommend(users or [], **keywords)
    if users is None:
        rows = _keyed(known).withColumn("user", sql.col(USER_ID))
    else:
        rows = _per_user(users, base.state.shared.columns).join(_keyed(known), "key", "left")
    items = for_spark(base.inventory.ids.series.alias(ITEM_ID).to_frame())
    kinds = {ITEM_ID: from_arrow_schema(items.schema)[0].dataType}
    return _run(base, rows, _recommend, keywords, _schema(rows, blank, kinds))


def rerank(base: UpliftRec, known: DataFrame, candidates: Remote, **keywords: Any) -> DataFrame:
    blank, columns = base.rerank(candidates, **keywords), base.state.shared.columns
    others = read_candidates(candidates, columns).others
    carried = dict(zip(others, blank.columns[blank.width - len(others) :], strict=True))
    candidates.found = sorted({*candidates.found, *others}, key=candidates.header.index)
    _require_overlap(base, candidates)
    rows = _per_user(candidates, columns, "candidates").join(_keyed(known), "key", "left")
    score = candidates.type_of(candidates.need(columns.score, "score"))
    kinds = {
        ITEM_ID: id_type(candidates.type_of(columns.need(candidates, "item"))),
        "score": score if isinstance(score, types.NumericType) else types.DoubleType(),
    }
    if slate := columns.find(candidates, "slate"):
        kinds[SLATE_ID] = candidates.type_of(slate)
    kinds |= {new: candidates.type_of(name) for name, new in carried.items()}
    call = partial(_rerank, _Nested.of(candidates, columns))
    return _run(base, rows, call, keywords, _schema(rows, blank, kinds))


def predict(base: UpliftRec, known: DataFrame, pairs: Remote, **keywords: Any) -> DataFrame:
    base.predict(pairs, **keywords)
    _require_overlap(base, pairs)
    columns = base.state.shared.columns
    nested, slate = _Nested.of(pairs, columns), columns.find(pairs, "slate")
    kept = [k for k, name in enumerate(pairs.header) if name != PREDICTION]
    rows = pairs.rows.groupBy(pairs.person(nested.user, slate).alias("key")).agg(
        sql.min(pairs.at(nested.user)).alias("user"),
        sql.collect_list(sql.struct(*(f"c{k}" for k in kept))).alias("pairs"),
    )
    schema = types.StructType()
    for k in kept:
        schema.add(pairs.header[k], pairs.rows.schema[k].dataType)
    call = partial(_predict, schema.names.copy())
    schema.add(PREDICTION, types.DoubleType())
    return _run(base, rows.join(_keyed(known), "key", "left"), call, keywords, schema)


def chosen_users(known: DataFrame, users: Remote, columns: Columns) -> DataFrame:
    return _keyed(known).join(_per_user(users, columns), "key", "left_semi")


def _schema(rows: DataFrame, blank: Any, kinds: dict[str, types.DataType]) -> types.StructType:
    """That of lists, with ids and scores in the types that they came in."""
    kinds = kinds | {USER_ID: id_type(rows.schema["user"].dataType)}
    schema = types.StructType()
    for field in from_arrow_schema(for_spark(blank).schema):
        schema.add(field.name, kinds.get(field.name, field.dataType))
    return schema


def _run(
    base: UpliftRec,
    rows: DataFrame,
    call: _Call,
    keywords: dict[str, Any],
    schema: types.StructType,
) -> DataFrame:
    """The `keywords` that are tables on the cluster go to their users' rows."""
    columns, ids, context = (
        base.state.shared.columns,
        base.inventory.ids,
        rows.sparkSession.sparkContext,
    )
    tables = {name: x for name, x in keywords.items() if isinstance(x, Remote)}
    for name, table in tables.items():
        if name == "recent":
            _require_overlap(base, table, may_be_new=True)
            settle_dates(table, columns)
        rows = rows.join(_per_user(table, columns, name).drop("user"), "key", "left")
    inventory = replace(base.inventory, ids=_ComparedIds(ids.numbers, ids.spelling, ids.dtype))
    job = _Job(
        context.broadcast((base.state, inventory)),
        keywords | dict.fromkeys(tables),
        {name: _Nested.of(table, columns) for name, table in tables.items()},
        call,
        schema,
        context.accumulator(Unmet(), Telling()),
    )
    return rows.mapInArrow(job.run, schema)


def _keyed(known: DataFrame) -> DataFrame:
    return known.withColumn("key", sql.col(USER_ID).cast("string"))


def _per_user(table: Remote, columns: Columns, nest_as: str | None = None) -> DataFrame:
    """One row for each user or visitor: `key`, `user` as given, and perhaps their rows."""
    user, names, _ = _Nested.of(table, columns)
    rows, parts = table.rows, [sql.min(table.at(user)).alias("user")]
    slate = columns.find(table, "slate") if nest_as in ("candidates", "above") else None
    if nest_as == "candidates":
        parts.append(sql.collect_list(sql.struct(*map(table.at, names))).alias(nest_as))
    elif nest_as is not None:  # Rows with no times, slates or ranks go by their order.
        rows = rows.withColumn("row", sql.monotonically_increasing_id())
        rows = rows.filter(table.key(user).isNotNull()) if nest_as == "recent" else rows
        listed = sql.collect_list(sql.struct("row", *map(table.at, names)))
        parts.append(sql.sort_array(listed).alias(nest_as))
    return rows.groupBy(table.person(user, slate).alias("key")).agg(*parts)


class _Nested(NamedTuple):
    """How to turn a column of `_per_user` back into a table."""

    user: str
    names: list[str]
    what: str

    @classmethod
    def of(cls, table: Remote, columns: Columns) -> "_Nested":
        user = columns.need(table, "user")
        names = [name for name in table.found if name != user]
        return cls(user, names, f"one batch of {table.name.lower()}")

    def table(self, users: pa.Array, lists: pa.Array) -> Table:
        owners = users.take(pc.list_parent_indices(lists))
        values = pc.list_flatten(lists).flatten()[-len(self.names) :]
        names = [self.user, *self.names]
        return local_table(pa.table([owners, *values], names), names, self.what)


@dataclass(frozen=True)
class _Job:
    model: Broadcast[tuple[State, Inventory]]
    keywords: dict[str, Any]
    tables: dict[str, _Nested]
    call: _Call
    schema: types.StructType
    unmet: "Accumulator[Unmet]"

    def run(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in filter(len, batches):
            with task_threads():
                answer, unmet = self._answer(batch)
            self.unmet.add(unmet)
            yield from answer.cast(arrow_schema(self.schema)).to_batches()

    def _answer(self, batch: pa.RecordBatch) -> tuple[pa.Table, Unmet]:
        state, inventory = self.model.value
        if not len(state.users.ids):
            state = with_users(state, pa.table(batch.filter(batch[USER_ID].is_valid())))
        tables = {
            name: nested.table(batch["user"], batch[name])
            for name, nested in self.tables.items()
            if name != "recent" or batch[name].null_count < len(batch)
        }
        return self.call(state, inventory, batch, self.keywords | tables)


def _recommend(
    state: State, inventory: Inventory, batch: pa.RecordBatch, keywords: dict[str, Any]
) -> tuple[pa.Table, Unmet]:
    users, plan = pa.table({USER_ID: batch["user"]}), plan_for_call(keywords)
    return calls.recommend(state, inventory, users, plan, keywords["recent"])


def _rerank(
    nested: _Nested, state: State, inventory: Inventory, batch: pa.RecordBatch,
    keywords: dict[str, Any],
) -> tuple[pa.Table, Unmet]:  # fmt: skip
    table, plan = nested.table(batch["user"], batch["candidates"]), plan_for_call(keywords)
    return calls.rerank(state, inventory, table, plan, keywords["recent"])


def _predict(
    names: list[str], state: State, inventory: Inventory, batch: pa.RecordBatch,
    keywords: dict[str, Any],
) -> tuple[pa.Table, Unmet]:  # fmt: skip
    pairs, plan = (
        pa.table(pc.list_flatten(batch["pairs"]).flatten(), names),
        plan_for_call(keywords),
    )
    return calls.predict(state, inventory, pairs, plan, keywords["recent"]), Unmet()


class _ComparedIds(Ids):
    """Ids that the driver has compared with a whole table's. One batch may have only new items."""

    def require_overlap(self, other: Ids, place: object, noun: str = "item") -> None:
        return


def _require_overlap(base: UpliftRec, table: Remote, may_be_new: bool = False) -> None:
    """Refuse a table with some other kind of item id. Its first rows nearly always settle it."""
    names, ours = [base.state.shared.columns.need(table, "item")], base.inventory.ids
    few, many = _IDS_TO_COMPARE
    items = table.select(names).dropna()
    for rows in (items.limit(few), items.distinct().limit(many)):
        theirs = Ids.read(local_table(rows.toArrow(), names, table.name).column(names[0]))[0]
        if (ours.find(theirs) >= 0).any():
            return
    if category := base.state.shared.columns.find(table, "category"):
        cells = table.select([category]).distinct().limit(many).toArrow()
        column = local_table(cells, [category], table.name).column(category)
        if in_known_categories(base.state.shared, column):
            return
    (ours.require_same_kind if may_be_new else ours.require_overlap)(theirs, table.name)
