"""What a trial is scored on."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from upliftrec.backends.protocol import Scorer, Training
from upliftrec.backends.top import top_items
from upliftrec.core.arrays import Bools, Floats, Ints
from upliftrec.core.errors import InputError
from upliftrec.core.impressions import Impressions
from upliftrec.core.lists import NO_ITEM, Plan
from upliftrec.core.ragged import Ragged
from upliftrec.methods.protocol import Method
from upliftrec.stats import metrics, splits

METRICS = {"recall": metrics.recall, "ndcg": metrics.ndcg}

_MOST_USERS = 20_000
_FEWEST_USERS = 10
_SET_ASIDE = 0.3


def split_by_time(data: Training, holdout: float) -> tuple[Training, Ragged]:
    """The log before one moment, and each user's clicks after it. No slate is cut in two."""
    log = data.log
    if log.time is None:
        raise InputError(
            "The log has no times to split by. Name their column with --time, "
            "or give held-out clicks with --validation."
        )
    later = splits.by_time(_slate_times(log, log.time), holdout)
    if not later.any():
        raise InputError(
            "Every slate of the log has the same time. Give held-out clicks with --validation."
        )
    earlier = log.filter(~later)
    if not earlier.outcome.any():
        raise InputError("The log has no clicks before the split. Lower --holdout.")
    return replace(data, log=earlier), log.filter(later).clicked()


def _slate_times(log: Impressions, time: Floats) -> Floats:
    if log.slate is None:
        return time
    starts = np.flatnonzero(np.diff(log.slate, prepend=-1) | np.diff(log.user, prepend=-1))
    return np.repeat(np.minimum.reduceat(time, starts), np.diff(starts, append=len(log)))


@dataclass(frozen=True)
class Validation:
    """Some users' held-out clicks. The users set aside play no part in choosing settings."""

    users: Ints
    truth: Ragged
    clicked: Ragged
    """The clicks that the fit saw, which lists leave out."""
    set_aside: Bools
    available: Bools
    n: int

    @classmethod
    def of(cls, data: Training, held_out: Ragged, n: int) -> Self:
        clicked, available = data.log.clicked(), data.catalog.available
        user, item = held_out.rows, held_out.values
        reachable = available[item] & ~metrics.contains(clicked, user, item)
        truth = Ragged.from_pairs(user[reachable], item[reachable], len(clicked))
        rng = np.random.default_rng(data.seed)
        users = np.sort(rng.permutation(np.flatnonzero(truth.lengths))[:_MOST_USERS])
        if len(users) < _FEWEST_USERS:
            raise InputError(
                f"Only {len(users)} users have a held-out click that is not also in the log, and "
                f"tuning needs {_FEWEST_USERS}. Raise --holdout, or give other --validation data."
            )
        set_aside = splits.at_random(len(users), _SET_ASIDE, data.seed)
        return cls(users, truth.take(users), clicked.take(users), set_aside, available, n)

    def lists(self, fitted: Method | Scorer) -> Ints:
        """What a fitted method, or a fitted backend alone, recommends to the users."""
        if not isinstance(fitted, Scorer):
            return fitted.recommend(self.users, fitted.catalog, self.clicked, Plan(self.n)).index
        top = top_items(fitted, self.users, self.n, self.clicked, self.available)
        lists = np.full((len(self.users), self.n), NO_ITEM)
        lists[np.arange(self.n) < np.diff(top.indptr)[:, None]] = top.item
        return lists

    def for_choosing(self, lists: Ints) -> dict[str, float]:
        """Each metric's mean over the users who are not set aside."""
        return {
            name: float(metric(lists, self.truth)[~self.set_aside].mean())
            for name, metric in METRICS.items()
        }

    def for_checking(self, lists: Ints, metric: str) -> Floats:
        """One metric for each of the users set aside."""
        return METRICS[metric](lists, self.truth)[self.set_aside]
