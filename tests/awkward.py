"""A tiny log whose ids, names and users are all awkward, and the lists that it must give."""

from functools import cache

import polars as pl

import upliftrec as ur

ITEMS = ["007", "7", "NA", str(2**53 + 1)]
CATEGORIES = ["<script>x</script>", "=1+1", "null", "=1+1"]
CLICKS = {"007": "1110", "7": "1111", "müller": "0000", "-1": "0111", "null": "1001"}
LOG = pl.DataFrame(
    [
        {"user_id": user, "item_id": item, "click": int(click), "slate_id": 1}
        for user, clicks in CLICKS.items()
        for item, click in zip(ITEMS, clicks, strict=True)
    ]
)
CATALOGUE = pl.DataFrame({"item_id": ITEMS, "category": CATEGORIES})
UNCLICKED = {
    user: {item for item, click in zip(ITEMS, clicks, strict=True) if click == "0"}
    for user, clicks in CLICKS.items()
}
# Tied and repeated, for a known user and a new one.
CANDIDATES = pl.DataFrame(
    {"user_id": ["7"] * 5 + ["07"] * 5, "item_id": [*ITEMS, "7"] * 2}
).with_columns(score=1.0)


@cache
def model(method):
    return ur.UpliftRec(method).fit(ur.Log(LOG, CATALOGUE))


def check(lists, expected):
    """Each user has just their `expected` items, once each, from rank 1, in the right category."""
    assert set(lists["user_id"]) == {user for user, items in expected.items() if items}
    for (user,), rows in lists.group_by("user_id"):
        assert sorted(rows["item_id"]) == sorted(expected[user])
        assert sorted(rows["rank"]) == list(range(1, len(rows) + 1))
    assert len(lists.join(CATALOGUE, ["item_id", "category"])) == len(lists)
