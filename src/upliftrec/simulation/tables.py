"""Lists as tables, to and from arrays of users by slots."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from upliftrec._native.arrays import Array, Ints
from upliftrec.data.tables import Source, open_table
from upliftrec.data.values import numbers, whole_numbers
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


def read_lists(source: Source, settings: WorldSettings) -> Served:
    """Lists in order of `rank`, or of their rows where there is none."""
    table = open_table(source, "the lists", expected=["user_id", "item_id"])
    own = [name for name in table.header if name and name not in map(table.find, _LIST_COLUMNS)]
    columns: dict[str, Any] = {}
    for name, count in (("user_id", settings.users), ("item_id", settings.items)):
        remedy = "Check that the lists were made for this world."
        columns[name] = whole_numbers(table.column(table.need(name)), 0, count - 1, remedy)
    if rank := table.find("rank"):
        columns["rank"] = numbers(table.column(rank))
    frame = pl.DataFrame(columns | {name: table.column(name).values for name in own})
    frame = frame.sort(["user_id", "rank"] if rank else "user_id", maintain_order=True)
    frame = frame.unique(["user_id", "item_id"], keep="first", maintain_order=True)
    users, lengths = np.unique(frame["user_id"].to_numpy(), return_counts=True)
    lists = np.full((len(users), lengths.max(initial=1)), -1, np.int32)
    lists[np.arange(lists.shape[1]) < lengths[:, None]] = frame["item_id"].to_numpy()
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
