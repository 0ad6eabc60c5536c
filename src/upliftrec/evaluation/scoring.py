"""Score lists against held-out clicks."""

import logging
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import polars as pl

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec.data.catalog import Membership
from upliftrec.data.columns import SLATE_ID, USER_ID, ColumnKeywords, Columns, takes_columns
from upliftrec.data.forks import require_polars
from upliftrec.data.ids import Ids
from upliftrec.data.limits import MAX_N
from upliftrec.data.log import Log
from upliftrec.data.output import to_library
from upliftrec.data.ragged import Ragged
from upliftrec.data.tables import Source, shown
from upliftrec.data.visitors import VISITOR, Roster
from upliftrec.errors import InputError
from upliftrec.evaluation import inputs
from upliftrec.stats import metrics
from upliftrec.stats.intervals import mean_interval, paired_difference

logger = logging.getLogger("upliftrec")

_ACCURACY = {
    "recall": metrics.recall,
    "ndcg": metrics.ndcg,
    "precision": metrics.precision,
    "mrr": metrics.reciprocal_rank,
    "map": metrics.average_precision,
}


@takes_columns
def evaluate(
    lists: Source,
    truth: Source,
    *,
    log: Log | Source | None = None,
    items: Source | None = None,
    against: Source | None = None,
    n: int = 10,
    per_user: bool = False,
    **columns: Unpack[ColumnKeywords],
) -> Any:
    """A table with a row per metric: its `value`, 95% interval (`low`, `high`) and `users`.

    Every user with a click in `truth` counts, and scores 0 if they have no list. If there are
    lists with no user, so does each anonymous visitor: lists and truth are matched by `slate_id`.

    Args:
        lists: `user_id`, `item_id` and `rank`. Without `rank`, a higher `score` comes first.
        truth: `user_id` and `item_id`. If it has clicks, ratings or rewards, only clicks count.
        log: The training log. It adds `rup` and `overlap`, and with categories `rue`.
        items: `item_id` and `category`. It adds `coverage` and `entropy`.
        against: Other lists. They add `against`, `difference`, `difference_low`,
            `difference_high` and `p_value`, paired by user.
        n: How many items of each list count.
        per_user: Give each user's values instead, with a column per metric.
        columns: The names of columns, as `Log` takes them.

    >>> lists = {"user_id": [1, 1], "item_id": ["a", "b"], "rank": [1, 2]}
    >>> evaluate(lists, {"user_id": [1, 1], "item_id": ["b", "c"]}).row(0)
    ('recall', 0.5, 0.0, 1.0, 1)
    """
    require_polars()
    if isinstance(n, bool) or not isinstance(n, int | np.integer) or not 1 <= n <= MAX_N:
        raise InputError(f"n = {n!r}. Give a whole number from 1 to {MAX_N:,}.")
    names = (log.columns if isinstance(log, Log) else Columns()).updated(columns)
    clicks = inputs.read_truth(truth, names, strict=log is None)
    given = [inputs.read_lists(lists, names, "the lists")]
    if against is not None:
        given.append(inputs.read_lists(against, names, "the other lists"))
    if log is not None and not isinstance(log, Log):
        log, items = Log(log, items, **columns), None

    clicks = inputs.with_listed_visitors(clicks, given)
    scored = np.unique(clicks.user)
    users, item_ids = Ids.of(clicks.users.decode(scored))[0], clicks.items
    for each in given:
        _compare_ids(each, clicks, users)
        item_ids = item_ids.union(each.items)
    judge = _Judge(Ragged.from_pairs(*clicks.codes(users, item_ids), len(users)))
    if log is not None:
        judge.learn_log(log, users, item_ids, clicks.outcomes)
    if items is not None:
        judge.learn_categories(*inputs.read_categories(items, names), item_ids, log, users)
    elif log is not None and log.catalog.categorised:
        judge.learn_categories(log.items, log.catalog.categories, item_ids, log, users)

    scores = [judge.score(inputs.as_table(each, users, item_ids, n)) for each in given]
    if per_user:
        others = {f"{name}_against": x for each in scores[1:] for name, x in each.items()}
        frame = pl.DataFrame({**_named(clicks.people, scored), **scores[0], **others})
    else:
        frame = pl.DataFrame([judge.summarise(name, *scores) for name in scores[0]])
    return to_library(frame.fill_nan(None), given[0].table.library)


def _named(people: Roster, codes: Ints) -> dict[str, pl.Series]:
    """The columns that say who these are."""
    columns = {USER_ID: people.series.gather(codes)}
    if codes.max() >= len(people.users):
        slates = pl.concat([people.visitors.clear(len(people.users)), people.visitors])
        columns[SLATE_ID] = slates.gather(codes)
    return columns


@dataclass
class _Judge:
    """What lists are scored against, by the evaluation's own user and item codes."""

    truth: Ragged
    popular: Bools | None = None
    overlap: Floats | None = None
    categories: Membership | None = None
    """Of the catalogue's items, among which `listed` finds ours."""
    listed: Ints | None = None
    familiar: Ragged | None = None

    def learn_log(self, log: Log, users: Ids, items: Ids, outcomes: str) -> None:
        log.items.require_overlap(items, "The lists and the truth")
        clicked, logged = log.impressions.clicked(), log.items.find(items)
        self.popular = np.append(metrics.popular_items(clicked, len(log.items)), False)[logged]
        rows, own = self.truth.rows, clicked.take(log.users.find(users))
        repeated = metrics.contains(own, rows, logged[self.truth.values])
        self.overlap = np.bincount(rows, repeated) / self.truth.lengths
        if repeated.any():
            logger.warning(
                f"{repeated.sum():,} of the truth's {len(repeated):,} {outcomes} are also "
                f"{outcomes} in {log.name}. Lists that leave out those items cannot reach them."
            )

    def learn_categories(
        self, catalog: Ids, categories: Membership, items: Ids, log: Log | None, users: Ids
    ) -> None:
        self.categories, self.listed = categories, catalog.find(items)
        if (self.listed < 0).all():
            raise InputError(
                f"No item of the lists or the truth is in the items table. They have ids like "
                f"{shown(items.series[0])}, and it has ids like {shown(catalog.series[0])}. "
                "Use the same ids in both."
            )
        if unknown := np.count_nonzero(self.listed < 0):
            logger.warning(
                f"{unknown:,} items of the lists or the truth are not in the catalogue. "
                "They count as unexpected, and towards no category."
            )
        if log is not None:
            own = log.impressions.clicked().take(log.users.find(users))
            item = catalog.find(log.items)[own.values]
            own = Ragged.from_pairs(own.rows[item >= 0], item[item >= 0], len(own))
            self.familiar = metrics.familiar_categories(own, categories)

    def score(self, lists: Ints) -> dict[str, Floats]:
        truth = self.truth
        scores = {name: metric(lists, truth) for name, metric in _ACCURACY.items()}
        if self.categories is not None and self.listed is not None and self.familiar is not None:
            own = inputs.with_unknown(self.categories, self.listed)
            scores["rue"] = metrics.rue(lists, truth, own, self.familiar)
        if self.popular is not None:
            scores["rup"] = metrics.rup(lists, truth, self.popular)
        if self.categories is not None and self.listed is not None:
            known = np.append(self.listed, -1)[lists]
            scores["coverage"] = metrics.category_coverage(known, self.categories)
            scores["entropy"] = metrics.category_entropy(known, self.categories)
        if self.overlap is not None:
            scores["overlap"] = self.overlap
        return scores

    def summarise(
        self, name: str, scores: dict[str, Floats], others: dict[str, Floats] | None = None
    ) -> dict[str, Any]:
        most = 1.0
        if name == "entropy" and self.categories is not None:
            most = float(np.log2(self.categories.n_categories))
        value, low, high, users, _ = mean_interval(scores[name], 0.0, most)
        row = {"metric": name, "value": value, "low": low, "high": high, "users": users}
        if others is not None:
            gap = paired_difference(scores[name], others[name], most)
            row["against"] = mean_interval(others[name]).mean
            row |= {"difference": gap.mean, "difference_low": gap.low, "difference_high": gap.high}
            row["p_value"] = gap.p_value
        return row


def _compare_ids(lists: inputs.Pairs, truth: inputs.Pairs, users: Ids) -> None:
    """Say so where a score of 0 may only mean that two tables spell their ids differently."""

    def mismatch(noun: str, ours: Ids, theirs: Ids) -> str | None:
        if not len(ours) or not len(theirs) or (theirs.find(ours) >= 0).any():
            return None
        return (
            f"{lists.table.name}: no {noun} id matches the truth's. It has ids like "
            f"{shown(ours.series[0])}, and the truth has ids like {shown(theirs.series[0])}."
        )

    if problem := mismatch("user", lists.people.users, truth.people.users):
        raise InputError(f"{problem} Use the same ids in both.")
    if problem := mismatch("item", lists.items, truth.items):
        logger.warning(problem)
    in_need = users if lists.users.find_one(VISITOR) < 0 else Roster.from_keys(users).users
    if missing := np.count_nonzero(lists.users.find(in_need) < 0):
        logger.warning(
            f"{lists.table.name}: no list for {missing:,} of the {len(users):,} users with "
            f"{truth.outcomes} in the truth. They score 0."
        )
