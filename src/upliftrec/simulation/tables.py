"""Lists as tables, to and from arrays of users by slots."""

from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import polars as pl

from upliftrec.core.arrays import Array, Ints
from upliftrec.core.errors import InputError
from upliftrec.simulation.settings import WorldSettings

_LIST_COLUMNS = {"user_id", "item_id", "rank", "original_rank", "score", "category", "pinned"}


class Served(NamedTuple):
    users: Ints
    """Ascending."""
    lists: Ints
    extras: pl.DataFrame | None
    """The ids and any columns of the caller's own, such as `jitter` or an arm."""

    def carry(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The log's rows, with the caller's columns."""
        if self.extras is None:
            return rows
        ids = ["user_id", "item_id"]
        own = [name for name in self.extras.columns if name not in rows.columns]
        return rows.join(self.extras.select(*ids, *own), on=ids, maintain_order="left")


def read_lists(table: Any, settings: WorldSettings) -> Served:
    """Lists in order of `rank`, or of their rows where there is none."""
    frame = _as_polars(table)
    for name, count in (("user_id", settings.users), ("item_id", settings.items)):
        if name not in frame.columns:
            raise InputError(f"The lists have no '{name}' column. Give user_id, item_id and rank.")
        ids = frame[name].cast(pl.Int32, strict=False)
        strangers = frame[name].filter(~ids.is_between(0, count - 1).fill_null(False))
        if len(strangers):
            raise InputError(
                f"The lists hold {name} {strangers[0]!r}, which is not in this world. "
                f"Its ids run from 0 to {count - 1}: check that the lists were made for it."
            )
        frame = frame.with_columns(ids)
    order = ["user_id", "rank"] if "rank" in frame.columns else ["user_id"]
    frame = frame.sort(order, maintain_order=True)
    frame = frame.unique(["user_id", "item_id"], keep="first", maintain_order=True)
    users, lengths = np.unique(frame["user_id"].to_numpy(), return_counts=True)
    lists = np.full((len(users), lengths.max(initial=1)), -1, np.int32)
    lists[np.arange(lists.shape[1]) < lengths[:, None]] = frame["item_id"].to_numpy()
    own = [name for name in frame.columns if name not in _LIST_COLUMNS]
    extras = frame.select("user_id", "item_id", *own) if own else None
    return Served(users.astype(np.int64), lists, extras)


def lists_table(users: Ints, lists: Ints, **columns: Array) -> pl.DataFrame:
    """A row per filled slot. Each of `columns` broadcasts to the shape of `lists`."""
    filled = lists >= 0
    columns = {
        "user_id": users[:, None].astype(np.int32),
        "item_id": lists.astype(np.int32),
        **columns,
    }
    return pl.DataFrame({k: np.broadcast_to(x, lists.shape)[filled] for k, x in columns.items()})


def _as_polars(table: Any) -> pl.DataFrame:
    return nw.from_native(table, eager_only=True).to_polars()
