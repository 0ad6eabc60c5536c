"""Fit `dose` to a log on the cluster."""

import pickle
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_type
from pyspark.sql.types import DataType

from upliftrec.data.columns import Columns
from upliftrec.data.impressions import Impressions
from upliftrec.data.tables import Source
from upliftrec.data.visitors import Roster
from upliftrec.dose.fitting import choose_groups, fit_blocks
from upliftrec.dose.method import Dose
from upliftrec.dose.settings import DoseSettings
from upliftrec.model.state import Shared, State, Users
from upliftrec.model.trial_fit import with_trial
from upliftrec.spark.blocks import SparkBlocks, Workspace
from upliftrec.spark.frames import Remote, id_type, task_threads
from upliftrec.spark.log import SparkLog
from upliftrec.spark.users import id_column, nobody, user_rows

_SAMPLES_FOR_GROUPS = 4


def fit_on_cluster(
    table: Remote,
    n_rows: int,
    items: Source | None,
    columns: Columns,
    settings: DoseSettings,
    seed: int,
    partitions: int | None,
) -> tuple[State, DataFrame]:
    """The shared state, and the table of users. The log must be over twice the sample's size."""
    spark = table.rows.sparkSession
    with Workspace(spark.sparkContext) as workspace:
        log = SparkLog(table, n_rows, items, columns, partitions, workspace)
        as_given = log.catalog.categorised and len(log.categories) <= settings.max_categories
        log.draw_sample(settings.sample_rows * (1 if as_given else _SAMPLES_FOR_GROUPS), seed)
        as_drawn = settings.model_copy(update={"sample_rows": len(log)})
        catalog, group = choose_groups(log.training(seed), as_drawn)
        if not as_given:
            log.draw_sample(settings.sample_rows, seed)
        dose, people = fit_blocks(
            log.blocks, log.impressions, catalog, group, log.contexts, settings, seed
        )
        assert isinstance(people, SparkBlocks)

        method = Dose(dose, dose.population())
        base = nobody(Shared.of(log, "dose", settings, seed, method, blocks=log.blocks), method)
        base = with_trial(base, partial(_over_users, log.blocks), log.impressions)
        kind = id_type(table.type_of(columns.need(table, "user", strict=True)))
        no_rows = next(user_rows(base.users, method.people, pa.array([], to_arrow_type(kind))))
        # Pickled Arrow batches, which Spark moves far faster than it would Python rows.
        pieces = people.pairs.zip(log.blocks.pairs).flatMap(partial(_pieces, kind))
        users = spark.createDataFrame(pieces, "piece binary", verifySchema=False)
        return base, workspace.outlast(users.mapInArrow(_opened, from_arrow_schema(no_rows.schema)))


def _over_users(blocks: SparkBlocks[Impressions], measure: Callable[[Impressions], Any]) -> Any:
    """A sum over the users, without the anonymous visitors."""
    return blocks.sum_pairs(
        lambda pair: measure(pair[0].users_between(0, len(Roster.from_keys(pair[1]).users)))
    )


def _pieces(kind: DataType, blocks: Any) -> Iterator[tuple[bytes]]:
    (people, _), (log, keys) = blocks
    ids = Roster.from_keys(keys).users
    with task_threads():
        users = Users.of(ids, log)
    for batch in user_rows(users, people, id_column(ids).cast(to_arrow_type(kind))):
        yield (pickle.dumps(batch),)


def _opened(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        yield from (pickle.loads(piece.as_py()) for piece in batch.column(0))
