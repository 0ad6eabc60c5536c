"""A small log, and the other layouts that it could have been logged in: a table, and its clicks."""

from functools import cache

import numpy as np
import polars as pl

REQUEST = "user_id", "slate_id", "timestamp"
IS_CLICK = pl.col("click") == 1


@cache
def small_log(users=20):
    """Each user has 4 slates of 5, a day apart. Items come back in later slates."""
    rng = np.random.default_rng(0)
    slate = np.repeat(np.arange(4 * users), 5)
    return pl.DataFrame(
        {
            "user_id": slate // 4,
            "item_id": np.concatenate([rng.permutation(30)[:5] for _ in range(4 * users)]),
            "click": (rng.random(len(slate)) < 0.25).astype(int),
            "slate_id": slate,
            "timestamp": 1_700_000_000 + slate % 4 * 86_400 + slate * 60,
            "position": np.tile(np.arange(1, 6), 4 * users),
        }
    )


def requests(log, *lists, **named):
    return log.group_by(REQUEST, maintain_order=True).agg(*lists, **named)


def clicks(log):
    return log.filter(IS_CLICK).with_columns(pl.col("timestamp") + pl.col("position"))


def stream(shown, clicked):
    kinds = (
        shown.with_columns(event=pl.lit("impression")),
        clicked.with_columns(event=pl.lit("click")),
    )
    return pl.concat(kinds, how="diagonal").drop("click", strict=False), None


def own_rows(log, *without):
    rows = log.with_columns(pl.col("click") * 0), clicks(log).drop(without, strict=False)
    return pl.concat(rows, how="diagonal"), None


LAYOUTS = {
    "lists": lambda log: (requests(log, "item_id", "click"), None),
    "clicked ids": lambda log: (
        requests(log, items="item_id", clicks=pl.col("item_id").filter(IS_CLICK)).drop("slate_id"),
        None,
    ),
    "records": lambda log: (requests(log, items=pl.struct(id="item_id", clicked=IS_CLICK)), None),
    "mind": lambda log: (
        requests(log, impressions=pl.format("{}-{}", "item_id", "click").str.join(" ")),
        None,
    ),
    "left join": lambda log: (log.with_columns(click=pl.when(IS_CLICK).then(1)), None),
    "clicks by slate": lambda log: (log.drop("click"), clicks(log).select("slate_id", "item_id")),
    "clicks by time": lambda log: (
        requests(log, items="item_id").drop("slate_id"),
        clicks(log).select("user_id", "item_id", "timestamp"),
    ),
    "events": lambda log: stream(log, clicks(log).drop("position")),
    "events by time": lambda log: stream(log.drop("slate_id"), clicks(log).drop("slate_id")),
    "events of lists": lambda log: stream(requests(log, items="item_id"), clicks(log)),
    "own rows": own_rows,
    "own rows by time": lambda log: own_rows(log.drop("slate_id")),
    "own rows, no slate": lambda log: own_rows(log, "slate_id", "position"),
}
