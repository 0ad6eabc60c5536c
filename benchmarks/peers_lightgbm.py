"""LightGBM's ranker as a second stage, with features of the user, the item and their past.

The trees are boosted from the first ranker's log-odds. A log holds only what that ranker liked
best, so trees alone could not tell a poor candidate from the worst that they saw.
"""

import lightgbm
import numpy as np
import polars as pl
from scipy.special import logit

DAY, HELD_OUT, PRIOR_ROWS = 86_400, 0.15, 30
DECAYS = np.array([0.5, 0.8], np.float32)
PARAMETERS = {
    "objective": "lambdarank",
    "metric": "None",
    "learning_rate": 0.1,
    "num_leaves": 15,
    "min_data_in_leaf": 500,
    "max_bin": 63,
    "early_stopping_round": 30,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}


def log_odds(score: np.ndarray) -> np.ndarray:
    return logit(score) if score.min() > 0 and score.max() < 1 else score


def smoothed(counts: np.ndarray, prior) -> np.ndarray:
    """The click rate, from times shown and clicked on the last axis."""
    return (counts[..., 1] + PRIOR_ROWS * prior) / (counts[..., 0] + PRIOR_ROWS)


class Counts:
    """Times shown and clicked so far. `labels` holds each item's category, and any facets."""

    def __init__(self, users: int, labels: np.ndarray) -> None:
        self.labels, items = labels, labels.shape[1]
        self.pair = np.zeros((users, items, 2), np.int16)
        self.item = np.zeros((2, items, 2), np.float32)
        """For all time, and fading by the day."""
        shape = len(labels), 1 + len(DECAYS), users, labels.max() + 1, 2
        self.label = np.zeros(shape, np.float32)
        """For all time, and fading with each of the user's visits at each of `DECAYS`."""

    def add(self, day: pl.DataFrame) -> None:
        user, item = day["user_id"].to_numpy(), day["item_id"].to_numpy()
        counts = np.column_stack([np.ones(len(day), np.int16), day["click"]])
        self.pair[user, item] += counts
        self.item[1] *= DECAYS[-1]
        self.item += totals(item, counts, self.item.shape[1:])
        for label, table in zip(self.labels, self.label, strict=True):
            table[1:, np.unique(user)] *= DECAYS[:, None, None, None]
            table += totals(user * table.shape[2] + label[item], counts, table.shape[1:])

    def features(self, rows: pl.DataFrame) -> list[np.ndarray]:
        user, item = rows["user_id"].to_numpy(), rows["item_id"].to_numpy()
        usual = smoothed(self.item[0].sum(0), 0.05)
        own = self.label[0, 0].sum(1)
        user_rate, item_rates = smoothed(own, usual), smoothed(self.item, usual) / usual
        columns = [own[user, 0], user_rate[user], *item_rates[:, item], *self.pair[user, item].T]
        for label, table in zip(self.labels, self.label, strict=True):
            rate = smoothed(table[0].sum(0), usual) / usual
            expected = user_rate[:, None] * rate
            shares = table[..., 0] / table[..., 0].sum(2, keepdims=True).clip(1)
            interest = smoothed(table[0], expected) / expected
            cell = user * len(rate) + label[item]
            columns.append(rate[label[item]])
            columns += [x.take(cell) for x in (interest, table[0, ..., 0], *shares, *table[..., 1])]
        return columns


def totals(cell: np.ndarray, counts: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    size = np.prod(shape[:-1])
    return np.column_stack([np.bincount(cell, x, size) for x in counts.T]).reshape(shape)


def days(log: pl.DataFrame) -> list[pl.DataFrame]:
    """In these worlds, a user visits at most once a day."""
    dated = log.with_columns(day=pl.col("timestamp") // DAY).sort("day", "slate_id", "position")
    return dated.partition_by("day")


def slate_loss(score: np.ndarray, held: lightgbm.Dataset) -> tuple[str, float, bool]:
    """The log loss of which items were clicked in each slate. NDCG is noisier, and stops early."""
    sizes, click = held.get_group(), held.get_label()
    total = np.add.reduceat(np.exp(score), sizes.cumsum() - sizes).repeat(sizes)
    return "slate_loss", np.average(np.log(total) - score, weights=click), False


class Ranker:
    def __init__(self, log: pl.DataFrame, users: int, labels: np.ndarray) -> None:
        """Each row's features come from earlier days. The last slates say when to stop."""
        self.counts, self.scored, self.taken = Counts(users, labels), "score" in log.columns, 0
        parts, features = [], []
        for day in days(log):
            # A slate without a click holds no pair to learn from.
            parts.append(day.filter(pl.max("click").over("slate_id") > 0))
            features.append(self._matrix(parts[-1], parts[-1]["position"].to_numpy()))
            self.counts.add(day)
        rows, matrix = pl.concat(parts), np.concatenate(features)
        start = log_odds(rows["score"].to_numpy()) if self.scored else np.zeros(len(rows))
        sizes = rows["slate_id"].rle().struct.field("len").to_numpy()
        slates = int(len(sizes) * (1 - HELD_OUT))
        cut, click = int(sizes[:slates].sum()), rows["click"].to_numpy()
        coded = list(range(1, 1 + len(labels)))
        train, held = (
            lightgbm.Dataset(
                matrix[x], click[x], group=group, init_score=start[x], categorical_feature=coded
            )
            for x, group in ((np.s_[:cut], sizes[:slates]), (np.s_[cut:], sizes[slates:]))
        )
        # Position has trees of its own, so that its bias adds the same to every candidate.
        apart = {"interaction_constraints": [[0], list(range(1, matrix.shape[1]))]}
        self.trees = lightgbm.train(PARAMETERS | apart, train, 1000, [held], feval=slate_loss)

    def score(self, candidates: pl.DataFrame, recent: pl.DataFrame | None) -> np.ndarray:
        """`recent` holds all rows since the fit. Only the new ones are counted."""
        if recent is not None:
            for day in days(recent[self.taken :]):
                self.counts.add(day)
            self.taken = len(recent)
        correction = self.trees.predict(self._matrix(candidates, np.ones(len(candidates))))
        return log_odds(candidates["score"].to_numpy()) + correction

    def _matrix(self, rows: pl.DataFrame, position: np.ndarray) -> np.ndarray:
        score = [rows["score"].to_numpy()] if self.scored else []
        labels = self.counts.labels[:, rows["item_id"].to_numpy()]
        columns = [position, *labels, *self.counts.features(rows), *score]
        return np.stack(columns, 1, dtype=np.float32)
