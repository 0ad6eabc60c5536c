"""The public class."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from os import PathLike
from typing import Any, Never, Self, Unpack

import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from upliftrec._native.seeds import DEFAULT_SEED
from upliftrec.data.arms import Arm
from upliftrec.data.candidates import read_users
from upliftrec.data.columns import USER_ID, ColumnKeywords, Columns, takes_columns
from upliftrec.data.files import FilePath
from upliftrec.data.layouts.events import event_columns
from upliftrec.data.log import Log
from upliftrec.data.named import as_list, gives_a_table, read_blocked
from upliftrec.data.rows import ClickRowsError, LogReader, as_events
from upliftrec.data.sources import names_files, with_clicks
from upliftrec.data.suggestions import suggest_columns
from upliftrec.data.tables import Source, is_table
from upliftrec.dose.settings import DoseSettings
from upliftrec.errors import InputError
from upliftrec.estimator import UpliftRec, state_to_keep
from upliftrec.methods.trial import Trial
from upliftrec.model.effects import Effect
from upliftrec.model.trial_fit import keeping_trial
from upliftrec.progress import progress_bars
from upliftrec.ranking.options import (
    OPTIONS,
    Context,
    Exclude,
    ItemIds,
    Pins,
    ScoreKind,
    Shown,
    SlotLimits,
    Time,
    describes_options,
)
from upliftrec.ranking.policies.protocol import Policy
from upliftrec.spark import lists
from upliftrec.spark.dates import settle_dates
from upliftrec.spark.fitting import fit_on_cluster
from upliftrec.spark.folder import read_folder, write_folder
from upliftrec.spark.frames import Remote, collected, for_spark, is_spark, local_table, session
from upliftrec.spark.layouts import FlatLog, flat_log, kinds_of
from upliftrec.spark.log import count_rows, item_columns
from upliftrec.spark.users import id_column, is_divisible, nobody, user_rows, with_users

_IN_AVERAGE = 5000
_FIT_LOCALLY = "Fit it on one machine, and serve it on Spark with SparkUpliftRec.from_local."


class SparkUpliftRec:
    """`UpliftRec` for logs and audiences that need a cluster. Lists come back as DataFrames.

    A table is a Spark DataFrame, the path of Parquet that Spark can read, or a table in memory.

    Args:
        seed: The same log, seed and `partitions` give the same model.
        partitions: How many blocks of users a fit works on. By default each has one to five
            million rows.
        settings: Those of `dose`, which is the only method that Spark fits.
    """

    def __init__(
        self,
        /,
        method: str = "dose",
        backend: None = None,
        seed: int = DEFAULT_SEED,
        partitions: int | None = None,
        **settings: Any,
    ) -> None:
        if method != "dose" or backend is not None:
            raise InputError(f"Spark fits only dose, with no other backend. {_FIT_LOCALLY}")
        if partitions is not None and (type(partitions) is not int or partitions < 1):
            raise InputError(f"partitions must be a whole number from 1, not {partitions!r}.")
        self.partitions = partitions
        self._local = UpliftRec(seed=seed, **settings)
        """After a fit: the shared part, or the whole of a model that cannot be divided."""
        self._users: DataFrame | None = None

    @classmethod
    def from_local(cls, model: UpliftRec) -> Self:
        """Serve any fitted model on the active session, with the lists that it gives locally."""
        return cls()._adopt(model, session())

    def to_local(self, users: Any = None) -> UpliftRec:
        """Collect everyone, or only `users`, into a model for one machine and for the server."""
        known, state = self.users, self._local.state
        if not is_divisible(state) and users is not None:
            raise InputError("This model cannot be divided by user. Call to_local() for all of it.")
        if is_divisible(state):
            if users is not None:
                known = lists.chosen_users(known, self._recipients(users), state.shared.columns)
            state = with_users(state, known.toArrow())
        return lists.WithInventory(state, self._local.inventory)

    @property
    def users(self) -> DataFrame:
        """The per-user state: `user_id`, and columns that only the model reads."""
        if self._users is None:
            raise InputError("This model is not fitted. Call fit, or upliftrec.spark.load.")
        return self._users

    @property
    def notes(self) -> tuple[str, ...]:
        """What the fit found that you should know."""
        return self._local.notes

    @property
    def trial(self) -> Trial | None:
        """What a trial measured, and the arm that it chose. None without one."""
        return self._local.trial

    @takes_columns
    def fit(
        self,
        log: Source,
        items: Source | None = None,
        *,
        clicks: Source | None = None,
        keep_trial: "SparkUpliftRec | UpliftRec | FilePath | None" = None,
        **words: Unpack[ColumnKeywords],
    ) -> Self:
        """Learn from a log. `items` and the other keywords are those of `Log`.

        `keep_trial` is an earlier model, its folder or its file, whose trial's choice is kept.
        """
        if isinstance(log, Log):
            raise InputError(f"A Log is already in this machine's memory. {_FIT_LOCALLY}")
        columns, spark = Columns().updated(words), session(log)
        if columns.rating:
            raise InputError(f"A rating log needs ALS, which Spark does not fit. {_FIT_LOCALLY}")
        earlier = None if keep_trial is None else _earlier(keep_trial, spark)
        log, items = with_clicks(log, clicks), collected(items, "the items table", spark)
        flat = flat_log(log, columns, "the log", spark, strict=True)
        try:
            return self._fit(flat, items, earlier, spark)
        except ClickRowsError:
            assert flat.table is not None
            columns = as_events(kinds_of(flat.table, columns, force=True), columns)
            flat = flat_log(log, columns, "the log", spark, strict=True)
            return self._fit(flat, items, earlier, spark)

    def _fit(
        self, flat: FlatLog, items: Source | None, earlier: UpliftRec | None, spark: SparkSession
    ) -> Self:
        table, columns, remembered, described = flat
        if table is None:
            raise InputError("The log has no rows. It needs one for each item served.")
        items = described if items is None else items
        n_rows, settings, seed = count_rows(table, columns), self._local.settings, self._local.seed
        assert isinstance(settings, DoseSettings)
        suggest_columns(table, columns, LogReader(table, columns, strict=True).used)
        if n_rows <= 2 * settings.sample_rows:  # The driver would hold most of it anyway.
            events = event_columns(table, columns, force=True)
            names = list(dict.fromkeys([*item_columns(table, columns), *table.found, *events]))
            rows = local_table(table.select(names).toArrow(), names, "the log")
            model, local = (
                UpliftRec(seed=seed, **dict(settings)),
                Log(rows, items, **asdict(columns)),
            )
            local.columns = remembered or local.columns
            return self._adopt(model.fit(local, keep_trial=earlier), spark)
        settle_dates(table, columns)
        with progress_bars():
            state, self._users = fit_on_cluster(
                table, n_rows, items, columns, settings, seed, self.partitions
            )
        state = replace(state, shared=replace(state.shared, columns=remembered or columns))
        if earlier is not None:
            state = keeping_trial(state, state_to_keep(earlier))
        self._local = UpliftRec.from_state(state)
        return self

    @describes_options
    def recommend(
        self,
        users: Any = None,
        n: int = 10,
        *,
        items: Source | None = None,
        recent: Source | None = None,
        pinned: Pins | None = None,
        blocked: ItemIds | None = None,
        above: Shown | None = None,
        context: Context | None = None,
        at: Time | None = None,
        exclude: Exclude | None = None,
        strength: float = 1.0,
        max_shift: int | None = None,
        explore: float = 0.0,
        min_slots: SlotLimits | None = None,
        max_slots: SlotLimits | None = None,
        max_per: SlotLimits | None = None,
        policy: str | Policy | None = None,
        policy_settings: dict[str, Any] | None = None,
        jitter: float = 0.0,
        seed: int | None = None,
        trial: float = 0.0,
        arm: Arm | None = None,
        **unknown: Never,
    ) -> DataFrame:
        """As `UpliftRec.recommend`. The rows come in no order."""
        base, keywords = self._call(items, recent, locals())
        recipients = None if users is None else self._recipients(users)
        return lists.recommend(base, self.users, recipients, **keywords)

    @describes_options
    def rerank(
        self,
        candidates: Source,
        n: int = 10,
        *,
        items: Source | None = None,
        recent: Source | None = None,
        pinned: Pins | None = None,
        blocked: ItemIds | None = None,
        above: Shown | None = None,
        context: Context | None = None,
        at: Time | None = None,
        exclude: Exclude | None = None,
        score_kind: ScoreKind = "rank",
        strength: float = 1.0,
        max_shift: int | None = None,
        explore: float = 0.0,
        min_slots: SlotLimits | None = None,
        max_slots: SlotLimits | None = None,
        max_per: SlotLimits | None = None,
        policy: str | Policy | None = None,
        policy_settings: dict[str, Any] | None = None,
        jitter: float = 0.0,
        seed: int | None = None,
        trial: float = 0.0,
        arm: Arm | None = None,
        **unknown: Never,
    ) -> DataFrame:
        """As `UpliftRec.rerank`. The rows come in no order."""
        base, keywords = self._call(items, recent, locals())
        rows = Remote(candidates, "the candidates table", self.users.sparkSession)
        return lists.rerank(base, self.users, rows, **keywords)

    def predict(
        self,
        pairs: Source,
        *,
        items: Source | None = None,
        recent: Source | None = None,
        at: Time | None = None,
        context: Context | None = None,
    ) -> DataFrame:
        """As `UpliftRec.predict`. The rows come in no order."""
        base, keywords = self._call(items, recent, locals())
        rows = Remote(pairs, "the pairs table", self.users.sparkSession)
        return lists.predict(base, self.users, rows, **keywords)

    def effects(
        self, users: Any = None, *, of: Effect = "share", context: Context | None = None
    ) -> DataFrame:
        """As `UpliftRec.effects`, on the driver. The average is over up to 5,000 users."""
        spark, model, wanted = self.users.sparkSession, self._local, users
        if of == "share" and users is not None:
            asked = self._recipients(users)
            wanted = asked.select([model.state.shared.columns.need(asked, "user")])
            wanted = wanted.toDF(USER_ID).toArrow()
        if of == "share" and is_divisible(model.state):
            some = self.users.select(USER_ID).orderBy(sql.xxhash64(USER_ID)).limit(_IN_AVERAGE)
            model = self.to_local(some if users is None else wanted)
        curves = model.effects(wanted, of=of, context=context)
        return spark.createDataFrame(for_spark(pl.DataFrame(curves)))

    def save(self, folder: FilePath) -> None:
        """Write a new folder that holds the model file `shared` and the Parquet table `users`."""
        write_folder(self._local, self.users, folder)

    def _adopt(self, model: UpliftRec, spark: SparkSession) -> Self:
        state, ids = model.state, id_column(model.state.users.ids)
        rows = pa.table({USER_ID: ids})
        if (people := state.method.user_rows) is not None:
            rows = pa.Table.from_batches(user_rows(state.users, people, ids))
            state = nobody(state.shared, state.method)
        self._local, self._users = (
            lists.WithInventory(state, model.inventory),
            spark.createDataFrame(rows),
        )
        return self

    def _call(
        self, items: Source | None, recent: Source | None, arguments: dict[str, Any]
    ) -> tuple[UpliftRec, dict[str, Any]]:
        """The model and the keywords of a call whose `locals()` are `arguments`."""
        spark, base = self.users.sparkSession, self._local
        if items is not None:
            base = base.with_items(collected(items, "the items table", spark))
        keywords = {name: arguments[name] for name in OPTIONS if name in arguments}
        # Ids are read once here, as every executor needs them.
        columns = base.state.shared.columns
        if not isinstance(pinned := keywords.get("pinned"), Mapping | None):
            keywords["pinned"] = as_list(pinned)
        if (blocked := keywords.get("blocked")) is not None:
            ids = read_blocked(collected(blocked, "the table of blocked items", spark), columns)
            keywords["blocked"] = ids and ids.series.to_list()
        if (above := keywords.get("above")) is not None:
            keywords["above"] = _above(above, columns, spark)
        is_none = recent is None or (isinstance(recent, list | dict) and not recent)
        keywords["recent"] = (
            None if is_none else flat_log(recent, columns, "the recent log", spark, False).table
        )
        return base, keywords | arguments.get("unknown", {})

    def _recipients(self, users: Any) -> Remote:
        is_path = isinstance(users, str) and ("/" in users or names_files(users))
        if not is_spark(users) and not is_path and (isinstance(users, str) or not is_table(users)):
            users = {USER_ID: read_users(users, self._local.state.shared.columns)[0].series}
        return Remote(users, "the users table", self.users.sparkSession)


def _above(source: Any, columns: Columns, spark: SparkSession) -> Any:
    """Each user's own page stays on the cluster, and one that all share goes to every executor."""
    if not gives_a_table(source):
        return as_list(source)
    table = Remote(source, "the table of items above", spark)
    if columns.find(table, "user") is not None:
        return table
    return table.rows.toArrow().rename_columns(table.header)


def _earlier(model: SparkUpliftRec | UpliftRec | FilePath, spark: SparkSession) -> UpliftRec:
    """The part of a model that holds its trial."""
    if isinstance(model, str | PathLike):
        return read_folder(spark, model)[0]
    return model._local if isinstance(model, SparkUpliftRec) else model


def load(path: FilePath) -> SparkUpliftRec:
    """The folder that `SparkUpliftRec.save` wrote, or any model file, on the active session."""
    base, users = read_folder(session(), path)
    if users is None:
        return SparkUpliftRec.from_local(base)
    model = SparkUpliftRec()
    model._local, model._users = base, users
    return model
