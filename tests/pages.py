"""Small models with a facet and a context, requests for them, and a plain count of the rules."""

from collections import Counter
from functools import cache

import numpy as np
import polars as pl
from small_models import world

import upliftrec as ur

USERS = [0, 17, 5000, None]
"""Two of the log's, a stranger and an anonymous visitor."""


@cache
def items():
    """Every seventh item has no creator."""
    item = pl.col("item_id")
    creator = pl.when(item % 7 > 0).then(pl.format("by {}", item % 13))
    return world().items.select("item_id", "category", "style", creator=creator)


@cache
def model(method="dose"):
    surface = pl.when(pl.col("slate_id") % 2 == 0).then(pl.lit("home")).otherwise(pl.lit("search"))
    log = world().log.with_columns(surface=surface)
    return ur.UpliftRec(method).fit(ur.Log(log, items(), facets="creator", context="surface"))


def requests(rng, size=40):
    """Two for each of `USERS`, shuffled. Items from 150 on are new, and only the table has them."""
    rows = [
        (user, slate, item, rng.normal(), surface, f"shop {rng.integers(9)}")
        for user in USERS
        for slate, surface in (("a", "home"), ("b", "search"))
        for item in rng.choice(165, size, replace=False).tolist()
    ]
    names = ["user_id", "slate_id", "item_id", "score", "surface", "seller"]
    table, item = pl.DataFrame(rows, names, orient="row"), pl.col("item_id")
    table = table.join(items().drop("style"), "item_id", "left", maintain_order="left")
    table = table.with_columns(
        category=pl.when(item >= 150).then(pl.lit("c1|fresh")).otherwise("category"),
        creator=pl.when(item >= 150).then(pl.format("by {}", item % 2 * 99)).otherwise("creator"),
    )
    return table.sample(fraction=1, shuffle=True, seed=0)


def by_request(table):
    return table.partition_by("user_id", "slate_id", as_dict=True)


def counts(rows, column):
    """The slots of each value among `rows`, which are dicts. An item counts whole in each."""
    return Counter(name for row in rows for name in (row[column] or "").split("|") if name)


def one(model, rows, **options):
    """`rerank_one` for the rows of one request."""
    user, slate, surface = rows.select("user_id", "slate_id", "surface").row(0)
    facets = {name: rows[name].to_list() for name in ("creator", "seller")}
    return model.rerank_one(
        user, rows["item_id"].to_numpy(), rows["score"], categories=rows["category"].to_list(),
        facets=facets, slate_id=slate, context={"surface": surface}, **options,
    )  # fmt: skip


def rng(seed=0):
    return np.random.default_rng(seed)


RULES = {
    "n": 6,
    "pinned": {4: 2, 9: None},
    "blocked": [3, 5],
    "max_per": {"creator": 2},
    "max_slots": {"*": 4, "jazz": 1},
    "min_slots": {"c3": 2},
    "jitter": 1.0,
}
"""What every interface is asked for."""


@cache
def first_pages():
    """Some requests, and the lists that already stand above theirs."""
    table = requests(rng(), 90)
    return table, model().rerank(table, 3)
