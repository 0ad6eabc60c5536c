"""What a trial is scored on."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec._native.threads import spans
from upliftrec.backends.protocol import Scorer
from upliftrec.backends.top import BLOCK_CELLS, checked_scores, top_items
from upliftrec.data.impressions import Impressions
from upliftrec.data.lists import NO_ITEM, Candidates
from upliftrec.data.ragged import Ragged, offsets
from upliftrec.data.training import Training
from upliftrec.dose.method import Dose
from upliftrec.errors import InputError
from upliftrec.methods.protocol import Method
from upliftrec.paper import PaperMethod
from upliftrec.ranking.plan import Plan
from upliftrec.spelling import spelled
from upliftrec.stats import metrics, splits

_MOST_USERS = 20_000
_FEWEST_USERS = 3
_SET_ASIDE = 0.3


def split_by_time(data: Training, holdout: float) -> tuple[Training, Impressions]:
    """The log before one moment, and the log after it. No slate is cut in two."""
    log = data.log
    if log.time is None:
        raise InputError(
            f"The log has no times to split by. Name their column with {spelled('time')}, "
            f"or give held-out clicks with {spelled('validation')}."
        )
    later = splits.by_time(_slate_times(log, log.time), holdout)
    if not later.any():
        raise InputError(
            "Every slate of the log has the same time. "
            f"Give held-out clicks with {spelled('validation')}."
        )
    earlier = log.filter(~later)
    if not earlier.outcome.any():
        found = "rewards" if log.kind == "reward" else "clicks"
        raise InputError(f"The log has no {found} before the split. Lower {spelled('holdout')}.")
    return replace(data, log=earlier), log.filter(later)


def _slate_times(log: Impressions, time: Floats) -> Floats:
    if log.slate is None:
        return time
    starts = np.flatnonzero(np.diff(log.slate, prepend=-1) | np.diff(log.user, prepend=-1))
    return np.repeat(np.minimum.reduceat(time, starts), np.diff(starts, append=len(log)))


@dataclass(frozen=True)
class Validation:
    """Some users' held-out data. The users set aside play no part in choosing settings."""

    METRICS: ClassVar[tuple[str, ...]]
    users: Ints
    set_aside: Bools

    def per_user(self, fitted: Any) -> dict[str, Floats]:
        raise NotImplementedError

    def for_choosing(self, fitted: Method | Scorer) -> dict[str, float]:
        """Each metric's mean over the users who are not set aside."""
        return {name: float(x[~self.set_aside].mean()) for name, x in self.per_user(fitted).items()}

    def for_checking(self, fitted: Method, metric: str) -> Floats:
        """One metric for each of the users set aside."""
        return self.per_user(fitted)[metric][self.set_aside]


@dataclass(frozen=True)
class HeldOutClicks(Validation):
    """How many of the clicks the lists recover."""

    METRICS = ("recall", "ndcg")
    truth: Ragged
    clicked: Ragged
    """The clicks that the fit saw, which lists leave out."""
    available: Bools
    n: int

    @classmethod
    def of(cls, data: Training, held_out: Ragged, n: int) -> Self:
        clicked, available = data.log.clicked(), data.catalog.available
        user, item = held_out.rows, held_out.values
        reachable = available[item] & ~metrics.contains(clicked, user, item)
        truth = Ragged.from_pairs(user[reachable], item[reachable], len(clicked))
        users, set_aside = _sample(truth.lengths, "click that is not also in the log", data.seed)
        return cls(users, set_aside, truth.take(users), clicked.take(users), available, n)

    def per_user(self, fitted: Method | Scorer) -> dict[str, Floats]:
        if isinstance(fitted, Scorer):
            top = top_items(fitted, self.users, self.n, self.clicked, self.available)
            lists: Ints = np.full((len(self.users), self.n), NO_ITEM)
            lists[np.arange(self.n) < np.diff(top.indptr)[:, None]] = top.item
        else:
            lists = fitted.recommend(self.users, fitted.catalog, self.clicked, Plan(self.n)).index
        return {
            "recall": metrics.recall(lists, self.truth),
            "ndcg": metrics.ndcg(lists, self.truth),
        }


@dataclass(frozen=True)
class HeldOutShown(Validation):
    """NDCG when only the items that each user went on to see are ranked.

    Recall rewards a model for resembling the logging policy, and this does not.
    """

    METRICS = ("ndcg_shown",)
    clicks: HeldOutClicks
    shown: Ragged

    @classmethod
    def of(cls, data: Training, held_out: Impressions, n: int) -> Self:
        clicks = HeldOutClicks.of(data, held_out.clicked(), n)
        seen = held_out.seen().take(clicks.users)
        new = ~metrics.contains(clicks.clicked, seen.rows, seen.values)
        shown = Ragged(offsets(new.astype(int))[seen.indptr], seen.values[new])
        return cls(clicks.users, clicks.set_aside, clicks, shown)

    def per_user(self, fitted: PaperMethod | Scorer) -> dict[str, Floats]:
        indptr, n = self.shown.indptr, self.clicks.n
        score = self._scores(fitted if isinstance(fitted, Scorer) else fitted.scorer)
        order = np.lexsort((-score, self.shown.rows))
        item = self.shown.values[order]
        rows: Ints = indptr[:-1, None] + np.arange(n)
        rows[rows >= indptr[1:, None]] = NO_ITEM
        if not isinstance(fitted, Scorer):
            candidates = Candidates(
                indptr, item, score[order], fitted.catalog.categories.take(item)
            )
            rows = fitted.rerank(self.users, candidates, Plan(n)).index
        return {"ndcg_shown": metrics.ndcg(np.append(item, NO_ITEM)[rows], self.clicks.truth)}

    def _scores(self, scorer: Scorer) -> Floats:
        parts = []
        for block in spans(len(self.users), max(1, BLOCK_CELLS // len(self.clicks.available))):
            own = self.shown.take(np.arange(block.start, block.stop))
            parts.append(checked_scores(scorer, self.users[block])[own.rows, own.values])
        score = np.concatenate(parts, dtype=np.float64)
        # An item that the backend would never recommend ties with the worst that it would.
        return np.maximum(score, score.min(where=score > -np.inf, initial=0))


@dataclass(frozen=True)
class HeldOutRows(Validation):
    """How well `dose` predicts the outcomes of the rows that were served."""

    METRICS = ("r2",)
    log: Impressions

    @classmethod
    def of(cls, data: Training, held_out: Impressions) -> Self:
        users, set_aside = _sample(held_out.seen().lengths, "row", data.seed)
        return cls(users, set_aside, held_out.take_users(users))

    def per_user(self, fitted: Dose) -> dict[str, Floats]:
        log, expected = self.log, fitted.expected(self.users, self.log)
        viewed = slice(None) if log.viewed is None else log.viewed
        user, outcome = log.user[viewed], log.outcome[viewed].astype(np.float64)
        error = np.bincount(user, (outcome - expected[viewed]) ** 2) / np.bincount(user)
        return {"r2": 1 - error / (outcome.var() or 1)}


def _sample(counts: Ints, what: str, seed: int) -> tuple[Ints, Bools]:
    """Users whose count is positive, and which are set aside: the same ones for every metric."""
    rng = np.random.default_rng(seed)
    aside = rng.random(len(counts)) < _SET_ASIDE
    users = np.sort(rng.permutation(np.flatnonzero(counts))[:_MOST_USERS])
    if min(aside[users].sum(), (~aside[users]).sum()) < _FEWEST_USERS:
        raise InputError(
            f"Only {len(users)} users have a held-out {what}, too few to both choose settings and "
            f"check them. Raise {spelled('holdout')}, or give other {spelled('validation')} data."
        )
    return users, aside[users]
