"""From test lists to per-user metrics, and from those to means, intervals and tests."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from upliftrec._native.arrays import Floats, Ints
from upliftrec.reproduction.dataset import Dataset
from upliftrec.reproduction.experiment import Experiment
from upliftrec.reproduction.published import published
from upliftrec.reproduction.rows import BASE, BASELINES, Row
from upliftrec.reproduction.store import Result
from upliftrec.stats import metrics
from upliftrec.stats.intervals import mean_interval, paired_difference

Done = dict[int, dict[str, tuple[Row, Result]]]
"""For each seed, each row with its result."""

KEYS = ["method", "seed", "n", "user_id"]
_SUMMARY: dict[str, type[pl.DataType]] = {
    "method": pl.String,
    "n": pl.Int64,
    "metric": pl.String,
    **dict.fromkeys(["mean", "low", "high"], pl.Float64),
    "users": pl.Int64,
    "published": pl.Float64,
    "against": pl.String,
    **dict.fromkeys(["difference", "difference_low", "difference_high", "p_value"], pl.Float64),
}


def lists_table(dataset: Dataset, users: Ints, lists: Ints) -> pl.DataFrame:
    row, place = np.nonzero(lists >= 0)
    return pl.DataFrame(
        {
            "user_id": dataset.user_ids[users[row]],
            "item_id": dataset.item_ids[lists[row, place]],
            "rank": place + 1,
        }
    )


def per_user(experiment: Experiment, done: Done) -> pl.DataFrame:
    """One row for each method, seed, n and user. A metric that is undefined is null."""
    dataset = experiment.dataset
    catalog, clicked = dataset.training.catalog, dataset.training.log.clicked()
    popular = metrics.popular_items(clicked, catalog.n_items)
    frames = []
    for seed, results in done.items():
        split = experiment.split(seed)
        users = split.users
        truth, ids = split.test.take(users), dataset.user_ids[users]
        familiar = metrics.familiar_categories(clicked.take(users), catalog.categories)
        for name, (_, result) in results.items():
            for n, lists in result.lists.items():
                values = {
                    "recall": metrics.recall(lists, truth),
                    "ndcg": metrics.ndcg(lists, truth),
                }
                if catalog.categorised:
                    values["rue"] = metrics.rue(lists, truth, catalog.categories, familiar)
                values["rup"] = metrics.rup(lists, truth, popular)
                # The published RUP sums ordinary recall, and divides by the users who have a RUP.
                share = np.mean(~np.isnan(values["rup"])) or np.nan
                values["rup_published"] = values["recall"] / share
                if dataset.world is not None:
                    values["clicks"] = dataset.world.clicks(lists_table(dataset, users, lists))[ids]
                keys = dict(zip(KEYS, (name, seed, n, ids), strict=True))
                frames.append(pl.DataFrame(keys | values))
    return pl.concat(frames).fill_nan(None)


def base_of(results: dict[str, tuple[Row, Result]]) -> str | None:
    """The backend that one seed's re-rankers built on."""
    return next((x.base for row, x in results.values() if x.base and not row.scores), None)


class Scores:
    """Each user's metrics averaged over seeds. Users, not seeds, are what is independent."""

    def __init__(self, experiment: Experiment, done: Done, table: pl.DataFrame) -> None:
        self.experiment, self.rows = experiment, {name: x[0] for name, x in done[0].items()}
        self.metrics = [name for name in table.columns if name not in KEYS]
        bases = [
            table.filter(seed=seed, method=base).with_columns(method=pl.lit(BASE))
            for seed, results in done.items()
            if (base := base_of(results))
        ]
        means = (
            pl.concat([table, *bases])
            .group_by("method", "n", "user_id", maintain_order=True)
            .agg(pl.col(self.metrics).mean())
        )
        self._parts = means.partition_by("method", "n", as_dict=True)

    def values(self, method: str, n: int, metric: str) -> Floats:
        return self._parts[method, n][metric].to_numpy()

    def summary(self) -> pl.DataFrame:
        """Each mean and its interval, the published value, and the difference from the base."""
        rows = []
        for method, n, metric in self._cells():
            values = self.values(method, n, metric)
            mean, low, high, users, _ = mean_interval(values, lowest=0)
            row = {"method": method, "n": n, "metric": metric, "mean": mean, "low": low}
            row |= {"high": high, "users": users, "published": self._published(method, n, metric)}
            against = method != BASE and (self.rows[method].scores or BASE)
            if (against, n) in self._parts:
                row |= self._difference(values, str(against), n, metric)
            rows.append(row)
        return pl.DataFrame(rows, _SUMMARY).fill_nan(None)

    def significance(self) -> pl.DataFrame:
        """The paper's test: a one-sample t-test of each user's gain over the best baseline."""
        baselines = [row.name for row in BASELINES if row.name in self.rows]
        rows = []
        for method, n, metric in self._cells():
            tested = method in ("mtef", "mtef-tuned", "dose") or (
                method != BASE and self.rows[method].version
            )
            if tested and baselines and metric != "rup_published":
                best = max(baselines, key=lambda x: mean_interval(self.values(x, n, metric)).mean)
                difference = self._difference(self.values(method, n, metric), best, n, metric)
                rows.append({"method": method, "n": n, "metric": metric} | difference)
        return pl.DataFrame(rows)

    def _cells(self) -> Iterator[tuple[Any, Any, str]]:
        return ((method, n, metric) for method, n in self._parts for metric in self.metrics)

    def _difference(self, values: Floats, against: str, n: int, metric: str) -> dict[str, Any]:
        mean, low, high, _, p_value = paired_difference(values, self.values(against, n, metric))
        bounds = {"difference_low": low, "difference_high": high}
        return {"against": against, "difference": mean, **bounds, "p_value": p_value}

    def _published(self, method: str, n: int, metric: str) -> float | None:
        return published(self.experiment.dataset.name, method, metric) if n == 10 else None
