"""Lists and predictions as DataFrames.

Each user's state, candidates and recent rows meet in one row of a join. An executor makes a small
`UpliftRec` of each batch of those rows, and calls it as anyone would.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyspark import Broadcast
from pyspark.sql import DataFrame, types
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from upliftrec.data.columns import ITEM_ID, SLATE_ID, USER_ID, Columns
from upliftrec.data.ids import Ids
from upliftrec.data.pairs import PREDICTION
from upliftrec.data.tables import Source, Table
from upliftrec.estimator import UpliftRec
from upliftrec.model.inventory import Inventory
from upliftrec.model.related import in_known_categories
from upliftrec.model.state import State
from upliftrec.ranking.options import Time
from upliftrec.spark.frames import Remote, for_spark, id_type, local_table, task_threads
from upliftrec.spark.users import with_users

_IDS_TO_COMPARE = (1_000, 1_000_000)
_Call = Callable[[UpliftRec, pa.RecordBatch, Source | None], pa.Table]
"""From a model of a batch's users, the batch and their recent rows."""


class WithInventory(UpliftRec):
    """A model with a catalogue that has already been read."""

    def __init__(self, state: State, inventory: Inventory) -> None:
        super().__init__(state.shared.method, seed=state.shared.seed)
        self.settings, self._fitted = state.shared.settings, (state, inventory)
        self.backend = state.shared.backend


def recommend(
    base: UpliftRec, known: DataFrame, users: Remote | None, recent: Remote | None, **keywords: Any
) -> DataFrame:
    # A call for nobody refuses bad options and headers now, and shows the result's columns.
    blank = base.recommend(users or [], recent=recent, **keywords)
    if users is None:
        rows = _keyed(known).withColumn("user", sql.col(USER_ID))
    else:
        rows = _per_user(users, base.state.shared.columns).join(_keyed(known), "key", "left")
    items = for_spark(base.inventory.ids.series.alias(ITEM_ID).to_frame())
    kinds = {ITEM_ID: from_arrow_schema(items.schema)[0].dataType}
    return _run(base, rows, recent, partial(_recommend, keywords), _schema(rows, blank, kinds))


def rerank(
    base: UpliftRec, known: DataFrame, candidates: Remote, recent: Remote | None, **keywords: Any
) -> DataFrame:
    blank, columns = base.rerank(candidates, recent=recent, **keywords), base.state.shared.columns
    _require_overlap(base, candidates)
    rows = _per_user(candidates, columns, "candidates").join(_keyed(known), "key", "left")
    score = candidates.type_of(candidates.need(columns.score, "score"))
    kinds = {
        ITEM_ID: id_type(candidates.type_of(columns.need(candidates, "item"))),
        "score": score if isinstance(score, types.NumericType) else types.DoubleType(),
    }
    if slate := columns.find(candidates, "slate"):
        kinds[SLATE_ID] = candidates.type_of(slate)
    call = partial(_rerank, _Nested.of(candidates, columns), keywords)
    return _run(base, rows, recent, call, _schema(rows, blank, kinds))


def predict(
    base: UpliftRec, known: DataFrame, pairs: Remote, recent: Remote | None, at: Time | None
) -> DataFrame:
    base.predict(pairs, recent=recent, at=at)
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
    call = partial(_predict, schema.names.copy(), at)
    schema.add(PREDICTION, types.DoubleType())
    return _run(base, rows.join(_keyed(known), "key", "left"), recent, call, schema)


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
    base: UpliftRec, rows: DataFrame, recent: Remote | None, call: _Call, schema: types.StructType
) -> DataFrame:
    columns, ids = base.state.shared.columns, base.inventory.ids
    if recent is not None:
        _require_overlap(base, recent, may_be_new=True)
        rows = rows.join(_per_user(recent, columns, "recent").drop("user"), "key", "left")
    inventory = replace(base.inventory, ids=_ComparedIds(ids.numbers, ids.spelling, ids.dtype))
    model = rows.sparkSession.sparkContext.broadcast((base.state, inventory))
    nested = None if recent is None else _Nested.of(recent, columns)
    return rows.mapInArrow(_Job(model, nested, call, schema).run, schema)


def _keyed(known: DataFrame) -> DataFrame:
    return known.withColumn("key", sql.col(USER_ID).cast("string"))


def _per_user(table: Remote, columns: Columns, nest_as: str | None = None) -> DataFrame:
    """One row for each user or visitor: `key`, `user` as given, and perhaps their rows."""
    user, names, _ = _Nested.of(table, columns)
    rows, parts = table.rows, [sql.min(table.at(user)).alias("user")]
    slate = None
    if nest_as == "candidates":
        slate = columns.find(table, "slate")
        parts.append(sql.collect_list(sql.struct(*map(table.at, names))).alias(nest_as))
    elif nest_as is not None:  # Impressions with neither times nor slates go by their order.
        rows = rows.withColumn("row", sql.monotonically_increasing_id())
        rows = rows.filter(table.key(user).isNotNull())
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
    recent: _Nested | None
    call: _Call
    schema: types.StructType

    def run(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in filter(len, batches):
            with task_threads():
                answer = self._answer(batch)
            yield from answer.cast(to_arrow_schema(self.schema)).to_batches()

    def _answer(self, batch: pa.RecordBatch) -> pa.Table:
        state, inventory = self.model.value
        if not len(state.users.ids):
            state = with_users(state, pa.table(batch.filter(batch[USER_ID].is_valid())))
        model, users = WithInventory(state, inventory), batch["user"]
        recent: Source | None = None
        if self.recent is not None and batch["recent"].null_count < len(batch):
            recent = self.recent.table(users, batch["recent"])
        return self.call(model, batch, recent)


def _recommend(
    keywords: dict[str, Any], model: UpliftRec, batch: pa.RecordBatch, recent: Source | None
) -> pa.Table:
    return model.recommend(pa.table({USER_ID: batch["user"]}), recent=recent, **keywords)


def _rerank(
    nested: _Nested, keywords: dict[str, Any], model: UpliftRec, batch: pa.RecordBatch,
    recent: Source | None,
) -> pa.Table:  # fmt: skip
    return model.rerank(nested.table(batch["user"], batch["candidates"]), recent=recent, **keywords)


def _predict(
    names: list[str], at: Time | None, model: UpliftRec, batch: pa.RecordBatch,
    recent: Source | None,
) -> pa.Table:  # fmt: skip
    pairs = pa.table(pc.list_flatten(batch["pairs"]).flatten(), names)
    return model.predict(pairs, recent=recent, at=at)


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
